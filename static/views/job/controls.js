// The buttons with which a job's owner, or an admin, holds, releases, requeues
// or cancels it, and the owner opens its notebook. Actions that can lose work
// ask for confirmation first.

/** @import { Children, Job } from "../../types.js" */
/** @import { Action } from "../../use-action.js" */
import { callApi, jobPath, withQuery } from "../../api.js";
import { useConfirmation } from "../../components/dialog.js";
import { errorAlert } from "../../components/elements.js";
import { countTasks, hasManyTasks } from "../../components/job-summary.js";
import { pluralize } from "../../format.js";
import { useAction } from "../../use-action.js";
import { h } from "../../vendor/preact.js";
import { openNotebook } from "./notebook.js";

const FAILED_STATES = [
  "FAILED",
  "OUT_OF_MEMORY",
  "TIMEOUT",
  "NODE_FAIL",
  "DEADLINE",
];

/** @type {(id: string, text: string, onClick: () => void) => Children} */
const button = (id, text, onClick) => h("button", { id, onClick }, text);

/** @param {{job: Job, isHeld: boolean, isOwn: boolean}} props */
export function JobControls({ job, isHeld, isOwn }) {
  const { run, error } = useAction();
  const { dialog, confirm } = useConfirmation();
  const path = jobPath(job.label);
  const isArray = hasManyTasks(job);
  const states = job.array?.states ?? { [job.state]: 1 };
  const isWaiting = states.PENDING > 0;
  const failedTasks = countTasks(states, FAILED_STATES);
  const canRequeue = !job.request.interactive && !job.request.notebook;
  const canOpen = isOwn && job.request.notebook && job.state === "RUNNING";

  /** @type {(action: string, state?: string) => Promise<unknown>} */
  const post = (action, state) =>
    callApi(withQuery(`${path}/${action}`, { state }), { method: "POST" });

  /** @type {(verb: string, warning: string, onConfirm: Action) => void} */
  function confirmAction(verb, warning, onConfirm) {
    confirm({
      title: `${verb} job ${job.label}?`,
      body: h(
        "p",
        null,
        h("b", null, job.name),
        `, of ${job.user}. ${warning}`,
      ),
      confirmText: `${verb} job`,
      onConfirm,
    });
  }

  function cancel() {
    const warning = isArray
      ? "Every task that has not ended is stopped."
      : "Work that it has not saved is lost.";
    confirmAction("Cancel", warning, () => callApi(path, { method: "DELETE" }));
  }

  function requeue() {
    const warning = isArray
      ? "Every task that has started runs again, whatever its outcome."
      : "It runs again from the top of its script.";
    confirmAction("Requeue", warning, () => post("requeue"));
  }

  const hold = () => run(() => post("hold", "pending"));
  const open = () => run(() => openNotebook(path));
  const release = () => run(() => post("release"));
  const rerunFailed = () => run(() => post("requeue", FAILED_STATES.join()));
  const buttons = h(
    "div",
    { class: "buttons" },
    canOpen &&
      h("button", { id: "open", class: "primary", onClick: open }, "Open"),
    isWaiting &&
      (isArray || !isHeld) &&
      !job.remote &&
      button("hold", isArray ? "Hold waiting" : "Hold", hold),
    isHeld && job.ended_at === null && button("release", "Release", release),
    canRequeue &&
      isArray &&
      failedTasks > 0 &&
      button(
        "rerun",
        `Rerun ${pluralize(failedTasks, "failed task")}`,
        rerunFailed,
      ),
    canRequeue &&
      job.state !== "PENDING" &&
      button("requeue", "Requeue", requeue),
    job.ended_at === null && button("cancel", "Cancel", cancel),
  );
  return h("div", { class: "controls" }, buttons, errorAlert(error), dialog);
}
