//! Putting a task back into the queue: who may ask for that, what the task takes along, and how soon it may start.

use super::Cluster;
use crate::model::{
    Actor, AttemptId, Backoff, Change, Code, Refusal, Request, State, Stop, StopKind, Task, TaskId,
};
use std::sync::Arc;

/// A requeue this soon after the start may be part of a loop.
const QUICK_SECONDS: u64 = 30;
const QUICK_REQUEUES_WITHOUT_PAUSE: u32 = 2;
const LONGEST_PAUSE_SECONDS: u64 = 600;

impl Cluster {
    /// `from` is the attempt in which the command runs, if it runs in a job.
    pub(super) fn check_requeue(
        &self,
        task: &Task,
        from: Option<AttemptId>,
    ) -> Result<(), Refusal> {
        let label = task.label();
        let running = task
            .attempt
            .as_ref()
            .filter(|_| task.state.holds_allocation());
        let is_being_cancelled = match running {
            Some(attempt) => attempt
                .stop
                .as_ref()
                .is_some_and(|stop| stop.kind == StopKind::Cancel),
            None => task.state == State::Cancelled && self.has_leftovers(task.id),
        };
        let is_given_up = |from: AttemptId| {
            from.task == task.id && running.is_none_or(|attempt| attempt.id != from)
        };
        let detail = if is_being_cancelled {
            format!(
                "job {label} is being cancelled; it can be requeued once its processes have ended"
            )
        } else if from.is_some_and(is_given_up) {
            format!("this run of job {label} has been given up, and can no longer requeue it")
        } else if task.request.no_requeue && running.is_some() {
            format!(
                "job {label} was submitted with --no-requeue; cancel it, and requeue it once it has ended"
            )
        } else {
            return Ok(());
        };
        Err(Code::Conflict.because(detail))
    }

    /// Whether a node is still ending an attempt of the task that the head has given up.
    fn has_leftovers(&self, id: TaskId) -> bool {
        let connected = self
            .nodes
            .values()
            .filter(|state| state.silent_since.is_none());
        connected
            .flat_map(|state| state.unbooked.keys())
            .any(|attempt| attempt.task == id)
    }

    pub(super) fn requeue(&mut self, actor: &Actor, id: TaskId, from: Option<AttemptId>) {
        let task = &self.tasks[&id];
        let running = task
            .attempt
            .as_ref()
            .filter(|_| task.state.holds_allocation());
        let backoff = match running {
            Some(attempt) if attempt.stop.is_some() => task.backoff,
            Some(attempt) if self.now.seconds_since(attempt.started_at) < QUICK_SECONDS => {
                let earlier = task.backoff.unwrap_or_default();
                Some(Backoff {
                    quick_requeues: earlier.quick_requeues + 1,
                    ..earlier
                })
            }
            _ => None,
        };
        let kind = running.map(|attempt| {
            if Some(attempt.id) == from {
                StopKind::OwnRequeue
            } else {
                StopKind::Requeue
            }
        });
        self.edit(id, |task| {
            task.node_failures = 0;
            task.avoided.retain(|avoided| avoided.until.is_none());
            task.backoff = backoff;
        });
        let by = Some(actor.user.clone());
        match kind {
            Some(kind) => self.stop(
                id,
                Stop {
                    kind,
                    cause: format!("requeued by {}", actor.user),
                    by,
                },
            ),
            None => self.return_to_queue(id, by.as_deref(), "by hand"),
        }
    }

    /// Makes a task that holds no allocation pending again.
    pub(super) fn return_to_queue(&mut self, id: TaskId, by: Option<&str>, why: &str) {
        let now = self.now;
        let request = self.next_request(&self.tasks[&id]);
        let left_behind = self.edit(id, |task| {
            let ran_with = std::mem::replace(&mut task.request, request);
            task.state = State::Pending;
            task.end = None;
            task.queued_at = now;
            if let Some(backoff) = task.backoff.as_mut().filter(|_| by.is_some()) {
                backoff.until = now.plus_seconds(pause_seconds(backoff.quick_requeues));
            }
            let mut attempt = task.attempt.take()?;
            attempt.request = Some(ran_with);
            Some(attempt)
        });
        self.changes
            .extend(left_behind.map(|attempt| Change::Attempt(*attempt)));
        self.log(id, "requeued", by, why);
    }

    /// With the updates of its job that it has missed. Its dependency stays the one that was looked up for it.
    fn next_request(&self, task: &Task) -> Arc<Request> {
        let jobs = &self.jobs[&task.job].request;
        if task.updated_alone {
            task.request.clone()
        } else if task.request.dependency == jobs.dependency {
            jobs.clone()
        } else {
            Arc::new(Request {
                dependency: task.request.dependency.clone(),
                ..Request::clone(jobs)
            })
        }
    }
}

fn pause_seconds(quick_requeues: u32) -> u64 {
    match quick_requeues.saturating_sub(QUICK_REQUEUES_WITHOUT_PAUSE) {
        0 => 0,
        doublings => 2_u64.saturating_pow(doublings).min(LONGEST_PAUSE_SECONDS),
    }
}
