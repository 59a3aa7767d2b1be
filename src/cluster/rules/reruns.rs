//! Runs a task again by itself: after a failure with `--retries`, and after its time limit with `--requeue-on-timeout`.

use super::{array_failures, avoidance, tasks};
use crate::{
    cluster::state::Cluster,
    model::{Attempt, Backoff, Cause, State, StopKind, Verdict},
};

/// After its pause, a retry waits so long for another node before it takes the same one.
const SECONDS_FOR_ANOTHER_NODE: u64 = 10;

/// Whether the task goes back into the queue, although its verdict would end it.
pub fn is_due(cluster: &Cluster, attempt: &Attempt, verdict: &Verdict) -> bool {
    let task = cluster.known_task(attempt.id.task);
    let stop = attempt.stop.as_ref().map(|stop| stop.kind);
    if verdict.requeue || stop == Some(StopKind::Cancel) {
        return false;
    }
    match verdict.cause {
        Cause::TimeLimit { .. } | Cause::LateExtension { .. } => {
            task.reruns.after_timeout < task.request.timeout_requeues
        }
        Cause::Exited { .. }
        | Cause::OutOfMemory { .. }
        | Cause::OutOfGpuMemory { .. }
        | Cause::OutOfScratch { .. } => {
            verdict.state != State::Completed && task.reruns.after_failure < task.request.retries
        }
        Cause::Remote { .. } => {
            matches!(verdict.state, State::OutOfMemory | State::NodeFail)
                && task.reruns.after_failure < task.request.retries
        }
        _ => false,
    }
}

/// For an attempt that its task still has, and of which [`is_due`] holds.
pub fn run_again(cluster: &mut Cluster, attempt: &Attempt, cause: Cause) {
    let id = attempt.id.task;
    if attempt.state == State::Timeout {
        cluster.edit_task(id, |task| task.reruns.after_timeout += 1);
        return tasks::return_to_queue(cluster, id, None, cause);
    }
    array_failures::note_end(cluster, id);
    let retry = cluster.known_task(id).reruns.after_failure + 1;
    let until = cluster.now().plus_seconds(tasks::pause_seconds(retry));
    cluster.edit_task(id, |task| {
        task.reruns.after_failure = retry;
        task.backoff = Some(Backoff {
            quick_requeues: 0,
            until,
        });
    });
    let back_at = until.plus_seconds(SECONDS_FOR_ANOTHER_NODE);
    if attempt.remote().is_none() {
        avoidance::avoid_for_retry(cluster, id, attempt.first_node(), back_at);
    }
    tasks::return_to_queue(cluster, id, None, cause);
}
