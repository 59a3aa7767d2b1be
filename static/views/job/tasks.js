// The section that lists an array's tasks, a page at a time.

/** @import { Actor, Job, JobPage, SweepPage, VNode } from "../../types.js" */
/** @import { Choice } from "../../components/inputs.js" */
/** @import { Clock, Loaded } from "../../use-api.js" */
import { jobPath, withQuery } from "../../api.js";
import {
  emptyState,
  errorAlert,
  muted,
  section,
} from "../../components/elements.js";
import { selectFilter } from "../../components/filters.js";
import { arrayProgress } from "../../components/job-summary.js";
import { JobTable } from "../../components/job-table.js";
import { formatCount, formatState } from "../../format.js";
import { currentUrlWith, getQuery } from "../../router.js";
import { useApi, useClock } from "../../use-api.js";
import { h } from "../../vendor/preact.js";
import { sweepTable } from "./sweep-table.js";

const PAGE_SIZE = 25;
const SWEEP_PAGE_SIZE = 1000;

/** @param {{job: Job, caller: Actor, showsParameters: boolean}} props */
export function Tasks({ job, caller, showsParameters }) {
  const { state, after } = getQuery();
  const path = showsParameters
    ? withQuery(`${jobPath(job.label)}/tasks`, {
        state,
        after,
        limit: SWEEP_PAGE_SIZE,
      })
    : withQuery("tasks", { id: job.label, state, after, limit: PAGE_SIZE });
  /** @type {Loaded<JobPage | SweepPage>} */
  const loaded = useApi(path, showsParameters ? 2000 : 1000);
  const page = loaded.data;
  const clock = useClock(loaded);
  /** @type {Choice[]} */
  const choices = [["", "All tasks"]];
  for (const [name, count] of Object.entries(job.array?.states ?? {})) {
    choices.push([name, `${formatCount(count)} ${formatState(name)}`]);
  }
  const pageLinks = h(
    "p",
    { class: "more" },
    after && h("a", { href: currentUrlWith({ after: null }) }, "First"),
    page?.next &&
      h("a", { href: currentUrlWith({ after: page.next }) }, "Next"),
    showsParameters && muted("Sorting applies to the tasks on this page."),
  );
  return section(
    "tasks",
    "Tasks",
    h(
      "div",
      { class: "heading" },
      job.array && arrayProgress(job.array),
      selectFilter("state", "State", choices),
    ),
    errorAlert(loaded.error),
    page && taskList(page, clock, caller),
    (after || page?.next) && pageLinks,
  );
}

/** @type {(page: JobPage | SweepPage, clock: Clock, caller: Actor) => VNode<any>} */
function taskList(page, clock, caller) {
  const tasks = "tasks" in page ? page.tasks : page.jobs;
  if (tasks.length === 0) {
    return emptyState(h("p", null, "No task is in that state."));
  }
  return "tasks" in page
    ? sweepTable(page)
    : h(JobTable, { kind: "tasks", jobs: page.jobs, clock, caller });
}
