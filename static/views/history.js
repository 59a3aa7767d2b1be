// The view at /history: jobs that have ended, newest first, a page at a time.

/** @import { Actor, JobPage, Report } from "../types.js" */
/** @import { Choice } from "../components/inputs.js" */
/** @import { Loaded } from "../use-api.js" */
import { withQuery } from "../api.js";
import { emptyState, errorAlert } from "../components/elements.js";
import {
  dateFilter,
  searchBox,
  selectFilter,
  userFilter,
} from "../components/filters.js";
import { JobTable } from "../components/job-table.js";
import { currentUrlWith, getQuery, useTitle } from "../router.js";
import { useApi, useClock } from "../use-api.js";
import { Fragment, h } from "../vendor/preact.js";

const PAGE_SIZE = 50;

/** @type {Choice[]} */
const OUTCOMES = [
  ["", "Any outcome"],
  ["completed", "Completed"],
  ["unsuccessful", "Unsuccessful"],
  ["out_of_memory", "Out of memory"],
  ["timeout", "Out of time"],
  ["cancelled", "Cancelled"],
];

/** @type {(day: string | undefined, time: string) => string | null} */
const localTime = (day, time) =>
  day ? new Date(`${day}T${time}`).toJSON() : null;

/** @param {{caller: Actor}} props */
export function HistoryView({ caller }) {
  useTitle("History");
  const { user, search, state, from, to, after } = getQuery();
  const query = {
    user,
    search,
    state: "finished",
    task_state: state,
    since: localTime(from, "00:00"),
    until: localTime(to, "23:59:59.999"),
    after,
    limit: PAGE_SIZE,
  };
  /** @type {Loaded<JobPage>} */
  const loaded = useApi(withQuery("jobs", query), 2000);
  const page = loaded.data;
  const clock = useClock(loaded);
  // The usage report has a row for each recent user.
  /** @type {Loaded<Report>} */
  const { data: report } = useApi("report", 60_000);
  const users = (report?.rows ?? [])
    .map((row) => row.key)
    .filter(Boolean)
    .sort();

  const filters = h(
    "div",
    { class: "filters" },
    searchBox(),
    userFilter(caller.user, users),
    selectFilter("state", "Outcome", OUTCOMES),
    dateFilter("from", "From"),
    dateFilter("to", "To"),
  );
  const emptyText =
    user || search || state || from || to || after
      ? "No finished job matches."
      : "No job has finished yet. When one does, it is listed here with its outcome.";
  const pageLinks = h(
    "p",
    { class: "more" },
    after && h("a", { href: currentUrlWith({ after: null }) }, "Newest"),
    page?.next &&
      h("a", { href: currentUrlWith({ after: page.next }) }, "Older"),
  );
  return h(
    Fragment,
    null,
    h("div", { class: "heading" }, h("h1", null, "History"), filters),
    errorAlert(loaded.error),
    page &&
      h(
        "div",
        { id: "history" },
        page.jobs.length > 0
          ? h(JobTable, { kind: "ended", jobs: page.jobs, clock, caller })
          : emptyState(h("p", null, emptyText)),
      ),
    pageLinks,
  );
}
