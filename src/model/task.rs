//! Tasks: the unit that waits in the queue, runs and ends.

use super::{
    Attempt, Cause, Condition, Dependency, IndexSet, Job, JobId, Request, Selector, State, TaskId,
    Term, TermStatus, Time,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use utoipa::ToSchema;

/// A job's one element, or indices of an array that have shared a fate so far.
///
/// An array begins as a single task holding every index. An index that starts, or a range that is changed alone, is
/// split off under a new id, so the last to leave keeps the array's.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub id: TaskId,
    pub job: JobId,
    pub indices: Option<IndexSet>,
    /// An update of its job passes over a task that has ended, or that runs and cannot take it.
    pub request: Arc<Request>,
    /// Otherwise it takes its job's request when it is requeued.
    pub updated_alone: bool,
    pub state: State,
    pub hold: Option<Hold>,
    pub dependency: Option<Dependency>,
    /// When it last entered the queue.
    pub queued_at: Time,
    /// How often it has started.
    pub attempts: u32,
    pub node_failures: u32,
    pub avoided: Vec<AvoidedNode>,
    pub backoff: Option<Backoff>,
    pub reruns: Reruns,
    /// The attempt that is running, or that ended the task.
    pub attempt: Option<Box<Attempt>>,
    pub end: Option<Box<End>>,
}

impl Task {
    /// The task that a new job begins with. Its dependency has yet to be looked up.
    pub fn first_of(job: &Job) -> Task {
        Task {
            id: job.id,
            job: job.id,
            indices: job.request.array.clone(),
            request: job.request.clone(),
            updated_alone: false,
            state: State::Pending,
            hold: job.request.hold.then(|| Hold {
                by: job.user.clone(),
                by_admin: false,
            }),
            dependency: None,
            queued_at: job.submitted_at,
            attempts: 0,
            node_failures: 0,
            avoided: Vec::new(),
            backoff: None,
            reruns: Reruns::default(),
            attempt: None,
            end: None,
        }
    }

    /// From when a pending task may start. `None` while it waits for a person or for another job.
    pub fn eligible_at(&self) -> Option<Time> {
        if self.hold.is_some() {
            return None;
        }
        let begin = self
            .request
            .begin
            .max(self.backoff.map(|backoff| backoff.until))
            .unwrap_or_default();
        match self.dependency.as_ref().map(Dependency::status) {
            None => Some(begin),
            Some(TermStatus::Met(time)) => Some(begin.max(time)),
            Some(TermStatus::Open | TermStatus::Failed) => None,
        }
    }

    /// The moment from which it can no longer end by its deadline.
    pub fn latest_start(&self) -> Option<Time> {
        Some(
            self.request
                .deadline?
                .minus_seconds(self.request.resources.time_limit.unwrap_or(0)),
        )
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.dependency
            .iter()
            .flat_map(|dependency| &dependency.terms)
    }

    pub fn is_singleton(&self) -> bool {
        self.terms()
            .any(|term| term.condition == Condition::Singleton)
    }

    /// When the owner of a kept shell or a notebook is told that its time limit is near.
    pub fn time_warning_at(&self) -> Option<Time> {
        const LEAD_SECONDS: u64 = 30 * 60;
        let is_concerned = self.state == State::Running && self.request.is_kept_or_notebook();
        let attempt = self.attempt.as_ref().filter(|_| is_concerned)?;
        let limit = attempt.time_limit?;
        Some(
            attempt
                .started_at
                .plus_seconds(limit - LEAD_SECONDS.min(limit / 2)),
        )
    }

    /// Its attempt, until that has ended. A pending task has one only while it waits on another cluster.
    pub fn running_attempt(&self) -> Option<&Attempt> {
        self.attempt.as_deref().filter(|_| !self.state.is_final())
    }

    /// Its attempt and the remote job, while it is on another cluster.
    pub fn forwarded(&self) -> Option<(&Attempt, &super::RemoteJob)> {
        let attempt = self.running_attempt()?;
        Some((attempt, attempt.remote()?))
    }

    /// How many tasks this record stands for.
    pub fn count(&self) -> u64 {
        self.indices.as_ref().map_or(1, IndexSet::len)
    }

    pub fn index(&self) -> Option<u32> {
        self.indices.as_ref().and_then(IndexSet::only)
    }

    /// Whether it has one of `indices`. Without any, every task is meant.
    pub fn is_among(&self, indices: Option<&IndexSet>) -> bool {
        indices.is_none_or(|wanted| {
            self.indices
                .as_ref()
                .is_some_and(|own| !own.intersection(wanted).is_empty())
        })
    }

    pub fn avoided_at(&self, now: Time) -> impl Iterator<Item = &AvoidedNode> {
        let avoided = self.avoided.iter();
        avoided.filter(move |avoided| avoided.until.is_none_or(|until| until > now))
    }

    /// The request that one of its attempts ran with.
    pub fn request_of<'a>(&'a self, attempt: &'a Attempt) -> &'a Arc<Request> {
        attempt.request.as_ref().unwrap_or(&self.request)
    }

    pub fn label(&self) -> Selector {
        Selector {
            id: self.job,
            indices: self.indices.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub by: String,
    /// Only an admin may release it.
    pub by_admin: bool,
}

/// A node that could not launch a task, or on which a task with `--retries` has just failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AvoidedNode {
    pub node: String,
    /// When the task may try it again. Absent for a task that could not be sent elsewhere if it failed there.
    pub until: Option<Time>,
    pub failures: u32,
    /// The node was at fault. Otherwise it lacks the job's folder or account.
    pub was_faulty: bool,
    /// The task ran there, and is to be retried.
    pub is_for_retry: bool,
}

/// How much of its `--retries` and its `--requeue-on-timeout` a task has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reruns {
    pub after_failure: u32,
    pub after_timeout: u32,
}

/// A pause before a task's next start, because it is retried, or keeps being requeued right after it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backoff {
    /// How often in a row it has been requeued so. 0 for a retry.
    pub quick_requeues: u32,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct End {
    pub at: Time,
    pub cause: Cause,
    /// Who cancelled it.
    pub by: Option<String>,
}
