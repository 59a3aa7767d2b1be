// A table of jobs. An array is one row, which expands to show its tasks.

/** @import { Actor, ArraySummary, Children, JobPage, JobRow, VNode } from "../types.js" */
/** @import { Clock, Loaded } from "../use-api.js" */
import { withQuery } from "../api.js";
import {
  describeRemote,
  formatAgo,
  formatDuration,
  formatTime,
  pluralize,
} from "../format.js";
import { useApi, useClock } from "../use-api.js";
import { Fragment, h, useState } from "../vendor/preact.js";
import {
  bar,
  jobLink,
  muted,
  sentence,
  stateBadge,
  withCodeSpans,
} from "./elements.js";
import {
  arrayProgress,
  describeStart,
  formatResources,
  hasManyTasks,
  isPartOfArray,
  whyUnknown,
} from "./job-summary.js";

const MAX_TASKS_SHOWN = 20;

/** Each kind of table has its last two headings, and a state that needs no badge. */
const KINDS = {
  running: { headings: ["Elapsed", "Where"], impliedState: "RUNNING" },
  waiting: { headings: ["Starts", "Why it waits"], impliedState: "PENDING" },
  ended: { headings: ["Ran", "Outcome"], impliedState: "" },
  tasks: { headings: ["Time", "State"], impliedState: "" },
};

/** @typedef {{kind: keyof typeof KINDS, clock: Clock, caller: Actor | null}} TableProps */

/** @param {TableProps & {jobs: JobRow[]}} props */
export function JobTable({ kind, jobs, clock, caller }) {
  const headings = [
    "Job",
    "Name",
    "User",
    "Resources",
    ...KINDS[kind].headings,
  ];
  const cells = headings.map((heading) => h("th", { scope: "col" }, heading));
  const rows = jobs.map((job) =>
    h(JobRows, { key: job.label, job, kind, clock, caller }),
  );
  return h(
    "table",
    { class: "panel jobs" },
    h("thead", null, h("tr", null, ...cells)),
    h("tbody", null, rows),
  );
}

/**
 * A job's row, followed by its tasks' rows while it is expanded.
 *
 * @param {TableProps & {job: JobRow}} props
 */
function JobRows({ job, kind, clock, caller }) {
  const [isExpanded, setExpanded] = useState(false);
  const isTask = kind === "tasks";
  const array = isPartOfArray(job) ? null : job.array;
  const toggle = {
    class: "opener",
    "aria-expanded": isExpanded,
    "aria-label": `Tasks of ${job.label}`,
    onClick: () => setExpanded(!isExpanded),
  };
  const isOwn = job.user === caller?.user;
  let rowClass;
  if (isTask) rowClass = "task";
  else if (isOwn) rowClass = "own";
  const row = h(
    "tr",
    { "data-job": job.label, class: rowClass },
    h(
      "td",
      { class: "job" },
      isTask ? jobLink(job.label, job.label) : job.label,
      array && caller && h("button", toggle),
    ),
    h(
      "td",
      { class: "name" },
      !isTask && (caller ? jobLink(job.label, job.name) : job.name),
    ),
    h("td", { class: "user" }, !isTask && job.user),
    h("td", { class: "resources" }, !isTask && formatResources(job)),
    h("td", { class: "time" }, ...timeCell(job, clock)),
    h(
      "td",
      { class: "detail" },
      detailCell(job, KINDS[kind].impliedState, clock),
      isOwn && job.warnings?.map((text) => sentence(text, "note")),
      array && arrayProgress(array),
    ),
  );
  return h(
    Fragment,
    null,
    row,
    array && isExpanded && h(TaskRows, { label: job.label, array, caller }),
  );
}

/** @param {{label: string, array: ArraySummary, caller: Actor | null}} props */
function TaskRows({ label, array, caller }) {
  const isLarge = array.tasks > MAX_TASKS_SHOWN;
  // In a large array, completed tasks would crowd out those that need attention.
  const skipsCompleted = isLarge && array.states.COMPLETED !== array.tasks;
  const state = skipsCompleted ? "unfinished,unsuccessful" : null;
  /** @type {Loaded<JobPage>} */
  const loaded = useApi(
    withQuery("tasks", { id: label, state, limit: MAX_TASKS_SHOWN }),
    1000,
  );
  const clock = useClock(loaded);
  const rows = loaded.data?.jobs.map((job) =>
    h(JobRows, { key: job.label, job, kind: "tasks", clock, caller }),
  );
  const linkToAll = h(
    "tr",
    { class: "task" },
    h(
      "td",
      { colspan: 6 },
      jobLink(label, `All ${pluralize(array.tasks, "task")}`),
    ),
  );
  return h(Fragment, null, rows, isLarge && linkToAll);
}

/** @type {(job: JobRow, clock: Clock) => Children[]} */
function timeCell(job, clock) {
  if (job.ended_at !== null) {
    const secondsAgo = (clock.now - Date.parse(job.ended_at)) / 1000;
    const ended =
      secondsAgo < 6 * 3600 ? formatAgo(secondsAgo) : formatTime(job.ended_at);
    if (job.elapsed === null) return [muted(ended)];
    return [formatDuration(job.elapsed), muted(` · ${ended}`)];
  }
  if (job.state === "PENDING" || job.elapsed === null) {
    const start = describeStart(job, clock.now);
    // Some listings make no estimates.
    if (!start) return [muted(job.certainty && whyUnknown(job))];
    return [h("span", { title: start.time }, start.wait)];
  }
  const elapsed = job.elapsed + clock.age;
  // An array's limit is for each task, while its elapsed time is for all of them.
  const limit = hasManyTasks(job) ? null : job.time_limit;
  if (limit === null) return [formatDuration(elapsed)];
  return [
    formatDuration(elapsed),
    muted(` of ${formatDuration(limit)}`),
    bar(elapsed / limit),
  ];
}

/** @type {(job: JobRow, impliedState: string, clock: Clock) => VNode<any>} */
function detailCell(job, impliedState, clock) {
  const phrases = [];
  if (job.remote && job.state !== "PENDING") {
    phrases.push(`on ${describeRemote(job.remote)}`);
  } else if (job.ended_at === null && job.nodes) {
    phrases.push(`on ${job.nodes}`);
  }
  if (job.state !== "COMPLETED" && job.reason?.text) {
    phrases.push(job.reason.text);
  }
  const next = job.state !== "PENDING" && describeStart(job, clock.now);
  if (next) phrases.push(`next task ${next.wait}`);
  const text = withCodeSpans(phrases.join("; "));
  const hasBadge = job.state !== impliedState;
  return h(
    "p",
    null,
    hasBadge && stateBadge(job.state),
    hasBadge ? muted(...text) : text,
    job.gpu_idle_for !== null &&
      h(
        "span",
        { class: "flag" },
        `GPU idle ${formatDuration(job.gpu_idle_for)}`,
      ),
  );
}
