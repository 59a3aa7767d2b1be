// The panel for one node: its state, its booked CPUs and memory, and its GPUs.
// An admin also gets buttons to drain and resume the node or a single GPU.

/** @import { Actor, Gpu, LabNode, VNode } from "../../types.js" */
/** @import { Confirmation } from "../../components/dialog.js" */
import { callApi, withQuery } from "../../api.js";
import { useConfirmation } from "../../components/dialog.js";
import {
  errorAlert,
  gauge,
  sentence,
  stateBadge,
} from "../../components/elements.js";
import { formatMib, pluralize } from "../../format.js";
import { useAction } from "../../use-action.js";
import { h } from "../../vendor/preact.js";
import { gpuTile } from "./gpu-tile.js";

/** @type {(node: LabNode, action: string, query: Record<string, string>) => Promise<unknown>} */
function postToNode(node, action, query) {
  const path = `nodes/${encodeURIComponent(node.name)}/${action}`;
  return callApi(withQuery(path, query), { method: "POST" });
}

/**
 * The tiles already show these. A note has no code, so this depends on how the
 * head words it.
 *
 * @type {(note: string) => boolean}
 */
const isAboutSingleGpus = (note) => /^(each of )?GPU \d/.test(note);

/** @param {{node: LabNode, gpus: Gpu[], caller: Actor | null}} props */
export function NodePanel({ node, gpus, caller }) {
  const { dialog, confirm } = useConfirmation();
  const { run, error } = useAction();

  /** @type {(query: Record<string, string>) => VNode<any>} */
  function resumeButton(query) {
    const onClick = () => run(() => postToNode(node, "resume", query));
    return h("button", { class: "small", onClick }, "Resume");
  }

  const drainButton = h(
    "button",
    { class: "small", onClick: () => confirm(drainConfirmation(node, gpus)) },
    "Drain",
  );
  const bookedMemory =
    node.booked_memory_mib && formatMib(node.booked_memory_mib);
  const about = h(
    "div",
    { class: "about" },
    h(
      "div",
      { class: "title" },
      h("h3", null, node.name),
      stateBadge(node.state),
      caller?.admin && (node.withdrawal ? resumeButton({}) : drainButton),
    ),
    node.cpus > 0 &&
      gauge(
        "CPUs",
        `${node.booked_cpus} of ${node.cpus}`,
        node.booked_cpus / node.cpus,
      ),
    node.cpus > 0 &&
      gauge(
        "Memory",
        `${bookedMemory} of ${formatMib(node.memory_mib)}`,
        node.booked_memory_mib / node.memory_mib,
      ),
  );

  const tiles = gpus.map((gpu) => {
    const mayResume = caller?.admin && (gpu.withdrawal ?? gpu.fault);
    return gpuTile(
      gpu,
      caller,
      mayResume && resumeButton({ gpu: `${gpu.index}` }),
    );
  });
  const notes = node.notes.filter((note) => !isAboutSingleGpus(note));
  const contents = h(
    "div",
    { class: "contents" },
    gpus.length > 0
      ? h("ul", { class: "tiles" }, tiles)
      : h("p", { class: "muted" }, describeWithoutGpus(node)),
    ...[node.reason, ...notes].map((note) => note && sentence(note, "note")),
    errorAlert(error),
  );
  return h(
    "li",
    { class: "box", "data-node": node.name },
    about,
    contents,
    dialog,
  );
}

/** @type {(node: LabNode) => string} */
function describeWithoutGpus({ cpus, jobs }) {
  if (cpus === 0) return "A login box: it runs no jobs.";
  if (jobs.length === 0) return "No GPUs.";
  const users = [...new Set(jobs.map((job) => job.user))].join(", ");
  return `No GPUs. ${pluralize(jobs.length, "job")} for ${users}.`;
}

/** @type {(node: LabNode, gpus: Gpu[]) => Confirmation} */
function drainConfirmation(node, gpus) {
  const gpuOptions = gpus
    .filter((gpu) => !gpu.withdrawal)
    .map((gpu) => h("option", { value: gpu.index }, `Only GPU ${gpu.index}`));
  const target = h(
    "select",
    { name: "gpu" },
    h("option", { value: "" }, "The whole box"),
    ...gpuOptions,
  );
  return {
    title: `Drain ${node.name}`,
    body: [
      h(
        "p",
        null,
        "What runs goes on, and nothing new starts until it is resumed.",
      ),
      h(
        "label",
        null,
        "Reason, for everyone to see",
        h("input", { name: "reason", autocomplete: "off" }),
      ),
      gpuOptions.length > 0 && h("label", null, "What", target),
    ],
    confirmText: "Drain",
    onConfirm: (form) =>
      postToNode(node, "drain", {
        reason: `${form.get("reason")}`,
        gpu: `${form.get("gpu") ?? ""}`,
      }),
  };
}
