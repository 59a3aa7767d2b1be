// Opens a job's notebook in a new tab, with a link of its own each time.

import { ApiError, callApi } from "../../api.js";
import { sleep } from "../../async.js";

const RETRY_MS = 500;

/** @param {string} path The job's path in the API. */
export async function openNotebook(path) {
  // Only during the click does a browser let a page open a tab.
  const tab = window.open();
  if (!tab) throw new ApiError(0, "let this page open tabs, and try again");
  // What the job serves must not be able to reach this page.
  tab.opener = null;
  while (!tab.closed) {
    try {
      const response = await callApi(`${path}/forward`, { method: "POST" });
      tab.location.replace((await response.json()).url);
      return;
    } catch (error) {
      if (!(error instanceof ApiError) || error.status !== 503) {
        tab.close();
        throw error;
      }
      tab.document.body.textContent = `${error.message}…`;
      await sleep(RETRY_MS);
    }
  }
}
