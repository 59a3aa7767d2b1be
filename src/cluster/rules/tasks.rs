//! Finding the tasks that a command names, and the changes of state that need no node: ending a pending task, and
//! putting a task back into the queue.

use super::array_failures;
use crate::{
    cluster::{rejection::Rejection, state::Cluster},
    model::{
        Actor, Archive, Cause, Change, End, EventKind, IndexSet, Job, Request, Selector, State,
        Task, TaskId,
    },
};
use std::sync::Arc;

const QUICK_REQUEUES_WITHOUT_PAUSE: u32 = 2;
const LONGEST_PAUSE_SECONDS: u64 = 600;

/// The job that a selector names, and the indices if it names only some.
pub fn locate(
    cluster: &Cluster,
    selector: &Selector,
    archive: &dyn Archive,
) -> Result<(Job, Option<IndexSet>), Rejection> {
    let find_job = |id| match cluster.job(id) {
        Some(job) => Ok(Some(job.clone())),
        None => archive.job(id),
    };
    match (find_job(selector.id)?, &selector.indices) {
        (Some(job), None) => return Ok((job, None)),
        (Some(job), Some(wanted)) => {
            let indices = job
                .request
                .array
                .as_ref()
                .map(|all| all.intersection(wanted))
                .unwrap_or_default();
            if !indices.is_empty() {
                return Ok((job, Some(indices)));
            }
        }
        // It may be the plain id of one task of an array.
        (None, None) => {
            if let Some(task) = archive.task(selector.id)?
                && let Some(job) = find_job(task.job)?
            {
                return Ok((job, task.indices));
            }
        }
        (None, Some(_)) => {}
    }
    Err(Rejection::NoSuchJob(selector.clone()))
}

/// As [`locate`], for a job that the actor may control.
pub fn locate_own(
    cluster: &Cluster,
    actor: &Actor,
    selector: &Selector,
    archive: &dyn Archive,
) -> Result<(Job, Option<IndexSet>), Rejection> {
    let (job, indices) = locate(cluster, selector, archive)?;
    if !actor.may_control(&job.user) {
        return Err(Rejection::NotOwner {
            job: selector.clone(),
            owner: job.user,
        });
    }
    Ok((job, indices))
}

/// Ends a task that holds no allocation.
pub fn end(cluster: &mut Cluster, id: TaskId, state: State, end: End) {
    cluster.log(
        id,
        end.by.as_deref(),
        EventKind::Ended(state, end.cause.clone()),
    );
    cluster.edit_task(id, |task| {
        task.state = state;
        task.end = Some(end.into());
        task.hold = None;
    });
}

pub fn cancel_pending(cluster: &mut Cluster, id: TaskId, cause: Cause, by: Option<String>) {
    end(
        cluster,
        id,
        State::Cancelled,
        End {
            at: cluster.now(),
            cause,
            by,
        },
    );
}

/// A pending task's timer has run out.
pub fn wake(cluster: &mut Cluster, id: TaskId) {
    let now = cluster.now();
    if cluster
        .task(id)
        .and_then(Task::latest_start)
        .is_some_and(|latest| latest <= now)
    {
        end(
            cluster,
            id,
            State::Deadline,
            End {
                at: now,
                cause: Cause::DeadlineMissed,
                by: None,
            },
        );
    } else {
        if let Some(task) = cluster.task(id) {
            array_failures::review(cluster, task.job);
        }
        // Indexing it again puts it where it belongs now.
        cluster.edit_task(id, |_| ());
    }
}

/// Makes a task that holds no allocation pending again. `by` is set if a person or the job asked for that.
pub fn return_to_queue(cluster: &mut Cluster, id: TaskId, by: Option<&str>, cause: Cause) {
    let now = cluster.now();
    let task = cluster.known_task(id);
    let mut request = next_request(task, cluster.view().job_of(task));
    // It may have left a checkpoint on the other cluster.
    if task
        .attempt
        .as_ref()
        .is_some_and(|attempt| attempt.remote().is_some())
        && let Some(remote) = &mut Arc::make_mut(&mut request).remote
    {
        remote.skips_lab = remote.overflow;
    }
    if let Some(mut left_behind) = task.attempt.clone() {
        left_behind.request = Some(task.request.clone());
        cluster.record(Change::Attempt(left_behind));
    }
    cluster.edit_task(id, |task| {
        task.request = request;
        task.state = State::Pending;
        task.attempt = None;
        task.end = None;
        task.queued_at = now;
        if let Some(backoff) = &mut task.backoff
            && by.is_some()
        {
            let pauses = backoff
                .quick_requeues
                .saturating_sub(QUICK_REQUEUES_WITHOUT_PAUSE);
            backoff.until = now.plus_seconds(pause_seconds(pauses));
        }
    });
    cluster.log(id, by, EventKind::Requeued(cause));
}

/// With the updates of its job that it has missed. Its dependency stays the one that was looked up for it.
fn next_request(task: &Task, job: &Job) -> Arc<Request> {
    if task.updated_alone {
        task.request.clone()
    } else if task.request.dependency == job.request.dependency {
        job.request.clone()
    } else {
        Arc::new(Request {
            dependency: task.request.dependency.clone(),
            ..Request::clone(&job.request)
        })
    }
}

/// The length of a task's pause with this number, from 1.
pub fn pause_seconds(number: u32) -> u64 {
    match number {
        0 => 0,
        doublings => 2_u64.saturating_pow(doublings).min(LONGEST_PAUSE_SECONDS),
    }
}
