//! Judges how an attempt ended: its state, its cause, and whether its task runs again.
//!
//! The script's own end decides. A stop that the head asked for counts only if the script had not ended before it came.

use super::avoidance;
use crate::{
    cluster::state::Cluster,
    model::{
        Attempt, Cause, Ending, Exit, Outcome, Request, State, Stop, StopKind, TaskId, Verdict,
        limits,
    },
};

pub fn verdict(state: State, cause: Cause) -> Verdict {
    Verdict {
        state,
        cause,
        by: None,
        requeue: false,
    }
}

/// What one node's report means for the whole attempt. A failure of the node is also counted against the task.
pub fn judge(
    cluster: &mut Cluster,
    attempt: &Attempt,
    node_name: &str,
    outcome: &Outcome,
) -> Verdict {
    let id = attempt.id.task;
    let node = node_name.to_string();
    match outcome.ending.clone() {
        Ending::Exited if let Some(exit) = outcome.exit => {
            let state = if exit == Exit::Code(0) {
                State::Completed
            } else {
                State::Failed
            };
            verdict(state, Cause::Exited { exit })
        }
        Ending::TimedOut => match attempt.time_limit {
            Some(seconds) if outcome.elapsed_ms.is_none_or(|ms| ms >= seconds * 1000) => {
                verdict(State::Timeout, Cause::TimeLimit { seconds })
            }
            _ => verdict(State::Timeout, Cause::LateExtension { node }),
        },
        Ending::OutOfMemory {
            limit_mib,
            peak_mib,
        } => verdict(
            State::OutOfMemory,
            Cause::OutOfMemory {
                node,
                limit_mib,
                peak_mib,
            },
        ),
        Ending::OutOfGpuMemory {
            limit_mib,
            used_mib,
        } => verdict(
            State::OutOfMemory,
            Cause::OutOfGpuMemory {
                node,
                limit_mib,
                used_mib,
            },
        ),
        Ending::OutOfScratch {
            limit_mib,
            used_mib,
        } => verdict(
            State::Failed,
            Cause::OutOfScratch {
                node,
                limit_mib,
                used_mib,
            },
        ),
        Ending::BadJob(error) => verdict(State::Failed, Cause::CouldNotStart { node, error }),
        Ending::NoFolder(path) => {
            let requeue = avoidance::may_try_again(cluster, id, node_name, &outcome.ending);
            Verdict {
                requeue,
                ..verdict(
                    State::Failed,
                    Cause::MissingFolder {
                        node,
                        path,
                        is_final: !requeue,
                    },
                )
            }
        }
        Ending::BadNode(error) | Ending::NoAccount(error) | Ending::Declined(error) => {
            let nothing_ran = attempt.first_node() == node;
            let requeue = avoidance::may_try_again(cluster, id, node_name, &outcome.ending)
                && (nothing_ran || !cluster.known_task(id).request.no_requeue);
            Verdict {
                requeue,
                ..verdict(State::NodeFail, Cause::LaunchFailed { node, error })
            }
        }
        Ending::GpuFailed(error) => node_failure(cluster, id, Cause::GpuFailed { node, error }),
        Ending::Lost(error) => node_failure(cluster, id, Cause::NodeFailed { node, error }),
        Ending::Stopped | Ending::Exited | Ending::Remote(_) => {
            node_failure(cluster, id, Cause::StoppedUnasked { node })
        }
    }
}

/// The task runs again, unless it forbids that or has met too many such failures. `avoidance.rs` counts
/// failed launches against the same limit.
pub fn node_failure(cluster: &mut Cluster, id: TaskId, cause: Cause) -> Verdict {
    cluster.edit_task(id, |task| task.node_failures += 1);
    let task = cluster.known_task(id);
    let requeue = !task.request.no_requeue && task.node_failures <= limits::AUTOMATIC_REQUEUES;
    Verdict {
        requeue,
        ..verdict(State::NodeFail, cause)
    }
}

/// What the attempt's own ending and the head's stop come to together. `None` while it has neither.
pub fn final_verdict(attempt: &Attempt, request: &Request) -> Option<Verdict> {
    let Some(Stop { kind, cause, by }) = attempt.stop.clone() else {
        return attempt.verdict.clone();
    };
    if let Some(own) = &attempt.verdict
        && !own.requeue
        && kind != StopKind::OwnRequeue
    {
        return Some(Verdict {
            requeue: kind == StopKind::Requeue,
            ..own.clone()
        });
    }
    let requeue = match kind {
        StopKind::Cancel => false,
        StopKind::Preempt => !request.no_requeue,
        StopKind::Requeue | StopKind::OwnRequeue => true,
    };
    let state = if requeue {
        State::Requeued
    } else {
        State::Cancelled
    };
    Some(Verdict {
        state,
        cause,
        by,
        requeue,
    })
}
