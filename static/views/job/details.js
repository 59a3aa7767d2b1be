// The list of a job's properties. One that is empty is left out.

/** @import { Job, VNode } from "../../types.js" */
/** @import { Clock } from "../../use-api.js" */
import { section } from "../../components/elements.js";
import { formatResources, hasManyTasks } from "../../components/job-summary.js";
import { describeRemote, formatDuration } from "../../format.js";
import { Fragment, h } from "../../vendor/preact.js";

/** @type {(job: Job, clock: Clock) => string} */
function formatElapsed(job, clock) {
  if (job.state === "PENDING" || job.elapsed === null) return "";
  return formatDuration(job.elapsed + (job.ended_at ? 0 : clock.age));
}

/** @type {(job: Job, clock: Clock) => VNode<any>} */
export function detailsSection(job, clock) {
  const { comment, chdir, account, dependency } = job.request;
  const places = job.allocation.map(({ node, gpus }) =>
    gpus ? `${node}, GPU ${gpus.join(", ")}` : node,
  );
  const properties = {
    Resources: formatResources(job),
    Where: job.remote
      ? describeRemote(job.remote)
      : places.join("; ") || job.nodes,
    "Nodes there": job.remote?.nodes,
    Elapsed: formatElapsed(job, clock),
    "Time limit": job.time_limit ? formatDuration(job.time_limit) : "none",
    Partition: job.remote ? null : job.partition,
    Account: account,
    "Depends on": dependency,
    Attempts: job.starts > 1 && !hasManyTasks(job) && job.starts,
    Arguments: job.request.args?.join(" "),
    Folder: chdir,
    Container: job.request.container?.image,
    Output: !job.request.interactive && job.stdout.replace(`${chdir}/`, ""),
    Comment: comment,
  };
  const rows = Object.entries(properties)
    .filter(([, value]) => value)
    .map(([name, value]) =>
      h(Fragment, { key: name }, h("dt", null, name), h("dd", null, value)),
    );
  return section("facts", "Details", h("dl", { class: "panel padded" }, rows));
}
