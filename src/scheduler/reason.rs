//! Why an unfinished task waits, or what is amiss while it runs, as data.
//!
//! `reason_finder.rs` beside this file finds the reason, and `explain/reasons.rs` gives it its code and its sentence.

use super::{feasibility::Infeasible, forwarding::NotForwarded, lacks::Lack, limits::Exceeded};
use crate::model::{
    Capability, FailureStreak, GpuObstacle, GpuOveruse, Hold, JobId, NodeObstacle, RemoteJob,
    Reservation, Selector, SharedResources, TaskName, Term, Time,
};

#[derive(Clone, Debug)]
pub enum TaskReason {
    Pending {
        label: Selector,
        reason: PendingReason,
        /// The first task of its group, if that is another and is short of resources. `reason` is then that task's.
        behind: Option<Selector>,
        avoided: Vec<crate::model::AvoidedNode>,
        /// Where its array has been failing, and it does not go.
        streaks: Vec<FailureStreak>,
        /// The cluster of its `--overflow`, and why it is not there.
        overflow: Option<(String, NotForwarded)>,
    },
    /// It does not wait in the lab, and has not gone to this cluster yet.
    NotForwarded(String, NotForwarded),
    Forwarded {
        remote: Box<RemoteJob>,
        node: String,
        is_stopping: bool,
    },
    Running(Trouble),
}

#[derive(Clone, Debug)]
pub enum PendingReason {
    // These keep a task out of the queue.
    Held(Hold),
    BackingOff {
        quick_requeues: u32,
        until: Time,
    },
    /// It has failed, and this is the pause before a retry.
    Retry {
        number: u32,
        most: u32,
        until: Time,
    },
    BeginTime(Time),
    /// Its dependency is met, with a delay that ends then.
    DependencyDelay(Time),
    DependencyFailed(Term),
    /// `namesake` is the job that a `singleton` term waits for.
    Dependency {
        unmet: Vec<Term>,
        any: bool,
        namesake: Option<JobId>,
    },

    // These are for a task in the queue, and hold for its whole group.
    NoUsablePartition,
    Infeasible(Infeasible),
    OverLimit(Exceeded),
    NoNodeHasJoined {
        partitions: Vec<String>,
    },
    /// It would not fit even if all of labq's jobs ended.
    Obstructed {
        obstacles: Vec<Obstacle>,
        nodes_are_in_service: bool,
    },
    Reserved(Vec<Reservation>),
    Preempting,
    /// It would fit in what is free, but an earlier task has claimed that.
    Claimed {
        by: TaskName,
        is_strict: bool,
    },
    Resources {
        wanted: SharedResources,
        /// On the nodes that come closest. Empty if no one thing is short.
        lacks: Vec<Lack>,
        behind: Option<TaskName>,
        obstacles: Vec<Obstacle>,
    },
}

/// Something other than labq's own jobs that keeps a request from a node.
#[derive(Clone, Debug)]
pub enum Obstacle {
    Node {
        node: String,
        obstacle: NodeObstacle,
    },
    OldWorker {
        node: String,
        lacks: Capability,
    },
    Gpu {
        node: String,
        index: u32,
        obstacle: GpuObstacle,
    },
    OutsideMemory {
        node: String,
        mib: u64,
    },
    Scratch {
        node: String,
        free_mib: u64,
    },
    UnbookedJobs {
        node: String,
        count: usize,
    },
}

/// What is amiss with a running task.
#[derive(Clone, Debug)]
pub enum Trouble {
    NodeUnreachable {
        node: String,
    },
    OverGpuMemory(GpuOveruse),
    SlowLoginProfile {
        user: String,
        node: String,
    },
    OutsideUse {
        node: String,
        index: u32,
        obstacle: GpuObstacle,
    },
}

impl PendingReason {
    /// Whether the task is next for its nodes, and lacks only the resources.
    pub fn is_short_of_resources(&self) -> bool {
        matches!(
            self,
            PendingReason::Obstructed {
                nodes_are_in_service: true,
                ..
            } | PendingReason::Preempting
                | PendingReason::Resources { behind: None, .. }
        )
    }
}
