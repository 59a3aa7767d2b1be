//! Ends attempts as their nodes report. An attempt keeps each share until that node has let go, and ends with the last.

use super::{array_failures, attempts, forwarding, reruns, steps, tasks, verdicts};
use crate::{
    cluster::{order::OrderKind, state::Cluster},
    model::{
        Attempt, AttemptId, Cause, Change, End, Ending, Exit, Outcome, State, Step, TaskId, Usage,
        Verdict,
    },
};

/// Nothing of the attempt is left on the node.
pub fn record_outcome(cluster: &mut Cluster, node: &str, outcome: &Outcome) {
    let id = outcome.attempt;
    cluster.order(node, OrderKind::Acknowledge(id));
    if cluster
        .nodes
        .get(node)
        .is_some_and(|state| state.unbooked.contains_key(&id))
    {
        cluster
            .nodes
            .edit_live(node, |state| _ = state.unbooked.remove(&id));
        cluster.passes.request();
    }
    release(cluster, node, outcome);
}

/// The attempt has ended by itself, and some of its processes have yet to go.
pub fn record_ending(cluster: &mut Cluster, node: &str, outcome: &Outcome) {
    if is_booked(cluster, node, outcome.attempt) && !is_forwarded(cluster, outcome.attempt) {
        note_ending(cluster, node, outcome);
        attempts::begin_completing(cluster, outcome.attempt.task);
    }
}

/// The node will never report on the attempt, because it has rebooted or been declared down.
pub fn give_up(cluster: &mut Cluster, node: &str, id: AttemptId, cause: Cause) {
    if !is_booked(cluster, node, id) {
        return;
    }
    if is_forwarded(cluster, id) {
        return forwarding::lose(cluster, id.task, cause, true);
    }
    steps::release_all(cluster, node, id);
    if cluster
        .attempt(id.task)
        .is_some_and(|attempt| attempt.verdict.is_none() && attempt.stop.is_none())
    {
        let verdict = verdicts::node_failure(cluster, id.task, cause);
        cluster.edit_attempt(id.task, |attempt| attempt.verdict = Some(verdict));
    }
    release(cluster, node, &Outcome::unmeasured(id, Ending::Stopped));
}

/// For a task that is being cancelled. A cluster that has left the configuration may never confirm that.
pub fn end_if_cluster_is_gone(cluster: &mut Cluster, id: TaskId) {
    if let Some((attempt, remote)) = cluster.known_task(id).forwarded()
        && !cluster.settings().clusters.contains_key(&remote.cluster)
    {
        let node = attempt.first_node().to_string();
        let outcome = Outcome::unmeasured(attempt.id, Ending::Stopped);
        free_share(cluster, &node, &outcome);
    }
}

fn is_forwarded(cluster: &Cluster, id: AttemptId) -> bool {
    cluster.attempt(id.task).and_then(Attempt::remote).is_some()
}

fn is_booked(cluster: &Cluster, node: &str, id: AttemptId) -> bool {
    cluster
        .nodes
        .get(node)
        .is_some_and(|state| state.shares.contains_key(&id))
}

/// The first ending that is reported decides, unless it is the one that the head asked for.
fn note_ending(cluster: &mut Cluster, node: &str, outcome: &Outcome) {
    let id = outcome.attempt.task;
    let Some(attempt) = cluster.attempt(id).cloned() else {
        return;
    };
    let has_succeeded = outcome.ending == Ending::Exited && outcome.exit == Some(Exit::Code(0));
    let decides = match &attempt.verdict {
        None => attempt.stop.is_none() || outcome.ending.is_jobs_own(),
        // Work that was finished is not repeated for another node's failure.
        Some(verdict) => verdict.state == State::NodeFail && has_succeeded,
    };
    let verdict = decides.then(|| verdicts::judge(cluster, &attempt, node, outcome));
    cluster.edit_attempt(id, |attempt| {
        if verdict.is_some() {
            attempt.verdict = verdict;
        }
        if outcome.exit.is_some() && attempt.first_node() == node {
            attempt.exit = outcome.exit;
        }
    });
}

/// Frees the node's share of the attempt.
pub fn release(cluster: &mut Cluster, node: &str, outcome: &Outcome) {
    if !is_booked(cluster, node, outcome.attempt) {
        return;
    }
    let now = cluster.now();
    cluster.nodes.edit_live(node, |state| {
        state.launch_failures.note(&outcome.ending, now)
    });
    if !is_forwarded(cluster, outcome.attempt) {
        free_share(cluster, node, outcome);
    } else if let Some(outcome) = forwarding::judge(cluster, node, outcome) {
        free_share(cluster, node, &outcome);
    }
}

fn free_share(cluster: &mut Cluster, node: &str, outcome: &Outcome) {
    let id = outcome.attempt.task;
    let now = cluster.now();
    steps::release_all(cluster, node, outcome.attempt);
    note_ending(cluster, node, outcome);
    let Some(mut attempt) = cluster.attempt(id).cloned() else {
        return;
    };
    let Some(verdict) = verdicts::final_verdict(&attempt, &cluster.known_task(id).request) else {
        return;
    };

    for share in attempt
        .allocation
        .iter_mut()
        .filter(|share| share.node == node)
    {
        share.released = true;
    }
    let usage = final_usage(cluster, node, outcome);
    attempt
        .usage
        .add_node(node, attempt.allocation.len(), &usage);
    if !outcome.series.points.is_empty() {
        let series = outcome.series.clone();
        cluster.record(Change::Series {
            attempt: attempt.id,
            node: node.to_string(),
            series,
            at: now,
        });
    }
    if attempt.first_node() == node {
        attempt.ended_at = Some(attempt.started_at.after_elapsed(outcome.elapsed_ms, now));
        if let Some(step) = attempts::batch_step(cluster.known_task(id), &attempt) {
            let state = if verdict.state == State::Requeued {
                State::Cancelled
            } else {
                verdict.state
            };
            cluster.steps.put(Step {
                state,
                usage,
                ..step
            });
        }
        for end in &outcome.log_ends {
            cluster.record(Change::LogEnd(attempt.id, end.clone(), now));
        }
    }

    if attempt.allocation.iter().all(|share| share.released) {
        finish(cluster, attempt, verdict);
    } else {
        cluster.edit_task(id, |task| task.attempt = Some(attempt.into()));
        attempts::begin_completing(cluster, id);
    }
}

/// What the node's share used in all. If the node was lost, its last observation must do.
fn final_usage(cluster: &Cluster, node: &str, outcome: &Outcome) -> Usage {
    let observed = cluster
        .nodes
        .get(node)
        .and_then(|state| state.progress(outcome.attempt));
    let reported = match observed {
        Some(progress) if outcome.usage == Usage::default() => &progress.usage,
        _ => &outcome.usage,
    };
    let mut usage = Usage::default();
    usage.merge(node, reported);
    usage
}

/// Every node has let go. The attempt is charged, and its task ends or goes back into the queue.
fn finish(cluster: &mut Cluster, mut attempt: Attempt, verdict: Verdict) {
    let id = attempt.id.task;
    let at = *attempt.ended_at.get_or_insert(cluster.now());
    attempt.state = verdict.state;
    let is_rerun = reruns::is_due(cluster, &attempt, &verdict);
    attempt.verdict = Some(Verdict {
        requeue: verdict.requeue || is_rerun,
        ..verdict.clone()
    });
    attempt.signals.clear();
    cluster.charge_usage(id, at, verdict.state);
    for charge in cluster.charges_of(&attempt) {
        cluster.record(Change::Charge(charge));
    }
    cluster.edit_task(id, |task| task.attempt = Some(attempt.clone().into()));
    if is_rerun {
        reruns::run_again(cluster, &attempt, verdict.cause);
    } else if !verdict.requeue {
        tasks::end(
            cluster,
            id,
            verdict.state,
            End {
                at,
                cause: verdict.cause,
                by: verdict.by,
            },
        );
        array_failures::note_end(cluster, id);
    } else if let Some(stop) = attempt.stop {
        tasks::return_to_queue(cluster, id, stop.by.as_deref(), stop.cause);
    } else {
        tasks::return_to_queue(cluster, id, verdict.by.as_deref(), verdict.cause);
    }
}
