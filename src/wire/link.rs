//! The messages between head and worker: JSON over a WebSocket, and further connections for bulk streams. Each message
//! names its attempt, so one that is repeated or stale changes nothing.

use crate::model::{
    AttemptId, Container, Control, Inventory, NodeAllocation, NodeReport, Observation, Outcome,
    StepOutcome, Warning,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};

/// Raised by a release that adds to the messages. Neighbouring numbers work together, so a release may add only what
/// the one before can pass over, kinds of message and fields with defaults, and must keep all that that one relies on.
pub const PROTOCOL: u32 = 2;
/// Each side speaks this often, and gives up on a connection that has been quiet for [`SILENCE`].
pub const HEARTBEAT: Duration = Duration::from_secs(10);
pub const SILENCE: Duration = Duration::from_secs(35);
/// Each link has such a buffer, and clears it before each read.
pub const READ_BYTES: usize = 16 << 10;
/// The `Upgrade` header of a connection that then carries plain bytes.
pub const RAW_STREAM: &str = "labq-stream";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHead {
    /// Always the first message, with the steps' outcomes that are not yet acknowledged.
    Hello(Box<NodeReport>, Vec<StepOutcome>),
    StepEnded(StepOutcome),
    /// The job has ended by itself, and some of its processes have yet to go.
    Ending(Outcome),
    Ended(Outcome),
    Inventory(Inventory),
    Observation(Observation),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToWorker {
    /// The answer to `Hello`, once that is committed.
    Welcome,
    Launch(Box<Launch>),
    Control(AttemptId, Control),
    Acknowledge(AttemptId),
    /// An admin says that this card is well again, or gone for good.
    ClearGpu(u32),
    /// The paths of the shared areas that this node should have.
    Areas(Vec<String>),
    /// Its JSON is that of the request alone.
    #[serde(skip)]
    OpenStream(StreamRequest),
}

/// With serde's `untagged` for `OpenStream`, each launch would be copied once more while it is read.
impl ToWorker {
    pub fn to_json(&self) -> serde_json::Result<String> {
        match self {
            ToWorker::OpenStream(request) => serde_json::to_string(request),
            order => serde_json::to_string(order),
        }
    }

    pub fn from_json(text: &str) -> serde_json::Result<ToWorker> {
        serde_json::from_slice(text.as_bytes()).or_else(|error| {
            let request = serde_json::from_slice(text.as_bytes());
            request.map(ToWorker::OpenStream).map_err(|_| error)
        })
    }
}

/// Asks a worker for a byte stream. It opens a further connection to the head, and names that by `stream`.
///
/// Every bulk transfer between a client and a node goes this way, so that none can delay a control message.
#[derive(Debug, Serialize, Deserialize)]
pub enum StreamRequest {
    /// The stream has a line of JSON with the answer, and then any bytes that belong to it.
    #[serde(rename = "errand")]
    Storage {
        stream: String,
        #[serde(rename = "errand")]
        request: super::storage::StorageRequest,
    },
    /// The stream has a [`LogHeader`] as a line of JSON, and then the file's bytes.
    #[serde(rename = "read_log")]
    Log { stream: String, request: LogRequest },
    /// The stream is joined to the step's supervisor, and carries the frames of `step_stream`.
    #[serde(rename = "open_step")]
    Step {
        stream: String,
        attempt: AttemptId,
        number: u32,
        /// The node has reported the step's end, so its supervisor cannot be still to come.
        has_ended: bool,
    },
    /// The stream has a line of JSON that says whether the job has such a server, and is then joined to that.
    #[serde(rename = "open_server")]
    Server {
        stream: String,
        attempt: AttemptId,
        /// Absent for the job's notebook.
        port: Option<u16>,
    },
}

impl StreamRequest {
    pub fn stream_id(&self) -> &str {
        match self {
            StreamRequest::Storage { stream, .. }
            | StreamRequest::Log { stream, .. }
            | StreamRequest::Step { stream, .. }
            | StreamRequest::Server { stream, .. } => stream,
        }
    }
}

/// One node's part in an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub attempt: AttemptId,
    pub user: String,
    pub share: NodeAllocation,
    /// Only for the first node of a job that has a script.
    pub batch: Option<Batch>,
    /// Set on top of the environment.
    pub variables: BTreeMap<String, String>,
    /// Set unless the environment has them.
    pub defaults: BTreeMap<String, String>,
    /// In seconds.
    pub time_limit: Option<u64>,
    pub kill_grace: u64,
    pub warning: Option<Warning>,
    pub snapshot: Option<SnapshotSource>,
    /// The shared area in which the user has their `$SCRATCH`.
    pub scratch_area: Option<String>,
    /// The environment's `TMPDIR` stands.
    pub own_tmpdir: bool,
    /// For the script, and for each step that names no other.
    #[serde(default)]
    pub container: Option<JobContainer>,
    /// The script is to run on another cluster, which `share` names.
    #[serde(default)]
    pub forwarding: Option<Box<Forwarding>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forwarding {
    pub name: String,
    /// For sbatch. Those of the user's own settings go between the two.
    pub cluster_args: Vec<String>,
    pub job_args: Vec<String>,
    pub setup: Vec<String>,
    /// All that the job gets of the lab's.
    pub variables: BTreeMap<String, String>,
    /// It was told to stop before this attempt began.
    pub is_cancelled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobContainer {
    pub options: Container,
    /// The job's folder, from which relative paths start.
    pub chdir: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SnapshotSource {
    pub id: String,
    /// The folder that the copy stands for.
    pub origin: Option<String>,
    /// The task has an earlier attempt or a dependency, so the worker asks the head for a `CarryPlan`.
    #[serde(default)]
    pub may_carry: bool,
    /// What the worker has to say about that in the job's log.
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    #[serde(with = "crate::model::as_base64")]
    pub script: Vec<u8>,
    pub interpreter: Vec<String>,
    pub args: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// `environment` goes on top of the user's login environment.
    pub login_environment: bool,
    /// Relative to the user's home, and the files relative to this.
    pub chdir: Option<String>,
    pub stdin: String,
    pub stdout: String,
    pub stderr: String,
    pub append: bool,
    /// Absent if it is as `append`.
    #[serde(default)]
    pub append_errors: Option<bool>,
    /// A line for the files that it appends to, between an earlier attempt's output and its own.
    #[serde(default)]
    pub divider: Option<String>,
    pub umask: Option<u32>,
}

impl Batch {
    pub fn use_fallback_logs(&mut self) {
        for path in [&mut self.stdout, &mut self.stderr] {
            *path = crate::model::fallback_log_name(path).to_string();
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogRequest {
    pub user: String,
    pub chdir: Option<String>,
    /// The task whose copy of a snapshot stands for `chdir`.
    pub copy_of: Option<crate::model::TaskId>,
    pub path: String,
    /// From the end, if negative.
    pub offset: i64,
    pub limit: Option<u64>,
    /// Keep sending until the head writes a byte to the stream.
    pub follow: bool,
}

/// The first line of a log's stream. The file's bytes follow it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogHeader {
    Found { offset: u64, size: u64 },
    Missing(String),
    Refused(String),
}

/// Exchanges a join token, sent as the bearer, for a credential. The worker picks the secret, so that it can ask again.
#[derive(Debug, Serialize, Deserialize)]
pub struct JoinRequest {
    pub name: String,
    pub secret: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Joined {
    pub cluster_name: String,
}
