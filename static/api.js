// Requests to the head's public API. Every request carries the page key, and
// a response with an error status is thrown as an ApiError.

/**
 * The half of a session's secret that is not in its cookie. Only this origin,
 * port included, can read it.
 */
export const pageKey = {
  get: () => localStorage.getItem("page-key") ?? "",
  /** @param {string | null} key */
  set: (key) => localStorage.setItem("page-key", key ?? ""),
};

// A login link redirects to the page with the key in the URL's fragment.
if (location.hash.startsWith("#key=")) {
  pageKey.set(location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname + location.search);
}

/** A response with an error status, as opposed to a network failure. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * @typedef {object} RequestOptions
 * @property {string} [method]
 * @property {object} [json] The body.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

/**
 * @param {string} path Below /api/v1/.
 * @param {RequestOptions} [options]
 * @returns {Promise<Response>}
 */
export async function callApi(path, { method, json, headers, signal } = {}) {
  const response = await fetch(`/api/v1/${path}`, {
    method,
    signal,
    headers: {
      "labq-page": pageKey.get(),
      ...(json && { "content-type": "application/json" }),
      ...headers,
    },
    body: json && JSON.stringify(json),
  });
  if (!response.ok) {
    // An error from a proxy may not be JSON.
    const problem = await response.json().catch(() => ({}));
    throw new ApiError(
      response.status,
      problem.detail ?? `the answer had status ${response.status}`,
    );
  }
  return response;
}

/**
 * Adds a query string, leaving out parameters that are empty, false or 0.
 *
 * @param {string} path
 * @param {Record<string, string | number | boolean | null | undefined>} parameters
 * @returns {string}
 */
export function withQuery(path, parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value) query.append(name, `${value}`);
  }
  return `${path}?${query}`.replace(/\?$/, "");
}

/** @type {(label: string) => string} */
export const jobPath = (label) => `jobs/${encodeURIComponent(label)}`;

/**
 * The head's time in milliseconds, which is used because the browser's clock
 * may be wrong.
 *
 * @type {(response: Response) => number}
 */
export const serverTime = (response) =>
  Date.parse(response.headers.get("date") ?? "");

/** @type {(error: unknown) => string} */
export const errorMessage = (error) =>
  error instanceof ApiError
    ? error.message
    : "the head did not answer; try again";
