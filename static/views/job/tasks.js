// The section that lists an array's tasks, a page at a time.

/** @import { Actor, Job, JobPage } from "../../types.js" */
/** @import { Choice } from "../../components/inputs.js" */
/** @import { Loaded } from "../../use-api.js" */
import { withQuery } from "../../api.js";
import { emptyState, errorAlert, section } from "../../components/elements.js";
import { selectFilter } from "../../components/filters.js";
import { arrayProgress } from "../../components/job-summary.js";
import { JobTable } from "../../components/job-table.js";
import { formatCount, formatState } from "../../format.js";
import { currentUrlWith, getQuery } from "../../router.js";
import { useApi, useClock } from "../../use-api.js";
import { h } from "../../vendor/preact.js";

const PAGE_SIZE = 25;

/** @param {{job: Job, caller: Actor}} props */
export function Tasks({ job, caller }) {
  const { state, after } = getQuery();
  /** @type {Loaded<JobPage>} */
  const loaded = useApi(
    withQuery("tasks", { id: job.label, state, after, limit: PAGE_SIZE }),
    1000,
  );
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
    page &&
      (page.jobs.length > 0
        ? h(JobTable, { kind: "tasks", jobs: page.jobs, clock, caller })
        : emptyState(h("p", null, "No task is in that state."))),
    (after || page?.next) && pageLinks,
  );
}
