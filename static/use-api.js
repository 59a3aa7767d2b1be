// The hooks through which views read from the API. A response is fetched again
// after each change, and stays on the screen while the head is unreachable.

import { ApiError, callApi, serverTime } from "./api.js";
import { sleep, useAsyncEffect } from "./async.js";
import {
  changeSince,
  currentRevision,
  isVisibleAndConnected,
} from "./changes.js";
import { useEffect, useState } from "./vendor/preact.js";

/**
 * @template T
 * @typedef {object} Loaded
 * @property {T} [data]
 * @property {string} [error]
 * @property {number} sentAt The head's time of the response, in milliseconds.
 * @property {number} receivedAt As `performance.now()` gives it.
 */

/**
 * @typedef {object} Clock
 * @property {number} now The head's time, in milliseconds.
 * @property {number} age The seconds since the response arrived.
 */

/** Each key in a search box changes the path, and only the last is fetched. */
const DEBOUNCE_MS = 100;
const MAX_CACHED = 30;

/** @type {Loaded<any>} */
const NOT_LOADED = { sentAt: 0, receivedAt: 0 };

/**
 * The latest responses by path, oldest first. With them, going back shows a
 * view at once, at its old scroll position.
 *
 * @type {Map<string, Loaded<any>>}
 */
const cache = new Map();

/** @type {(path: string, signal: AbortSignal) => Promise<Loaded<any>>} */
async function fetchAndCache(path, signal) {
  const response = await callApi(path, { signal });
  const data = await response.json();
  const loaded = {
    data,
    sentAt: serverTime(response),
    receivedAt: performance.now(),
  };
  cache.delete(path);
  cache.set(path, loaded);
  if (cache.size > MAX_CACHED) {
    const [oldest] = cache.keys();
    cache.delete(oldest);
  }
  return loaded;
}

/**
 * The response to a GET, kept up to date. While another path loads, the last
 * response is still returned.
 *
 * @param {string | null} path Null fetches nothing.
 * @param {number} [minIntervalMs] The least time between two requests.
 * @returns {Loaded<any>}
 */
export function useApi(path, minIntervalMs = 300) {
  const [loaded, setLoaded] = useState(cache.get(path ?? "") ?? NOT_LOADED);

  /** @param {ApiError} error */
  function showError({ status, message }) {
    const failed = { ...NOT_LOADED, error: message };
    // After a server error, old data is more useful than the message.
    setLoaded((last) => (status >= 500 && last.data ? last : failed));
  }

  /** @param {AbortSignal} signal */
  async function keepFresh(signal) {
    if (loaded.data) await sleep(DEBOUNCE_MS);
    while (path !== null && !signal.aborted) {
      const revision = currentRevision();
      const began = performance.now();
      try {
        setLoaded(await fetchAndCache(path, signal));
      } catch (error) {
        // The header already shows a network failure.
        if (error instanceof ApiError) showError(error);
      }
      // A head that is slow to answer is asked less often.
      const tookMs = Math.min(performance.now() - began, 2000);
      await sleep(Math.max(minIntervalMs, 3 * tookMs));
      await changeSince(revision, signal);
    }
  }

  useAsyncEffect(keepFresh, [path]);
  return path === null ? NOT_LOADED : loaded;
}

/**
 * Renders the component each second. The clock stops while the head is
 * unreachable, because nobody then knows whether a job still runs.
 *
 * @param {Loaded<unknown>} loaded
 * @returns {Clock}
 */
export function useClock({ sentAt, receivedAt }) {
  const [tick, setTick] = useState(performance.now());
  useEffect(() => {
    const timer = setInterval(() => {
      if (isVisibleAndConnected()) setTick(performance.now());
    }, 1000);
    return () => clearInterval(timer);
  }, []);
  const ageMs = Math.max(0, tick - receivedAt);
  return { now: sentAt + ageMs, age: ageMs / 1000 };
}
