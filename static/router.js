// Navigation without reloading. The URL is the only record of which view is
// shown and with which filters, so links, reloads and the back button all work.

import { withQuery } from "./api.js";
import { useEffect, useState } from "./vendor/preact.js";

/** The history API fires no event for changes that the page itself makes. */
function notifyUrlChanged() {
  dispatchEvent(new Event("popstate"));
}

/** @param {string} url */
export function navigate(url) {
  history.pushState(null, "", url);
  notifyUrlChanged();
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
}

/** @returns {Record<string, string | undefined>} */
export function getQuery() {
  return Object.fromEntries(new URLSearchParams(location.search));
}

/**
 * @param {Record<string, string | number | null>} changes Null removes a parameter.
 * @returns {string}
 */
export function currentUrlWith(changes) {
  return withQuery(location.pathname, { ...getQuery(), ...changes });
}

/**
 * Changes query parameters, without a new entry in the browser's history.
 *
 * @param {Record<string, string | number | null>} changes
 */
export function updateQuery(changes) {
  history.replaceState(null, "", currentUrlWith(changes));
  notifyUrlChanged();
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link =
    event.target instanceof Element ? event.target.closest("a") : null;
  const hasModifier =
    event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
  if (!link || hasModifier || link.hash || link.pathname.startsWith("/api/")) {
    return;
  }
  event.preventDefault();
  navigate(link.href);
}

/**
 * Renders the component again whenever the URL changes.
 *
 * @returns {string} The URL's path.
 */
export function usePath() {
  const [, setUrl] = useState(location.href);
  useEffect(() => {
    addEventListener("popstate", () => setUrl(location.href));
    addEventListener("click", followLink);
  }, []);
  return location.pathname;
}

/** @param {string} title */
export function useTitle(title) {
  useEffect(() => {
    document.title = `${title} · labq`;
  }, [title]);
}
