//! Why a command was turned down, as data. `explain/rejections.rs` gives each its code and its sentence.
//!
//! A command that is rejected has changed nothing.

use crate::{
    model::{IndexSet, JobId, Refusal, Reservation, RuleKind, Selector, State, TaskId, Term},
    scheduler::{ExtensionObstacle, Infeasible, QuotaRule, StepMisfit},
};

#[derive(Clone, Debug)]
pub enum Rejection {
    /// The store failed, or an option's value could not be read.
    Refused(Refusal),
    NoSuchJob(Selector),
    NotOwner {
        job: Selector,
        owner: String,
    },
    /// The command's moment may pass before the node is back.
    NodeUnreachable {
        job: Selector,
        node: String,
        command: UrgentCommand,
    },

    // Submissions and updates.
    KeyReused(JobId),
    TooManyJobs {
        user: String,
        most: usize,
    },
    NoSuchSnapshot {
        user: String,
        digest: String,
    },
    NegativeNice,
    NoSuchCluster {
        name: String,
        own: String,
        known: Vec<String>,
    },
    NotForOtherClusters {
        what: &'static str,
        cluster: String,
    },
    /// The task has been forwarded to this cluster, where the command cannot reach it.
    OnOtherCluster(Selector, String),
    NoSuchPartition {
        name: String,
        known: Vec<String>,
    },
    PartitionClosed {
        partition: String,
        user: String,
    },
    TimeTooLong {
        partition: String,
        asked: u64,
        most: u64,
    },
    DeadlineTooSoon,
    AccountClosed {
        account: String,
        user: String,
    },
    OverQuota(QuotaRule),
    Infeasible(Box<Infeasible>),
    DependsOnUnknownJob(Term),
    CircularDependency(Term),
    /// The array of an `aftercorr` term has only these indices.
    MissingIndices(Term, IndexSet),

    // Updates.
    Unchangeable(Unchangeable),
    NothingToUpdate(Selector),
    FixedWhileRunning(Selector),
    TimeFixedWhileEnding(Selector),
    ExtensionTooLong {
        job: Selector,
        partition: String,
        most: u64,
    },
    ExtensionInTheWay(Selector, Box<ExtensionObstacle>),

    // Cancel, hold, release, requeue and signal.
    NoTaskInStates(Selector, Vec<State>),
    AlreadyWaiting(Selector),
    NotRunningYet(Selector),
    AlreadyEnded(Selector),
    HeldByAdmin {
        job: Selector,
        by: String,
    },
    BeingCancelled(Selector),
    AttemptGivenUp(Selector),
    RequeueForbidden(Selector),
    RequeueOfInteractive(JobId),
    ScriptExpired(Selector),
    SnapshotExpired(Selector),

    // Steps and interactive jobs.
    EndedOrEnding(TaskId),
    RequeuedSince(TaskId),
    StepCannotEndBatchJob,
    FinishOfBatchJob(TaskId),
    StepMisfit(StepMisfit),
    /// The same step can start once others have ended.
    StepMustWait(TaskId),
    NoSuchRank {
        rank: u32,
        ranks: u32,
    },
    StepNotRunning(TaskId, u32),

    // Nodes and reservations.
    NoSuchNode(String),
    NoSuchGpu {
        node: String,
        index: u32,
    },
    GpuCannotBeDown,
    ClearNeedsWorker(String),
    NodeStillBusy {
        node: String,
        jobs: usize,
    },
    ReservationWithoutNodes,
    ReservationEndsTooSoon,
    ReservationNameTaken(String),
    ReservationOverlaps(Box<Reservation>),
    NoSuchReservation(String),
    /// It has a number of cards, and also names cards or lacks users.
    ReservationOfCountIsMixed,
    TooFewGpusToReserve {
        left: usize,
    },

    // Temporary rules.
    RuleEndsTooSoon,
    FiguresDoNotSuit(RuleKind),
    NoSuchRule(String, RuleKind),
}

#[derive(Clone, Copy, Debug)]
pub enum UrgentCommand {
    Signal,
    Extension,
}

/// What no update can change in a job of its kind.
#[derive(Clone, Copy, Debug)]
pub enum Unchangeable {
    IndicesOrHold,
    ThrottleWithoutArray,
    FolderOfSnapshot,
    RequeueOfInteractive,
    FilesOfInteractive,
}

impl Rejection {
    pub(super) fn on_other_cluster(task: &crate::model::Task) -> Rejection {
        let cluster = task.forwarded().map(|(_, remote)| remote.cluster.clone());
        Rejection::OnOtherCluster(task.label(), cluster.unwrap_or_default())
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Rejection {
        Rejection::Refused(refusal)
    }
}
