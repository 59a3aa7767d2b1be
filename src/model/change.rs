//! What passes between the cluster and the store: changes to write, lookups, and the state to start from.

use super::{
    Attempt, AttemptId, Charge, Event, IndexSet, Job, JobId, Ledger, LogEnd, Node, Payer, Refusal,
    Reservation, RuleKind, Series, State, Step, StepId, StorageAlert, Survey, Task, TaskId,
    TemporaryRule, TermStatus, Time,
};
use std::{collections::BTreeMap, sync::Arc};

/// What the cluster hands to the store. Each record replaces the one with its key.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Job(Arc<Job>),
    /// `own_request` is set when the task's request is not its job's first.
    Task {
        task: Arc<Task>,
        own_request: bool,
    },
    /// The term at this position of the task's dependency, if nothing else about the task has changed.
    TermStatus(TaskId, usize, TermStatus),
    /// An attempt that its task has left behind.
    Attempt(Box<Attempt>),
    Step(Box<Step>),
    Event(Event),
    Charge(Charge),
    Capacity(super::CapacitySpell),
    Series {
        attempt: AttemptId,
        node: String,
        series: Series,
        at: Time,
    },
    LogEnd(AttemptId, LogEnd, Time),
    Blob(Blob),
    Sweep(JobId, super::Sweep),
    SubmissionKey {
        user: String,
        key: IdempotencyKey,
        job: JobId,
        at: Time,
    },
    /// Of the area with this path.
    Survey(String, Survey),
    /// It has no row of its own: it becomes a notification in the same commit.
    StorageAlert(StorageAlert),
    Node(Box<Node>),
    NodeRemoved(String),
    Ledger(Payer, Ledger),
    Reservation(Reservation),
    ReservationRemoved(String),
    TemporaryRule(TemporaryRule),
    TemporaryRuleRemoved(String, RuleKind),
}

/// A script or an environment. It is stored once, however many jobs have it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blob {
    /// The content's SHA-256.
    pub digest: String,
    pub content: Vec<u8>,
}

/// Makes it safe to repeat a submission.
#[derive(Clone, Debug, PartialEq)]
pub struct IdempotencyKey {
    pub key: String,
    /// A digest of the call, which tells a repeat from another call with the same key.
    pub fingerprint: String,
}

/// What is stored, and not kept in the cluster's memory. It has every change that has been taken from the cluster.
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
    fn has_attempt(&self, id: AttemptId) -> Result<bool, Refusal>;
    fn has_blob(&self, digest: &str) -> Result<bool, Refusal>;
    /// Whether the user has uploaded this snapshot, and it has not expired.
    fn has_snapshot(&self, digest: &str, user: &str) -> Result<bool, Refusal>;
    /// The job that was submitted with this key, and the fingerprint of that submission.
    fn submission_with_key(
        &self,
        user: &str,
        key: &str,
    ) -> Result<Option<(JobId, String)>, Refusal>;
    fn step_with_key(&self, task: TaskId, key: &str) -> Result<Option<StepId>, Refusal>;
    fn last_step_number(&self, attempt: AttemptId) -> Result<Option<u32>, Refusal>;
}

/// All that a cluster starts from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredState {
    pub last_id: TaskId,
    /// When it was last restored from a backup.
    pub restored_at: Option<Time>,
    pub nodes: Vec<Node>,
    /// The unfinished ones.
    pub jobs: Vec<Job>,
    pub tasks: Vec<Task>,
    /// Those that run, other than batch scripts.
    pub steps: Vec<Step>,
    pub ledgers: Vec<(Payer, Ledger)>,
    pub reservations: Vec<Reservation>,
    pub temporary_rules: Vec<TemporaryRule>,
    /// By the area's path.
    pub surveys: BTreeMap<String, Survey>,
}
