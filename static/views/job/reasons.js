// The sections that say why a job waits, why it ended, and how an array's tasks
// failed. The head words the reasons; this file only lays them out.

/** @import { Children, Failure, Job, VNode, Why } from "../../types.js" */
/** @import { Clock } from "../../use-api.js" */
import {
  jobLink,
  muted,
  section,
  sentence,
  withCodeSpans,
} from "../../components/elements.js";
import { describeStart, whyUnknown } from "../../components/job-summary.js";
import { pluralize } from "../../format.js";
import { h } from "../../vendor/preact.js";
import { renderAnsi } from "./terminal-text.js";

/** @type {(title: string, items: Children[]) => Children} */
function titledList(title, items) {
  if (items.length === 0) return null;
  return h(
    "div",
    null,
    h("h3", null, title),
    h("ul", null, ...items.map((item) => h("li", null, item))),
  );
}

/**
 * An alternative is either options, such as `--mem 8G`, or a phrase.
 *
 * @type {(text: string) => Children}
 */
const alternative = (text) =>
  text.startsWith("-") ? h("code", null, text) : text;

/** @type {(job: Job, why: Why, clock: Clock) => VNode<any>} */
export function waitingSection(job, why, clock) {
  const start = describeStart(why, clock.now);
  return section(
    "why",
    job.state === "PENDING" ? "Why it waits" : "Why the rest wait",
    h(
      "div",
      { class: "panel padded" },
      start &&
        h(
          "p",
          { class: "lead" },
          `Starts ${start.wait}`,
          muted(`, ${start.time}`),
        ),
      why.without_limit && sentence(`its start is ${whyUnknown(why)}`),
      why.reason && sentence(why.reason.text),
      titledList("Where it could run", why.nodes.map(withCodeSpans)),
      titledList("Ahead of it", why.ahead.map(withCodeSpans)),
      titledList(
        "It would start now with",
        why.would_start_with.map(alternative),
      ),
    ),
  );
}

/**
 * What went wrong with a job that has ended, or looks wrong while it runs.
 *
 * @type {(job: Job, failure: Failure | undefined) => Children}
 */
export function problemSection(
  { state, reason, ended_at, warnings = [] },
  failure,
) {
  const problems = [];
  if (state !== "COMPLETED" && reason?.text) problems.push(reason.text);
  problems.push(...warnings);
  if (ended_at && failure?.diagnosis) problems.push(failure.diagnosis);
  if (problems.length === 0) return null;
  return section(
    "why",
    ended_at ? "Why it ended" : "Worth a look",
    h(
      "div",
      { class: "panel padded outcome", "data-state": state },
      ...problems.map((text) => sentence(text)),
    ),
  );
}

/** @type {(failures: Failure[]) => Children} */
export function failuresSection(failures) {
  if (failures.length === 0) return null;
  return section("failures", "Failures", ...failures.map(failurePanel));
}

/** @type {(failure: Failure) => VNode<any>} */
function failurePanel({ state, tasks, example, cause, last_lines, diagnosis }) {
  return h(
    "div",
    { class: "panel padded outcome", "data-state": state },
    h(
      "p",
      null,
      h("b", null, pluralize(tasks, "task")),
      tasks > 1 ? ", such as " : ", ",
      jobLink(example, example),
      ": ",
      ...withCodeSpans(cause),
    ),
    diagnosis && sentence(diagnosis),
    last_lines.length > 0 &&
      h("pre", { class: "terminal" }, ...renderAnsi(last_lines.join("\n"))),
  );
}
