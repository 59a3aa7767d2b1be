//! What passes between the cluster and the store: changes to write, lookups, and the state to start from.

use super::{Attempt, IndexSet, Job, JobEvent, JobId, Refusal, State, Task, TaskId, Time};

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
    fn tasks(
        &self,
        job: JobId,
        indices: Option<&IndexSet>,
        states: &[State],
    ) -> Result<Vec<Task>, Refusal>;
}

/// All that a cluster starts from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredState {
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
