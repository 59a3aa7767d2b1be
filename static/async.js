// Helpers for long-running asynchronous work, which an AbortSignal stops.

import { useEffect } from "./vendor/preact.js";

/** @type {(milliseconds: number) => Promise<void>} */
export const sleep = (milliseconds) =>
  new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Waits for one event. After an abort, the promise never settles.
 *
 * @type {(target: EventTarget, type: string, signal: AbortSignal) => Promise<unknown>}
 */
export const nextEvent = (target, type, signal) =>
  new Promise((resolve) =>
    target.addEventListener(type, resolve, { once: true, signal }),
  );

/**
 * Waits until the tab is visible, runs `work`, and aborts it if the tab is
 * hidden. A browser allows six connections to a host, which hidden tabs would
 * otherwise use up.
 *
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal, abort: () => void) => Promise<void>} work
 */
export async function whileVisible(signal, work) {
  while (document.hidden) await nextEvent(document, "visibilitychange", signal);
  signal.throwIfAborted();
  const controller = new AbortController();
  const abort = () => controller.abort();
  document.addEventListener("visibilitychange", abort, {
    signal: controller.signal,
  });
  signal.addEventListener("abort", abort, { signal: controller.signal });
  await work(controller.signal, abort).finally(abort);
}

/**
 * Runs `work`, and aborts it when the component unmounts or `dependencies`
 * change.
 *
 * @param {(signal: AbortSignal) => unknown} work
 * @param {unknown[]} dependencies
 */
export function useAsyncEffect(work, dependencies) {
  useEffect(() => {
    const controller = new AbortController();
    work(controller.signal);
    return () => controller.abort();
  }, dependencies);
}
