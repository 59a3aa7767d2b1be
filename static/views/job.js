// The view of one job, task or array, at /jobs/LABEL. It decides which of the
// sections in job/ to show.

/** @import { Actor, Job, Usage, VNode, Why } from "../types.js" */
/** @import { Loaded } from "../use-api.js" */
import { jobPath } from "../api.js";
import {
  emptyState,
  jobLink,
  muted,
  sentence,
  stateBadge,
} from "../components/elements.js";
import { hasManyTasks, isPartOfArray } from "../components/job-summary.js";
import { useTitle } from "../router.js";
import { useApi, useClock } from "../use-api.js";
import { Fragment, h } from "../vendor/preact.js";
import { JobControls } from "./job/controls.js";
import { detailsSection } from "./job/details.js";
import { Log } from "./job/log.js";
import {
  failuresSection,
  problemSection,
  waitingSection,
} from "./job/reasons.js";
import { Script } from "./job/script.js";
import { Tasks } from "./job/tasks.js";
import { Timeline } from "./job/timeline.js";
import { usageSection } from "./job/usage.js";

/** @param {{path: string, caller: Actor}} props */
export function JobView({ path, caller }) {
  /** @type {Loaded<Job>} */
  const loaded = useApi(path);
  const job = loaded.data;
  useTitle(job ? `${job.label} ${job.name}` : "Job");
  if (loaded.error) {
    return emptyState(
      sentence(loaded.error),
      h("a", { href: "/" }, "Back to the queue"),
    );
  }
  return job ? h(JobSections, { job, loaded, caller }) : null;
}

/** @param {{job: Job, loaded: Loaded<Job>, caller: Actor}} props */
function JobSections({ job, loaded, caller }) {
  const path = jobPath(job.label);
  const clock = useClock(loaded);
  const isArray = hasManyTasks(job);
  const isWaiting = job.state === "PENDING" || job.array?.states.PENDING;
  /** @type {Loaded<Usage>} */
  const { data: usage } = useApi(`${path}/usage`, 2000);
  /** @type {Loaded<Why>} */
  const { data: why } = useApi(isWaiting ? `${path}/why` : null, 1000);
  const isHeld = Boolean(job.hold || why?.reason?.code.startsWith("JobHeld"));
  const mayControl = caller.admin || caller.user === job.user;
  const showsLog = mayControl && !job.request.interactive;

  const mainColumn = h(
    "div",
    null,
    why && waitingSection(job, why, clock),
    !why && !isArray && problemSection(job, usage?.failures[0]),
    isArray && usage && failuresSection(usage.failures),
    isArray &&
      h(Tasks, {
        job,
        caller,
        showsParameters: mayControl && Boolean(job.request.sweep),
      }),
    !isArray && showsLog && job.starts > 0 && h(Log, { job }),
    usage && usageSection(job, usage),
    showsLog && !job.request.notebook && h(Script, { path }),
    !mayControl &&
      h(
        "p",
        { class: "muted" },
        `Its script and output are for ${job.user} and admins.`,
      ),
  );
  const sideColumn = h(
    "aside",
    null,
    detailsSection(job, clock),
    h(Timeline, { job }),
  );
  return h(
    Fragment,
    null,
    h(
      "div",
      { class: "heading", id: "job-heading" },
      jobTitle(job),
      mayControl &&
        h(JobControls, { job, isHeld, isOwn: caller.user === job.user }),
    ),
    h("div", { id: "job" }, mainColumn, sideColumn),
  );
}

/** @type {(job: Job) => VNode<any>} */
function jobTitle(job) {
  const arrayLink =
    job.array &&
    isPartOfArray(job) &&
    jobLink(`${job.array.job_id}`, `array ${job.array.job_id}`);
  const subtitle = muted(
    `Job ${job.label}`,
    arrayLink && [" of ", arrayLink],
    ` · ${job.user}`,
  );
  return h(
    "div",
    null,
    h("h1", null, job.name),
    h("p", null, stateBadge(job.state), subtitle),
  );
}
