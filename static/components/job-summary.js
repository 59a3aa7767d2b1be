// Describes a job's resources, its expected start and an array's progress, in
// the same way for the job tables and the job view.

/** @import { ArraySummary, ExpectedStart, JobRow, VNode } from "../types.js" */
import {
  formatCount,
  formatFromNow,
  formatMib,
  formatState,
  formatTime,
  pluralize,
} from "../format.js";
import { h } from "../vendor/preact.js";

const UNFINISHED_STATES = ["PENDING", "RUNNING", "COMPLETING"];

/** @type {(job: JobRow) => boolean} */
export const hasManyTasks = (job) => (job.array?.tasks ?? 1) > 1;

/**
 * A label such as `12_3` names tasks of an array, and `12` the whole job.
 *
 * @type {(job: JobRow) => boolean}
 */
export const isPartOfArray = (job) => job.label.includes("_");

/** @type {(states: Record<string, number>, wanted: string[]) => number} */
export const countTasks = (states, wanted) =>
  wanted.reduce((sum, state) => sum + (states[state] ?? 0), 0);

/** @type {(job: JobRow) => string} */
export function formatResources(job) {
  const parts = [];
  if (job.gpus) parts.push(pluralize(job.gpus, "GPU"));
  parts.push(pluralize(job.cpus, "CPU"));
  if (job.memory_mib) parts.push(formatMib(job.memory_mib));
  return parts.join(", ") + (hasManyTasks(job) ? " each" : "");
}

/**
 * `wait` is like `within 2h`, and `time` like `by 14:05`. Null if the start is
 * unknown.
 *
 * @type {(start: ExpectedStart, now: number) => {wait: string, time: string} | null}
 */
export function describeStart({ expected_start: start, certainty }, now) {
  if (!start) return null;
  const isProven = certainty === "by";
  return {
    wait: formatFromNow(start, now, isProven),
    time: `${isProven ? "by" : "at about"} ${formatTime(start)}`,
  };
}

/** @type {(start: ExpectedStart) => string} */
export const whyUnknown = ({ without_limit: job }) =>
  job ? `unknown, because job ${job} has no limit` : "unknown";

/**
 * From left to right: completed, ended otherwise, running, waiting.
 *
 * @type {(state: string) => number}
 */
function positionInBar(state) {
  if (state === "COMPLETED") return 0;
  if (state === "PENDING") return 3;
  return UNFINISHED_STATES.includes(state) ? 2 : 1;
}

/** @type {(array: ArraySummary) => VNode<any>} */
export function arrayProgress({ tasks, states }) {
  const sorted = Object.entries(states).sort(
    ([a], [b]) => positionInBar(a) - positionInBar(b),
  );
  const segments = sorted.map(([state, count]) =>
    h("span", { key: state, "data-state": state, style: { flexGrow: count } }),
  );
  const counts = sorted.map(
    ([state, count]) => `${formatCount(count)} ${formatState(state)}`,
  );
  const attributes = {
    class: "bar",
    role: "progressbar",
    "aria-label": "Tasks that have ended",
    "aria-valuenow": tasks - countTasks(states, UNFINISHED_STATES),
    "aria-valuemax": tasks,
  };
  return h(
    "div",
    { class: "array" },
    h("span", attributes, segments),
    `${pluralize(tasks, "task")}: ${counts.join(", ")}`,
  );
}
