//! Everything that can happen to the cluster from outside, and what it answers.
//!
//! A new command also belongs in the simulation's generator, `tests/policy/faults/events.rs`.

use super::rejection::Rejection;
use crate::{
    model::{
        Actor, Area, AttemptId, Blob, DiskUsage, Exit, IdempotencyKey, Inventory, JobId,
        NodeReport, Observation, Outcome, PurgeNotice, Request, Reservation, RuleKind, Selector,
        Settings, SignalTarget, State, StepId, StepOutcome, StepRequest, TaskId, TemporaryRule,
    },
    options::RequestEdit,
    scheduler::ExtensionObstacle,
};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone)]
pub enum Command {
    Submit {
        actor: Actor,
        submission: Box<Submission>,
    },
    /// Acts on all the selected tasks that it can apply to, or on none. Empty `states` means any.
    Control {
        actor: Actor,
        selector: Selector,
        states: Vec<State>,
        action: Action,
    },
    /// `summary` is for the event log.
    Update {
        actor: Actor,
        selector: Selector,
        edit: Box<RequestEdit>,
        summary: String,
    },

    StartStep {
        actor: Actor,
        step: NewStep,
    },
    SignalStep {
        actor: Actor,
        task: TaskId,
        number: u32,
        signal: i32,
    },
    CancelStep {
        actor: Actor,
        task: TaskId,
        number: u32,
    },
    /// Ends an interactive job as if a script had ended so.
    Finish {
        actor: Actor,
        task: TaskId,
        exit: Exit,
    },
    /// Says which clients the head has had in the last `elapsed_ms`, and ends what has had none for too long.
    CheckClients {
        seen: Vec<Client>,
        elapsed_ms: u64,
    },

    /// What a node's worker says, or its connection shows.
    Node {
        name: String,
        event: NodeEvent,
    },
    /// For the whole node, or for the GPU with this index.
    SetService {
        node: String,
        gpu: Option<u32>,
        service: Service,
        by: String,
        reason: String,
    },
    RemoveNode(String),

    Reserve(Reservation),
    Unreserve(String),
    SetTemporaryRule(TemporaryRule),
    EndTemporaryRule {
        user: String,
        kind: RuleKind,
    },
    /// Running jobs keep what they have.
    Reconfigure(Box<Settings>),

    RecordAreaUsage {
        area: Area,
        users: BTreeMap<String, DiskUsage>,
        unreadable_folders: u64,
        stalled_folders: Vec<String>,
    },
    SetPurgeNotice {
        path: String,
        user: String,
        notice: Option<PurgeNotice>,
    },
}

#[derive(Clone, Default)]
pub struct Submission {
    pub request: Request,
    pub script: Blob,
    pub environment: Option<Blob>,
    /// The values of the request's sweep.
    pub sweep: Option<crate::model::Sweep>,
    pub key: Option<IdempotencyKey>,
    /// Nodes that have said that they lack its folder or its user's account.
    pub unfit_nodes: Vec<String>,
    /// It has `--time`, if only to ask for no limit.
    pub names_time_limit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Cancel,
    /// An admin's hold on another's job is one that only an admin may release, unless it is `for_owner`.
    Hold {
        for_owner: bool,
    },
    Release,
    /// `from` is the attempt in which the command runs, if it runs in a job.
    Requeue {
        hold: bool,
        from: Option<AttemptId>,
    },
    Signal {
        signal: i32,
        target: SignalTarget,
    },
}

#[derive(Clone)]
pub struct NewStep {
    pub attempt: AttemptId,
    pub request: Arc<StepRequest>,
    /// Makes it safe to repeat the command.
    pub key: Option<String>,
    /// The node whose worker relays its client.
    pub relay: Option<String>,
}

/// An interactive job, or a step, that is of use only while a client is attached to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientTarget {
    pub task: TaskId,
    pub step: Option<u32>,
}

#[derive(Clone)]
pub struct Client {
    pub target: ClientTarget,
    /// The node whose worker relays it.
    pub relay: Option<String>,
}

/// One that is repeated or stale changes nothing.
#[derive(Clone)]
pub enum NodeEvent {
    /// With the outcomes of steps that the head has not acknowledged.
    Connected(Box<NodeReport>, Vec<StepOutcome>),
    Disconnected,
    /// The attempt has ended by itself, and some of its processes have yet to go.
    Ending(Outcome),
    /// Nothing of the attempt is left on the node.
    Ended(Outcome),
    StepEnded(StepOutcome),
    Inventory(Inventory),
    Observation(Observation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// It gets no new work, and its jobs finish.
    Drain,
    /// Its jobs are given up too.
    Down,
    Resume,
}

/// What a command has done. Each command fills in only what applies to it.
#[derive(Debug, Default)]
pub struct Applied {
    /// The one that was submitted.
    pub job: Option<JobId>,
    /// The one that was started.
    pub step: Option<StepId>,
    /// How many were controlled or updated.
    pub tasks: u64,
    /// For each running task that an update has passed over, why.
    pub passed_over: Vec<Rejection>,
    /// What would have kept a running task from being extended, had an admin not done it.
    pub overruled: Option<ExtensionObstacle>,
    /// What the tasks now ask for, if an update has changed their resources.
    pub new_request: Option<Arc<Request>>,
    /// The one that was ended.
    pub reservation: Option<Reservation>,
    /// The one that was ended.
    pub rule: Option<TemporaryRule>,
}
