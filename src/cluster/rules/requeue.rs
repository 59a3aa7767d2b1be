//! Requeues that a person or the job itself asks for. A requeue cannot undo a cancellation, and quick ones back off.

use super::{attempts, tasks};
use crate::{
    cluster::{rejection::Rejection, state::Cluster},
    model::{
        Actor, Archive, AttemptId, Backoff, Cause, Job, Selector, State, Stop, StopKind, Task,
        TaskId,
    },
};

/// A requeue this soon after the start may be part of a loop.
const QUICK_SECONDS: u64 = 30;

/// Checks that all that the job needs in order to run again is still there.
pub fn check_repeatable(
    job: &Job,
    selector: &Selector,
    archive: &dyn Archive,
) -> Result<(), Rejection> {
    if job.request.interactive {
        return Err(Rejection::RequeueOfInteractive(job.id));
    }
    for digest in job.environment.iter().chain([&job.script]) {
        if !archive.has_blob(digest)? {
            return Err(Rejection::ScriptExpired(selector.clone()));
        }
    }
    if let Some(snapshot) = &job.request.snapshot
        && !archive.has_snapshot(&snapshot.id, &job.user)?
    {
        return Err(Rejection::SnapshotExpired(selector.clone()));
    }
    Ok(())
}

/// `from` is the attempt in which the command runs, if it runs in a job.
pub fn check(cluster: &Cluster, task: &Task, from: Option<AttemptId>) -> Result<(), Rejection> {
    let running = task.running_attempt();
    let is_being_cancelled = match running {
        Some(attempt) => attempt
            .stop
            .as_ref()
            .is_some_and(|stop| stop.kind == StopKind::Cancel),
        None => task.state == State::Cancelled && has_leftovers(cluster, task.id),
    };
    let is_given_up =
        |from: AttemptId| from.task == task.id && running.is_none_or(|attempt| attempt.id != from);
    if is_being_cancelled {
        Err(Rejection::BeingCancelled(task.label()))
    } else if from.is_some_and(is_given_up) {
        Err(Rejection::AttemptGivenUp(task.label()))
    } else if task.request.no_requeue && running.is_some() {
        Err(Rejection::RequeueForbidden(task.label()))
    } else {
        Ok(())
    }
}

/// Whether a node is still ending an attempt of the task that the head has given up.
fn has_leftovers(cluster: &Cluster, id: TaskId) -> bool {
    let connected = cluster.nodes().filter(|state| state.is_connected());
    connected
        .flat_map(|state| state.unbooked.keys())
        .any(|attempt| attempt.task == id)
}

pub fn requeue(cluster: &mut Cluster, actor: &Actor, id: TaskId, from: Option<AttemptId>) {
    let task = cluster.known_task(id);
    let running = task.running_attempt();
    let backoff = match running {
        Some(attempt) if attempt.stop.is_some() => task.backoff,
        Some(attempt) if cluster.now().seconds_since(attempt.started_at) < QUICK_SECONDS => {
            let earlier = task.backoff.unwrap_or_default();
            Some(Backoff {
                quick_requeues: earlier.quick_requeues + 1,
                ..earlier
            })
        }
        _ => None,
    };
    let running = running.map(|attempt| attempt.id);
    cluster.edit_task(id, |task| {
        task.node_failures = 0;
        task.avoided.retain(|avoided| avoided.until.is_none());
        task.backoff = backoff;
        if running.is_none() || running != from {
            task.reruns = Default::default();
        }
    });
    if running.is_some() {
        let kind = if running == from {
            StopKind::OwnRequeue
        } else {
            StopKind::Requeue
        };
        let cause = Cause::Requeued {
            by: actor.user.clone(),
        };
        attempts::stop(
            cluster,
            id,
            Stop {
                kind,
                cause,
                by: Some(actor.user.clone()),
            },
        );
    } else {
        tasks::return_to_queue(cluster, id, Some(&actor.user), Cause::RequeuedAfterEnd);
    }
}
