//! What a worker reports: how its part of an attempt ended, and all that it knows when it connects.

use super::{AttemptId, Exit, NodeAllocation, Series, Usage};
use serde::{Deserialize, Serialize};

/// A node's last word on its share of an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub attempt: AttemptId,
    pub ending: Ending,
    /// Of the batch script, where it ran.
    pub exit: Option<Exit>,
    /// By the node's own clock.
    pub elapsed_ms: Option<u64>,
    pub usage: Usage,
    #[serde(default)]
    pub series: super::Series,
    #[serde(default)]
    pub log_ends: Vec<super::LogEnd>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The script ended by itself.
    Exited,
    /// The head asked for it.
    Stopped,
    TimedOut,
    OutOfMemory {
        limit_mib: u64,
        peak_mib: Option<u64>,
    },
    /// It stayed over the slice of a card that it had declared.
    OutOfGpuMemory {
        limit_mib: u64,
        used_mib: u64,
    },
    /// It put far more on the scratch disk than it had asked for, or took space that was kept for others.
    OutOfScratch {
        limit_mib: u64,
        used_mib: u64,
    },
    /// A card that it held was lost, or had a fatal error.
    GpuFailed(String),
    /// The script never started, because what it was given had been taken meanwhile.
    Declined(String),
    /// The script never started, because this node does not run its user's jobs.
    NoAccount(String),
    /// The script never started, because this node lacks the folder with this path.
    NoFolder(String),
    /// It would fail on any node: a bad folder, a missing interpreter.
    BadJob(String),
    /// The script never started, and no other job would have.
    BadNode(String),
    /// The node failed while the script may have been running.
    Lost(String),
    /// The last word of a forwarder that has seen its job's end.
    Remote(Box<super::RemoteStatus>),
}

impl Ending {
    /// Whether the job brought it about, and neither the head nor a fault of the node did.
    pub fn is_jobs_own(&self) -> bool {
        use Ending::{BadJob, Exited, OutOfGpuMemory, OutOfMemory, OutOfScratch, TimedOut};
        matches!(
            self,
            Exited
                | TimedOut
                | OutOfMemory { .. }
                | OutOfGpuMemory { .. }
                | OutOfScratch { .. }
                | BadJob(_)
        )
    }
}

impl Outcome {
    /// For an attempt of which nothing was measured.
    pub fn unmeasured(attempt: AttemptId, ending: Ending) -> Outcome {
        Outcome {
            attempt,
            ending,
            exit: None,
            elapsed_ms: None,
            usage: Usage::default(),
            series: Series::default(),
            log_ends: Vec::new(),
        }
    }
}

/// What a worker knows when it connects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeReport {
    pub inventory: super::Inventory,
    pub observation: super::Observation,
    pub incarnation: String,
    pub live: Vec<(AttemptId, NodeAllocation)>,
    /// Not yet acknowledged.
    pub ended: Vec<Outcome>,
    #[serde(default)]
    pub capabilities: super::Capabilities,
}

/// The last bytes of a file that a batch script's output went to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogEnd {
    /// As the job's options name it.
    pub path: String,
    pub offset: u64,
    #[serde(with = "super::as_base64")]
    pub bytes: Vec<u8>,
}
