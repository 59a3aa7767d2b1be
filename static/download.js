// Saves a file from the API. A plain link would show an error as raw JSON.

import { pageKey, withQuery } from "./api.js";

/**
 * For a request that has just been seen to work. The browser streams the file,
 * so it may have any size.
 *
 * @param {string} path Below /api/v1/.
 * @param {Record<string, string | boolean | undefined>} query
 * @param {string} name
 */
export function download(path, query, name) {
  // This is not a link on the page, which people would share with the key in it.
  const link = document.createElement("a");
  link.href = withQuery(`/api/v1/${path}`, {
    ...query,
    page_key: pageKey.get(),
  });
  link.download = name;
  link.click();
}
