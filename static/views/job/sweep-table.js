// The table of a sweep's tasks, with their parameters and their last lines of
// output. A click on a heading sorts by that column.

/** @import { SweepPage, SweepTask, VNode } from "../../types.js" */
import { jobLink, stateBadge } from "../../components/elements.js";
import { formatDuration } from "../../format.js";
import { getQuery, updateQuery } from "../../router.js";
import { h } from "../../vendor/preact.js";

/** @typedef {{key: string, heading: string, value: (task: SweepTask) => string | number | null}} Column */

const NUMBER = /(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)/i;

/**
 * Numbers within the texts count by their value, so `loss 3e-4` comes before
 * `loss 0.01`.
 *
 * @type {(a: string, b: string) => number}
 */
function compareTexts(a, b) {
  const left = a.split(NUMBER);
  const right = b.split(NUMBER);
  for (let at = 0; at < Math.min(left.length, right.length); at++) {
    const order =
      at % 2
        ? Number(left[at]) - Number(right[at])
        : left[at].localeCompare(right[at]);
    if (order) return order;
  }
  return left.length - right.length;
}

/**
 * Tasks without a value come last in either direction.
 *
 * @type {(tasks: SweepTask[], column: Column, isDescending: boolean) => SweepTask[]}
 */
function sorted(tasks, { value }, isDescending) {
  const known = tasks.filter((task) => value(task) !== null);
  const direction = isDescending ? -1 : 1;
  known.sort((a, b) => direction * compareTexts(`${value(a)}`, `${value(b)}`));
  return [...known, ...tasks.filter((task) => value(task) === null)];
}

/** @type {(page: SweepPage) => VNode<any>} */
export function sweepTable({ parameters, tasks }) {
  /** @type {Column[]} */
  const columns = [
    { key: "task", heading: "Task", value: (task) => task.index },
    ...parameters.map((name) => ({
      key: `parameter.${name}`,
      heading: name,
      value: (/** @type {SweepTask} */ task) => task.parameters[name],
    })),
    { key: "state", heading: "State", value: (task) => task.state },
    { key: "time", heading: "Time", value: (task) => task.elapsed },
    { key: "line", heading: "Last line", value: (task) => task.last_line },
  ];
  const { sort = "task" } = getQuery();
  const isDescending = sort.startsWith("-");
  const chosen =
    columns.find(({ key }) => key === sort.replace(/^-/, "")) ?? columns[0];
  const direction = isDescending ? "descending" : "ascending";
  const headings = columns.map((column) => {
    const next =
      column === chosen && !isDescending ? `-${column.key}` : column.key;
    return h(
      "th",
      { scope: "col", "aria-sort": column === chosen ? direction : undefined },
      h(
        "button",
        { onClick: () => updateQuery({ sort: next }) },
        column.heading,
      ),
    );
  });
  const rows = sorted(tasks, chosen, isDescending).map((task) =>
    h(
      "tr",
      { key: task.label, "data-job": task.label },
      h("td", null, jobLink(task.label, task.label)),
      ...parameters.map((name) =>
        h("td", { class: "value" }, task.parameters[name]),
      ),
      h("td", null, stateBadge(task.state)),
      h("td", null, task.elapsed !== null && formatDuration(task.elapsed)),
      h("td", { class: "last-line" }, task.last_line?.slice(0, 300)),
    ),
  );
  return h(
    "div",
    { class: "panel sweep", tabindex: 0 },
    h(
      "table",
      null,
      h("thead", null, h("tr", null, ...headings)),
      h("tbody", null, rows),
    ),
  );
}
