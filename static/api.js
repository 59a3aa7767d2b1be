// Calls to the public API.

/** The half of a session's secret that is not in its cookie. Only this origin, port included, can read it. */
export const pageKey = {
  get: () => localStorage.getItem("page-key") ?? "",
  /** @param {string | null} key */
  set: (key) => localStorage.setItem("page-key", key ?? ""),
};

// A login link leads here.
if (location.hash.startsWith("#key=")) {
  pageKey.set(location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname + location.search);
}

/** The head answered, and said no. */
export class Refusal extends Error {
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
 * @param {string} path Below /api/v1/.
 * @param {{method?: string, json?: object, headers?: Record<string, string>, signal?: AbortSignal}} [options]
 * @returns {Promise<Response>}
 */
export async function call(path, { method, json, headers, signal } = {}) {
  const response = await fetch(`/api/v1/${path}`, {
    method,
    signal,
    headers: { "labq-page": pageKey.get(), ...(json && { "content-type": "application/json" }), ...headers },
    body: json && JSON.stringify(json),
  });
  if (!response.ok) {
    // A proxy's error is no problem document.
    const problem = await response.json().catch(() => ({}));
    throw new Refusal(response.status, problem.detail ?? `the answer had status ${response.status}`);
  }
  return response;
}

/**
 * Leaves out parameters that are empty.
 *
 * @param {string} path
 * @param {Record<string, string | number | boolean | null | undefined>} parameters
 * @returns {string}
 */
export function withQuery(path, parameters) {
  const query = new URLSearchParams(
    Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, `${value}`]] : [])),
  );
  return `${path}?${query}`.replace(/\?$/, "");
}

/** @type {(label: string) => string} */
export const jobPath = (label) => `jobs/${encodeURIComponent(label)}`;

/** @type {(error: unknown) => string} */
export const inWords = (error) => (error instanceof Refusal ? error.message : "the head did not answer; try again");
