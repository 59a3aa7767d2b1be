use super::{Attempt, Dependency, IndexSet, JobId, Refusal, Request, Selector, State, Tally, TaskId, Time};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use utoipa::ToSchema;

/// One submission.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub user: String,
    pub request: Arc<Request>,
    /// Before any update. The store keeps a task's request only where it differs from this.
    pub first_request: Arc<Request>,
    /// SHA-256 of the script and of the environment, which are stored once per content.
    pub script: String,
    pub environment: Option<String>,
    pub submitted_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub tally: Tally,
}

impl Job {
    /// Saves memory, and changes nothing else.
    pub fn share_shape(&mut self, shapes: &mut super::RecentShapes) {
        let was_updated = self.first_request != self.request;
        shapes.share(&mut Arc::make_mut(&mut self.request).resources);
        if !was_updated {
            self.first_request = self.request.clone();
        }
    }

    /// Known once a job with a snapshot has ended.
    pub fn results_kept_until(&self) -> Option<Time> {
        Some(self.ended_at?.plus_seconds(self.request.snapshot.as_ref()?.keep_results))
    }
}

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
    /// The attempt that is running, or that ended the task.
    pub attempt: Option<Box<Attempt>>,
    pub end: Option<Box<End>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub by: String,
    /// Only an admin may release it.
    pub by_admin: bool,
}

/// A node that could not launch a task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AvoidedNode {
    pub node: String,
    /// When the task may try it again. Absent for a task that could not be sent elsewhere if it failed there.
    pub until: Option<Time>,
    pub failures: u32,
    /// The node was at fault. Otherwise it lacks the job's folder or account.
    pub was_faulty: bool,
}

/// For a task that keeps being requeued right after it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backoff {
    /// How often in a row that has happened.
    pub quick_requeues: u32,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct End {
    pub at: Time,
    /// In plain words.
    pub cause: String,
    /// Who cancelled it.
    pub by: Option<String>,
}

impl Task {
    /// How many tasks this record stands for.
    pub fn count(&self) -> u64 {
        self.indices.as_ref().map_or(1, IndexSet::len)
    }

    pub fn index(&self) -> Option<u32> {
        self.indices.as_ref().and_then(IndexSet::only)
    }

    /// Whether it has one of `indices`. Without any, every task is meant.
    pub fn is_among(&self, indices: Option<&IndexSet>) -> bool {
        indices.is_none_or(|wanted| self.indices.as_ref().is_some_and(|own| !own.intersection(wanted).is_empty()))
    }

    pub fn avoided_at(&self, now: Time) -> Vec<String> {
        let current = self.avoided.iter().filter(|avoided| avoided.until.is_none_or(|until| until > now));
        current.map(|avoided| avoided.node.clone()).collect()
    }

    /// The request that one of its attempts ran with.
    pub fn request_of<'a>(&'a self, attempt: &'a Attempt) -> &'a Arc<Request> {
        attempt.request.as_ref().unwrap_or(&self.request)
    }

    pub fn label(&self) -> Selector {
        Selector { id: self.job, indices: self.indices.clone() }
    }
}

/// A line of a job's event log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct JobEvent {
    pub at: Time,
    pub job: JobId,
    pub task: TaskId,
    /// The job or tasks concerned, such as `12_3`.
    pub label: String,
    /// submitted, started, held, released, updated, signalled, warned, stopping, requeued or ended.
    pub kind: String,
    /// Who asked for it.
    pub by: Option<String>,
    pub detail: String,
}

/// Who is acting on the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Actor {
    pub user: String,
    pub admin: bool,
}

impl Actor {
    pub fn may_control(&self, owner: &str) -> bool {
        self.admin || self.user == owner
    }
}

/// What the cluster hands to the store. Each record replaces the one with its key.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Job(Job),
    /// `own_request` is set when the task's request is not its job's first.
    Task {
        task: Box<Task>,
        own_request: bool,
    },
    /// An attempt that its task has left behind.
    Attempt(Attempt),
    Step(super::Step),
    Event(JobEvent),
    Charge(super::Charge),
    Series {
        attempt: super::AttemptId,
        node: String,
        series: super::Series,
        at: Time,
    },
    LogEnd(super::AttemptId, super::LogEnd, Time),
    /// Of the area with this path.
    Survey(String, super::Survey),
    Node(super::Node),
    NodeRemoved(String),
    Ledger(super::Payer, super::Ledger),
    Reservation(super::Reservation),
    ReservationRemoved(String),
}

/// Finished work, which the cluster does not keep in memory.
pub trait Archive {
    fn job(&self, id: JobId) -> Result<Option<Job>, Refusal>;
    fn task(&self, id: TaskId) -> Result<Option<Task>, Refusal>;
    /// The job's tasks that are in one of `states` and, if `indices` is given, have one of them.
    fn tasks(&self, job: JobId, indices: Option<&IndexSet>, states: &[State]) -> Result<Vec<Task>, Refusal>;
}

/// All that a cluster starts from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub last_id: TaskId,
    /// When it was last restored from a backup.
    pub restored_at: Option<Time>,
    pub nodes: Vec<super::Node>,
    /// The unfinished ones.
    pub jobs: Vec<Job>,
    pub tasks: Vec<Task>,
    /// Those that run, other than batch scripts.
    pub steps: Vec<super::Step>,
    pub ledgers: Vec<(super::Payer, super::Ledger)>,
    pub reservations: Vec<super::Reservation>,
    pub surveys: std::collections::BTreeMap<String, super::Survey>,
}
