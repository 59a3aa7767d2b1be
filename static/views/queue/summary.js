// The top of the queue view: what is free, and when the user's next job starts.

/** @import { Gpu, JobRow, LabNode, VNode } from "../../types.js" */
/** @import { Clock } from "../../use-api.js" */
import { jobLink } from "../../components/elements.js";
import { describeStart } from "../../components/job-summary.js";
import { formatCount, pluralize } from "../../format.js";
import { h } from "../../vendor/preact.js";

/** @typedef {{headline: string, where: string}} FreeResources */

/**
 * Counts GPUs, or CPUs in a lab that has no GPUs.
 *
 * @type {(nodes: LabNode[], gpus: Gpu[]) => FreeResources}
 */
export function describeFree(nodes, gpus) {
  if (nodes.length === 0) return { headline: "No boxes yet", where: "" };
  return gpus.length > 0 ? describeFreeGpus(gpus) : describeFreeCpus(nodes);
}

/** @type {(nodes: LabNode[]) => FreeResources} */
function describeFreeCpus(nodes) {
  let total = 0;
  let free = 0;
  for (const node of nodes) {
    total += node.cpus;
    // A node with a reason is out of service.
    if (!node.reason) free += Math.max(0, node.cpus - node.booked_cpus);
  }
  return {
    headline: `${formatCount(free)} of ${pluralize(total, "CPU")} free`,
    where: "",
  };
}

/** @type {(gpus: Gpu[]) => FreeResources} */
function describeFreeGpus(gpus) {
  const free = gpus.filter((gpu) => gpu.state === "free");
  const places = [];
  for (const type of new Set(free.map((gpu) => gpu.type))) {
    const ofType = free.filter((gpu) => gpu.type === type);
    const nodes = new Set(ofType.map((gpu) => gpu.node));
    places.push(`${ofType.length} × ${type} on ${[...nodes].join(", ")}`);
  }
  return {
    headline: `${free.length} of ${pluralize(gpus.length, "GPU")} free`,
    where: places.join(" · "),
  };
}

/** @type {(job: JobRow, clock: Clock) => VNode<any>} */
export function ownNextJob(job, clock) {
  const { label, name, reason } = job;
  const start = describeStart(job, clock.now);
  const lead = start
    ? `Your next job starts ${start.wait}`
    : "Your next job is waiting";
  const detail = start
    ? `, ${start.time}`
    : reason && `: ${reason.text.replaceAll("`", "")}`;
  return h(
    "div",
    { id: "own-next" },
    h("p", { class: "lead" }, lead),
    h("p", { class: "muted" }, jobLink(label, `${name} (${label})`), detail),
  );
}
