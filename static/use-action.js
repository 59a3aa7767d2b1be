// The hook through which views change something on the head. It runs one action
// at a time, so a double click sends one request, and then reloads all data.

import { errorMessage } from "./api.js";
import { invalidateAll } from "./changes.js";
import { useRef, useState } from "./vendor/preact.js";

/** @typedef {() => Promise<unknown>} Action */

/**
 * `error` says why the last action failed, and is empty if it succeeded.
 *
 * @returns {{run: (action: Action) => Promise<void>, error: string}}
 */
export function useAction() {
  const [error, setError] = useState("");
  const isBusy = useRef(false);

  /** @param {Action} action */
  async function run(action) {
    if (isBusy.current) return;
    isBusy.current = true;
    try {
      await action();
      setError("");
    } catch (thrown) {
      setError(errorMessage(thrown));
    }
    isBusy.current = false;
    invalidateAll();
  }

  return { run, error };
}
