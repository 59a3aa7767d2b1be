// Small elements without state, which every view uses. A string is always
// rendered as text, never as HTML.

/** @import { Children, VNode } from "../types.js" */
import { jobPath } from "../api.js";
import { formatState } from "../format.js";
import { h } from "../vendor/preact.js";

/**
 * Renders text in backticks as code. The head's sentences mark commands so.
 *
 * @type {(text: string) => Children[]}
 */
export const withCodeSpans = (text) =>
  text
    .split(/`([^`]+)`/)
    .map((piece, index) => (index % 2 ? h("code", null, piece) : piece));

/**
 * A paragraph with code spans, whose first letter the style sheet capitalises.
 *
 * @type {(text: string, className?: string) => VNode<any>}
 */
export const sentence = (text, className = "") =>
  h("p", { class: `sentence ${className}` }, ...withCodeSpans(text));

/**
 * Renders nothing if there is no error.
 *
 * @type {(text: string | null | undefined) => Children}
 */
export const errorAlert = (text) =>
  text &&
  h("p", { class: "sentence error", role: "alert" }, ...withCodeSpans(text));

/** @type {(...content: Children[]) => VNode<any>} */
export const muted = (...content) => h("span", { class: "muted" }, ...content);

/** @type {(state: string) => VNode<any>} */
export const stateBadge = (state) =>
  h("span", { class: "state", "data-state": state }, formatState(state));

/** @type {(label: string, ...content: Children[]) => VNode<any>} */
export const jobLink = (label, ...content) =>
  h("a", { href: `/${jobPath(label)}` }, ...content);

/** @type {() => VNode<any>} */
export const notebookLink = () =>
  h("a", { class: "button", href: "/notebook" }, "Start a notebook");

/** @type {(id: string, title: Children, ...content: Children[]) => VNode<any>} */
export const section = (id, title, ...content) =>
  h("section", { id, key: id }, h("h2", null, title), ...content);

/** @type {(...content: Children[]) => VNode<any>} */
export const emptyState = (...content) =>
  h("div", { class: "panel empty" }, ...content);

/**
 * It has no label for screen readers, so put the figure beside it as text.
 *
 * @type {(fraction: number) => VNode<any>}
 */
export function bar(fraction) {
  const percent = Math.min(100, 100 * fraction || 0);
  return h(
    "span",
    { class: "bar" },
    h("span", { style: { width: `${percent}%` } }),
  );
}

/** @type {(name: string, amount: string, fraction: number) => VNode<any>} */
export const gauge = (name, amount, fraction) =>
  h(
    "div",
    { class: "gauge" },
    muted(name),
    h("span", null, amount),
    bar(fraction),
  );
