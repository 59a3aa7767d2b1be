//! Jobs, attempts and steps as the API shows them. Sizes are in MiB, and lengths of time in seconds.

use crate::model::{
    Attempt, Hold, IndexSet, JobId, NodeAllocation, Reason, Request, Selector, State, StateCounts,
    TaskId, Time, Usage, is_default,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use utoipa::ToSchema;

/// A job, a whole array, or tasks of an array that have shared a fate so far.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    /// For a task of an array, the plain id that it drew.
    pub id: TaskId,
    /// `12`, `12_3` or `12_[4-9]`.
    pub label: Selector,
    pub name: String,
    pub user: String,
    pub state: State,
    /// Why it waits, what is amiss while it runs, or why it ended as it did.
    pub reason: Option<Reason>,
    /// As a shell reports it: 128 plus the signal, if one ended the script. For an array, the worst.
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub array: Option<ArrayView>,
    /// While it waits, all that it may use, separated by commas.
    pub partition: String,
    /// A node list; empty while it waits.
    pub nodes: String,
    /// What each task holds or, while it waits, the least that it can get.
    pub cpus: u32,
    pub gpus: u32,
    pub memory_mib: Option<u64>,
    pub time_limit: Option<u64>,
    pub submitted_at: Time,
    /// When it last entered the queue.
    pub queued_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub elapsed: Option<u64>,
    /// How often it has started.
    pub starts: u32,
    /// For an array, that of any of its waiting tasks.
    pub hold: Option<Hold>,
    /// Who cancelled it.
    pub ended_by: Option<String>,
    /// What is left of its dependency.
    pub waiting_for: Vec<Awaited>,
    /// Relative to the user's home, unless absolute. A `%` pattern whose value is not known yet stays.
    pub stdout: String,
    pub stderr: String,
    pub stdin: String,
    /// For a job with a snapshot, once all of it has ended. Its files' names above are relative to its copy.
    pub results_kept_until: Option<Time>,
    pub allocation: Vec<NodeAllocation>,
    /// Set once it has been forwarded to another cluster. `nodes` is then that cluster's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<RemoteView>,
    pub usage: Usage,
    /// For how many seconds it has left a card idle, once that is past the threshold.
    pub gpu_idle_for: Option<u64>,
    /// What its owner should act on while it runs: an idle card, or a time limit that is near.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[schema(value_type = Request)]
    pub request: Arc<Request>,
    /// Oldest first. Listings leave them out unless asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<AttemptView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RemoteView {
    pub cluster: String,
    /// Its job id there, once that is known.
    pub id: Option<String>,
    /// Its nodes there, once it has started.
    pub nodes: Option<String>,
    /// The lab's node that follows it.
    pub through: String,
}

impl RemoteView {
    pub fn of(attempt: &Attempt) -> Option<RemoteView> {
        let remote = attempt.remote()?;
        Some(RemoteView {
            cluster: remote.cluster.clone(),
            id: remote.number().map(String::from),
            nodes: remote.status.run.as_ref().map(|run| run.nodes.clone()),
            through: attempt.first_node().to_string(),
        })
    }
}

/// `campus as job 4711`.
impl std::fmt::Display for RemoteView {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.cluster)?;
        self.id.iter().try_for_each(|id| write!(f, " as job {id}"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ArrayView {
    pub job_id: JobId,
    /// Those that this row stands for, how many they are, and their states.
    pub indices: IndexSet,
    pub tasks: u64,
    pub states: StateCounts,
    pub throttle: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Awaited {
    /// Such as `afterok:12`.
    pub term: String,
    /// The job waited for is a whole array.
    #[serde(default, skip_serializing_if = "is_default")]
    pub array: bool,
    /// It cannot be met, unless that job is requeued.
    pub failed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AttemptView {
    /// From 1.
    pub number: u32,
    pub partition: String,
    pub time_limit: Option<u64>,
    pub queued_at: Time,
    pub cause: Option<String>,
    pub ended_by: Option<String>,
    /// What it ran with, if the task has been updated since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Request>)]
    pub request: Option<Arc<Request>>,
    #[serde(default)]
    pub stdout: String,
    #[serde(default)]
    pub stderr: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<RemoteView>,
    #[serde(flatten)]
    pub run: RunView,
    pub steps: Vec<StepView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StepView {
    /// Null for the batch script.
    pub number: Option<u32>,
    pub name: String,
    #[serde(flatten)]
    pub run: RunView,
}

/// What attempts and steps have in common.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunView {
    pub state: State,
    pub allocation: Vec<NodeAllocation>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub elapsed: u64,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub usage: Usage,
}

impl JobView {
    /// For a command that waited for the job: its exit code, and never 0 unless it completed.
    pub fn exit_status(&self) -> u8 {
        let code = self
            .exit_code
            .and_then(|code| u8::try_from(code).ok())
            .filter(|&code| code > 0);
        if self.state == State::Completed {
            0
        } else {
            code.unwrap_or(1)
        }
    }
}

/// A line of a job's event log.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobEvent {
    pub at: Time,
    pub job: JobId,
    pub task: TaskId,
    /// The job or tasks concerned, such as `12_3`.
    pub label: String,
    /// Such as submitted, forwarded, started, held, released, updated, signalled, warned, stopping, requeued or ended.
    pub kind: String,
    /// Who asked for it.
    pub by: Option<String>,
    pub detail: String,
}
