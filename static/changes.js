// Knows when the data on the screen is out of date. It follows the head's
// `/changes` stream, and reconnects for as long as it takes. Each change raises
// a revision number, upon which use-api.js fetches again.

import { ApiError, callApi } from "./api.js";
import { nextEvent, sleep, useAsyncEffect, whileVisible } from "./async.js";
import { useState } from "./vendor/preact.js";

/** @typedef {"live" | "lost" | null} ConnectionState */

const MIN_RETRY_MS = 250;
const MAX_RETRY_MS = 4000;
/** The head sends something every 15 seconds, so this means a dead connection. */
const IDLE_TIMEOUT_MS = 40_000;
/** Readings and reasons change without an event, so they are also polled. */
const POLL_INTERVAL_MS = 5000;

const events = new EventTarget();
let revision = 0;
let isLost = false;

/** @returns {number} */
export const currentRevision = () => revision;

/** @returns {boolean} */
export const isVisibleAndConnected = () => !document.hidden && !isLost;

/** Makes everything on the screen load again. */
export function invalidateAll() {
  revision += 1;
  events.dispatchEvent(new Event("change"));
}

/**
 * Waits until there has been a change since the revision `seen`.
 *
 * @param {number} seen
 * @param {AbortSignal} signal
 */
export async function changeSince(seen, signal) {
  if (revision === seen) await nextEvent(events, "change", signal);
}

setInterval(() => {
  if (isVisibleAndConnected()) invalidateAll();
}, POLL_INTERVAL_MS);

/**
 * Reads the server-sent events with fetch, because EventSource hides the
 * keep-alives.
 *
 * @param {AbortSignal} signal
 * @param {() => void} abort
 * @param {() => void} onEvent
 */
async function readChanges(signal, abort, onEvent) {
  let idleTimer = setTimeout(abort, IDLE_TIMEOUT_MS);
  signal.addEventListener("abort", () => clearTimeout(idleTimer));
  const response = await callApi("changes", { signal });
  const reader = response.body?.getReader();
  while (reader && !(await reader.read()).done) {
    clearTimeout(idleTimer);
    idleTimer = setTimeout(abort, IDLE_TIMEOUT_MS);
    onEvent();
  }
}

/**
 * Keeps the stream of changes open while `isAllowed` is true.
 *
 * @param {boolean} isAllowed
 * @returns {ConnectionState}
 */
export function useConnection(isAllowed) {
  const [state, setState] = useState(/** @type {ConnectionState} */ (null));

  /** @param {AbortSignal} signal */
  async function stayConnected(signal) {
    let retryMs = MIN_RETRY_MS;
    function onEvent() {
      retryMs = MIN_RETRY_MS;
      isLost = false;
      setState("live");
      invalidateAll();
    }
    isLost = false;
    while (isAllowed && !signal.aborted) {
      let wasRefused = false;
      try {
        await whileVisible(signal, (streamSignal, abort) =>
          readChanges(streamSignal, abort, onEvent),
        );
      } catch (error) {
        wasRefused = error instanceof ApiError;
      }
      if (signal.aborted || document.hidden) continue;
      isLost = true;
      setState("lost");
      // The session may have ended, which fetching it again will show.
      if (wasRefused) invalidateAll();
      await sleep(retryMs);
      retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
    }
  }

  useAsyncEffect(stayConnected, [isAllowed]);
  return isAllowed ? state : null;
}
