// The section that lists a job's events, oldest first. At first it shows only
// the latest ones.

/** @import { Job, JobEvent, VNode } from "../../types.js" */
/** @import { Loaded } from "../../use-api.js" */
import { jobPath } from "../../api.js";
import { section, withCodeSpans } from "../../components/elements.js";
import { hasManyTasks } from "../../components/job-summary.js";
import { formatCount, formatTime } from "../../format.js";
import { useApi } from "../../use-api.js";
import { h, useState } from "../../vendor/preact.js";

const EVENTS_SHOWN = 12;

/** @param {{job: Job}} props */
export function Timeline({ job }) {
  /** @type {Loaded<JobEvent[]>} */
  const { data: events = [] } = useApi(`${jobPath(job.label)}/events`, 1000);
  const [showsAll, setShowsAll] = useState(false);
  const hidden = showsAll ? 0 : Math.max(0, events.length - EVENTS_SHOWN);
  const items = events.slice(hidden).map((event) => eventItem(job, event));
  const showAll = h(
    "button",
    { class: "small", onClick: () => setShowsAll(true) },
    `Show ${formatCount(hidden)} earlier`,
  );
  return section(
    "timeline",
    "Timeline",
    h(
      "div",
      { class: "panel padded" },
      hidden > 0 && showAll,
      h("ol", null, items),
    ),
  );
}

/** @type {(job: Job, event: JobEvent) => VNode<any>} */
function eventItem(job, { at, label, kind, by, detail }) {
  const namesTask = hasManyTasks(job) && kind !== "submitted";
  return h(
    "li",
    null,
    h(
      "div",
      { class: "title" },
      h(
        "p",
        null,
        h("b", null, kind),
        namesTask && ` ${label}`,
        by && ` by ${by}`,
      ),
      h("time", { datetime: at, class: "muted" }, formatTime(at, true)),
    ),
    detail && h("p", { class: "muted" }, ...withCodeSpans(detail)),
  );
}
