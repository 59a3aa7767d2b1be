// The tile for one GPU: its condition, who uses it, and its readings.

/** @import { Actor, Children, Gpu, VNode } from "../../types.js" */
import { gauge, jobLink, muted, sentence } from "../../components/elements.js";
import { formatDuration, formatMib } from "../../format.js";
import { h } from "../../vendor/preact.js";

const MAX_OCCUPANTS_SHOWN = 3;

/** A condition is the GPU's state, or `idle` if all its jobs leave it idle. */
const CONDITION_LABELS = {
  free: "Free",
  reserved: "Reserved",
  claimed: "Claimed",
  stranded: "Stranded",
  held: "In use",
  idle: "Idle",
  shared: "Shared",
  outside: "Outside use",
  drained: "Drained",
  faulty: "Sick",
  unsupported: "Unsupported",
  offline: "Offline",
};

/** @type {(gpu: Gpu, caller: Actor | null, button: Children) => VNode<any>} */
export function gpuTile(gpu, caller, button) {
  const idleFor = Math.min(...gpu.jobs.map((job) => job.idle_for ?? 0));
  const isIdle = ["held", "shared"].includes(gpu.state) && idleFor > 0;
  const condition = isIdle ? "idle" : gpu.state;
  const label =
    CONDITION_LABELS[condition] + (isIdle ? ` ${formatDuration(idleFor)}` : "");
  const occupants = occupantLines(gpu, caller);
  const hidden = occupants.length - MAX_OCCUPANTS_SHOWN;
  const problem = problemText(gpu);
  return h(
    "li",
    {
      key: gpu.index,
      class: "tile",
      "data-condition": condition,
      title: gpu.reason ?? undefined,
    },
    h(
      "div",
      { class: "title" },
      h("span", { class: "condition" }, label),
      muted(`GPU ${gpu.index}`),
    ),
    ...occupants.slice(0, MAX_OCCUPANTS_SHOWN),
    hidden > 0 && muted(`and ${hidden} more`),
    problem && sentence(problem),
    button,
    occupants.length > 0 && !gpu.fault ? readings(gpu) : model(gpu),
  );
}

/**
 * A line for each job on the GPU, and for each process from outside labq.
 *
 * @type {(gpu: Gpu, caller: Actor | null) => VNode<any>[]}
 */
function occupantLines(gpu, caller) {
  const lines = gpu.jobs.map(({ user, label, name }) =>
    occupantLine(user, caller ? jobLink(label, name) : name, label),
  );
  for (const { user, command, container, job, harmless } of gpu.outsiders) {
    if (harmless) continue;
    const what = muted(
      gpu.jobs.length > 0 && "outside labq: ",
      command,
      container && ` in the container ${container}`,
      job && ` of job ${job}`,
    );
    lines.push(occupantLine(user ?? "Someone", what));
  }
  return lines;
}

/** @type {(user: string, what: Children, jobLabel?: string) => VNode<any>} */
function occupantLine(user, what, jobLabel) {
  return h(
    "p",
    { class: "occupant" },
    h("span", null, h("b", null, user), " ", what),
    jobLabel && muted(`#${jobLabel}`),
  );
}

/**
 * Why the GPU is out of service, or idle and not free. The API calls a drain a `withdrawal`.
 *
 * @type {(gpu: Gpu) => string | null}
 */
function problemText({ fault, withdrawal, state, reason }) {
  if (["reserved", "claimed", "stranded"].includes(state)) return reason;
  if (fault) return `it ${fault.text}`;
  if (!withdrawal) return null;
  return state === "drained"
    ? withdrawal.reason
    : `draining: ${withdrawal.reason}`;
}

/** @type {(gpu: Gpu) => VNode<any>} */
function model({ type, memory_mib }) {
  return h(
    "p",
    { class: "model muted" },
    type,
    memory_mib && ` · ${formatMib(memory_mib)}`,
  );
}

/** @type {(gpu: Gpu) => VNode<any>} */
function readings({
  type,
  utilization,
  used_memory_mib: used,
  memory_mib: total,
  jobs,
}) {
  const booked = jobs.reduce(
    (sum, job) => sum + (job.declared_memory_mib ?? 0),
    0,
  );
  return h(
    "div",
    { class: "readings" },
    utilization === null
      ? muted(type)
      : gauge(type, `${utilization}% busy`, utilization / 100),
    booked > 0 &&
      total !== null &&
      gauge(
        "Booked",
        `${formatMib(booked)} of ${formatMib(total)}`,
        booked / total,
      ),
    used !== null &&
      total !== null &&
      gauge(
        "Memory",
        `${formatMib(used)} of ${formatMib(total)}`,
        used / total,
      ),
  );
}
