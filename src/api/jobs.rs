//! The requests that submit, list and change jobs, and their replies.

use super::{ExpectedStart, JobView};
use crate::model::{JobId, NodeAllocation, SignalTarget, Window, is_default};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// The attempt inside which a command runs, as `TASK.NUMBER`.
pub const FROM_ATTEMPT: &str = "labq-attempt";
/// Where in the file a log's bytes begin, and how long the file was.
pub const LOG_OFFSET: &str = "labq-log-offset";
pub const LOG_SIZE: &str = "labq-log-size";
pub const RESULTS_BYTES: &str = "labq-results-bytes";

/// A submission. Every other field is a job option by its long name, such as `cpus_per_task`, `mem` or `array`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct NewJob {
    #[serde(skip_serializing_if = "is_default")]
    pub script: Option<String>,
    /// For a script that is not UTF-8.
    #[serde(skip_serializing_if = "is_default")]
    pub script_base64: Option<String>,
    /// The script's arguments.
    pub args: Vec<String>,
    /// A sweep's table: its text, as in a CSV file, or a list of objects.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<Object>)]
    pub each: Option<serde_json::Value>,
    /// Without it, the job starts from its user's login environment.
    pub env: Option<BTreeMap<String, String>>,
    /// Options as on a command line, such as `--mem=4G`.
    pub options: Vec<String>,
    /// Do not read the script's `#SBATCH` and `#LABQ` lines, because `options` has them.
    pub ignore_directives: bool,
    /// The script's path and where it was submitted, for listings and `SLURM_SUBMIT_*`.
    pub command: Option<String>,
    pub submit_dir: Option<String>,
    pub submit_host: Option<String>,
    /// An allocation without a script, for steps. It is cancelled once nobody has attended it for the grace period.
    #[serde(skip_serializing_if = "is_default")]
    pub interactive: bool,
    /// With `interactive`: it stays until it is cancelled or reaches its time limit.
    #[serde(skip_serializing_if = "is_default")]
    pub unattended: bool,
    /// With `interactive`: `command` runs with `args` on a terminal of this size, and the job stays until it exits.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: Option<Window>,
    /// In place of a script, start JupyterLab. `args` are passed to it.
    #[serde(skip_serializing_if = "is_default")]
    pub notebook: bool,
    /// Set none of the variables that count and number tasks, such as `SLURM_NTASKS`.
    #[serde(skip_serializing_if = "is_default")]
    pub single_process: bool,
    #[serde(flatten)]
    #[schema(value_type = BTreeMap<String, Object>)]
    pub fields: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Submitted {
    #[serde(flatten)]
    pub job: JobView,
    /// What was accepted but will have no effect.
    pub notices: Vec<String>,
}

/// The answer to a submission with `test_only`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Rehearsal)]
pub struct TestSubmission {
    pub partition: String,
    /// Empty while no node has joined.
    pub allocation: Vec<NodeAllocation>,
    /// It would start now.
    pub at_once: bool,
    #[serde(flatten)]
    pub start: ExpectedStart,
    pub notices: Vec<String>,
}

/// Lists are separated by commas, and a row must match every parameter that is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Such as `12,13_4,14_[1-5]`.
    pub id: Option<String>,
    pub user: Option<String>,
    pub name: Option<String>,
    /// Words, each of which is a job's id, or part of its name or its owner's.
    pub search: Option<String>,
    /// As `state`, for any one task of a job.
    pub task_state: Option<String>,
    /// Slurm's words, or `unfinished`, `finished` or `unsuccessful`.
    pub state: Option<String>,
    pub partition: Option<String>,
    /// A node list, such as `n[1-2]`.
    pub node: Option<String>,
    pub account: Option<String>,
    /// Unfinished, or ended at this time or later: RFC 3339, or such as `now-2h`.
    pub since: Option<String>,
    /// Submitted at this time or earlier.
    pub until: Option<String>,
    /// Include each task's attempts and their steps.
    pub attempts: Option<bool>,
    /// Rows in a page: 100 by default, at most 10,000.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page {
    pub jobs: Vec<JobView>,
    /// Pass it as `after` to get the next page. Null on the last.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LookupQuery {
    /// The name of one of the caller's jobs, or `last`.
    pub job: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NamedJob {
    pub id: JobId,
    pub name: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ShowQuery {
    /// Wait up to this many seconds (at most 300) for the job to end before answering.
    pub wait: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ActionQuery {
    /// Only the tasks in these states, as in listings.
    pub state: Option<String>,
    /// For requeue: hold the tasks as well.
    pub hold: Option<bool>,
    /// For an admin's hold: the owner may release it.
    pub for_owner: Option<bool>,
    /// For signal: a name or a number.
    pub signal: Option<String>,
    /// For signal: `all` (the default), `batch` or `steps`.
    #[param(inline)]
    pub target: Option<SignalTarget>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Affected {
    /// How many tasks were acted on.
    pub tasks: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// In bytes; from the end if negative.
    pub offset: Option<i64>,
    /// The most bytes to send.
    pub limit: Option<u64>,
    /// Wait for the job to start, and keep sending until its attempt ends.
    pub follow: Option<bool>,
    /// Read the `--error` file.
    pub stderr: Option<bool>,
    /// For a browser's download, in place of the `labq-page` header.
    pub page_key: Option<String>,
}
