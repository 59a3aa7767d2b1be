// Controls whose values are query parameters of the URL. Changing one goes back
// to the first page of results.

/** @import { VNode } from "../types.js" */
/** @import { Choice } from "./inputs.js" */
import { getQuery, updateQuery } from "../router.js";
import { h } from "../vendor/preact.js";
import { select, valueHandler } from "./inputs.js";

/** @type {(parameter: string, value: string) => void} */
function setFilter(parameter, value) {
  updateQuery({ [parameter]: value, after: null, rows: null });
}

/** @returns {VNode<any>} */
export function searchBox() {
  return h("input", {
    id: "search",
    type: "search",
    placeholder: "Search name, user or id",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    value: getQuery().search ?? "",
    onInput: valueHandler((value) => setFilter("search", value)),
  });
}

/** @type {(parameter: string, label: string) => VNode<any>} */
export function dateFilter(parameter, label) {
  const input = h("input", {
    type: "date",
    name: parameter,
    max: "9999-12-31",
    value: getQuery()[parameter] ?? "",
    onInput: valueHandler((value) => setFilter(parameter, value)),
  });
  return h("label", { class: "toggle" }, label, input);
}

/**
 * A value in the URL that is not among the choices is added to them.
 *
 * @type {(parameter: string, label: string, choices: Choice[]) => VNode<any>}
 */
export function selectFilter(parameter, label, choices) {
  const selected = getQuery()[parameter] ?? "";
  const shown = [...choices];
  if (!choices.some(([value]) => value === selected)) {
    shown.push([selected, selected]);
  }
  return select(label, selected, shown, (value) => setFilter(parameter, value));
}

/** @type {(ownName: string | undefined, users: string[]) => VNode<any>} */
export function userFilter(ownName, users) {
  /** @type {Choice[]} */
  const choices = [["", "Everyone"]];
  for (const name of new Set(ownName ? [ownName, ...users] : users)) {
    choices.push([name, name === ownName ? "Mine" : name]);
  }
  return selectFilter("user", "Whose jobs", choices);
}
