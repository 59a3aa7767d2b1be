//! A job's event log. `explain/events.rs` words it.
//!
//! Events are stored as JSON, so variants and fields can be added, and none can be renamed.

use super::{Cause, GpuOveruse, IdleGpus, JobId, Place, Selector, State, TaskId, TaskName, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub at: Time,
    pub job: JobId,
    pub task: TaskId,
    /// The job or tasks concerned, such as `12_3`.
    pub label: String,
    /// Who asked for it.
    pub by: Option<String>,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Submitted,
    /// With its node list.
    Started(String),
    /// `node` is to submit it to another cluster, or to follow it there.
    Forwarded {
        to: String,
        node: String,
    },
    /// With the cluster and its id there.
    QueuedRemotely(String),
    ForwarderLost(Cause),
    Held,
    Released,
    /// With the options as they were given.
    Updated(String),
    Signalled(i32),
    OverGpuMemory(GpuOveruse),
    IdleGpus(IdleGpus),
    /// It will be ended for the waiting task, unless it uses its GPUs in time.
    IdleWarning {
        idle: IdleGpus,
        waiting: TaskName,
        grace_seconds: u64,
    },
    /// A kept shell or a notebook is near its time limit. All times are in seconds.
    TimeWarning {
        job: Selector,
        limit: u64,
        left: u64,
        /// A longer limit to suggest. Absent if the partition or a deadline allows none.
        longer: Option<u64>,
    },
    /// So many tasks of the array failed quickly there, one after another, and later ones succeeded elsewhere.
    FailsAt {
        place: Place,
        tasks: u64,
    },
    Stopping(Cause),
    Requeued(Cause),
    Ended(State, Cause),
    /// As it was stored by a release that kept only the sentence.
    Text {
        name: String,
        detail: String,
    },
}

impl EventKind {
    /// What the API calls it.
    pub fn name(&self) -> &str {
        match self {
            EventKind::Submitted => "submitted",
            EventKind::Started(_) => "started",
            EventKind::Forwarded { .. } => "forwarded",
            EventKind::QueuedRemotely(_) => "queued",
            EventKind::ForwarderLost(_) => "unwatched",
            EventKind::Held => "held",
            EventKind::Released => "released",
            EventKind::Updated(_) => "updated",
            EventKind::Signalled(_) => "signalled",
            EventKind::OverGpuMemory(_) => "warned",
            EventKind::IdleGpus(_) => "idle_gpu",
            EventKind::IdleWarning { .. } => "idle_warning",
            EventKind::TimeWarning { .. } => "time_warning",
            EventKind::FailsAt { .. } => "avoiding",
            EventKind::Stopping(_) => "stopping",
            EventKind::Requeued(_) => "requeued",
            EventKind::Ended(..) => "ended",
            EventKind::Text { name, .. } => name,
        }
    }
}
