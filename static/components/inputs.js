// Form controls, whose values the caller keeps.

/** @import { VNode } from "../types.js" */
import { h } from "../vendor/preact.js";

/** @typedef {[value: string, text: string]} Choice */

/**
 * An event handler that passes on the control's value.
 *
 * @type {(onValue: (value: string) => void) => (event: Event) => void}
 */
export const valueHandler = (onValue) => (event) =>
  onValue(/** @type {HTMLInputElement} */ (event.currentTarget).value);

/**
 * @param {string} label For screen readers.
 * @param {string} selected
 * @param {Choice[]} choices
 * @param {(value: string) => void} onSelect
 * @returns {VNode<any>}
 */
export function select(label, selected, choices, onSelect) {
  const options = choices.map(([value, text]) =>
    h("option", { key: value, value }, text),
  );
  return h(
    "select",
    { "aria-label": label, value: selected, onChange: valueHandler(onSelect) },
    options,
  );
}
