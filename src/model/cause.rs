//! Why an attempt, a step or a task ended, or is being stopped. `explain/causes.rs` words it.
//!
//! Causes are stored as JSON, so variants and fields can be added, and none can be renamed.

use super::{Exit, Selector, WithdrawalReason};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    /// The script ended by itself.
    Exited {
        exit: Exit,
    },
    TimeLimit {
        seconds: u64,
    },
    /// The limit was raised, and the node heard of that too late.
    LateExtension {
        node: String,
    },
    OutOfMemory {
        node: String,
        limit_mib: u64,
        peak_mib: Option<u64>,
    },
    OutOfGpuMemory {
        node: String,
        limit_mib: u64,
        used_mib: u64,
    },
    OutOfScratch {
        node: String,
        limit_mib: u64,
        used_mib: u64,
    },
    /// It would fail on any node. Here and below, `error` is in the node's own words.
    CouldNotStart {
        node: String,
        error: String,
    },
    /// With `is_final`, no other node is left to try.
    MissingFolder {
        node: String,
        path: String,
        is_final: bool,
    },
    /// The node did not take it, and another might.
    LaunchFailed {
        node: String,
        error: String,
    },
    GpuFailed {
        node: String,
        error: String,
    },
    NodeFailed {
        node: String,
        error: String,
    },
    NodeRebooted {
        node: String,
    },
    NodeDown {
        node: String,
        reason: WithdrawalReason,
    },
    /// The node reports a stop that the head did not ask for.
    StoppedUnasked {
        node: String,
    },
    /// It ran when the backup was taken, and was gone when the head was restored.
    EndedBeforeRestore,
    DeadlineMissed,
    DependencyFailed {
        dependency: String,
    },
    Cancelled {
        by: String,
    },
    Requeued {
        by: String,
    },
    /// A person requeued it after it had ended.
    RequeuedAfterEnd,
    Preempted {
        for_task: TaskName,
    },
    IdleGpus {
        idle: IdleGpus,
        waiting: TaskName,
    },
    ClientGone {
        seconds: u64,
    },
    /// The step that an interactive job ends with reached a time limit of its own.
    StepTimeLimit,
    /// A node stopped or lost the step that an interactive job ends with.
    StepFailed {
        error: String,
    },
    /// The other cluster ended it, or never took it. `id` is its id there.
    Remote {
        cluster: String,
        id: Option<String>,
        end: super::RemoteEnd,
    },
    /// Its forwarder ended before the job did.
    ForwarderEnded {
        node: String,
    },
    /// As it was stored by a release that kept only the sentence.
    #[serde(untagged)]
    Text(String),
}

/// A task as people know it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskName {
    pub user: String,
    pub label: Selector,
}

/// GPUs that a job holds and has not used for a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdleGpus {
    /// Each as its node and its index.
    pub gpus: Vec<(String, u32)>,
    pub seconds: u64,
}

impl Cause {
    /// The node that did not take the attempt, if that is what ended it.
    pub fn refusing_node(&self) -> Option<&str> {
        match self {
            Cause::MissingFolder { node, .. } | Cause::LaunchFailed { node, .. } => Some(node),
            _ => None,
        }
    }
}
