//! Other Slurm clusters, and the jobs that labq forwards to them.
//!
//! A forwarded task has an attempt that holds no resources, on the node from which it is followed. It stays `PENDING`
//! until it starts there.

use super::{Exit, Time, is_default};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

/// Begins the node's name in the charges of another cluster. No node's name does.
pub const REMOTE_MARK: char = '@';

/// A `[clusters.NAME]` table of the configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RemoteCluster {
    pub login: RemoteLogin,
    pub sbatch_args: Vec<String>,
    /// Shell lines that run there before each script.
    pub setup: Vec<String>,
    /// Its names for the lab's types. An empty one stands for any type.
    pub gpu_types: BTreeMap<String, String>,
    /// In seconds.
    pub overflow_after: u64,
    /// How many tasks of one user are there at once.
    pub max_jobs: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RemoteLogin {
    /// A host, as ssh takes it.
    pub ssh: String,
    /// For labq's files there. Relative to the user's home, unless absolute.
    pub folder: String,
}

sparse_record! {
    /// The part of a request that sends it to another cluster.
    pub struct RemoteRequest {
        pub cluster: String,
        /// It waits in the lab first, by default for the cluster's `overflow_after`.
        pub overflow: bool,
        pub overflow_after: Option<u64>,
        /// In spite of `overflow`, it goes at once: it could never run in the lab, or has been there before.
        pub skips_lab: bool,
        /// That cluster's own.
        pub partitions: Vec<String>,
        pub sbatch_args: Vec<String>,
    }
}

impl RemoteRequest {
    pub fn waits_in_lab(&self) -> bool {
        self.overflow && !self.skips_lab
    }
}

/// What a forwarder knows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteStatus {
    /// As `sbatch --parsable` printed it.
    pub id: Option<String>,
    /// Slurm's reason, while it waits in the queue there.
    pub waits_for: Option<String>,
    pub run: Option<RemoteRun>,
    pub end: Option<RemoteEnd>,
    pub trouble: Option<RemoteTrouble>,
    /// The node lacks the job's folder or that of a log, so the logs are in the user's home, or in a snapshot's copy.
    pub logs_in_home: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteRun {
    pub started_at: Time,
    pub nodes: String,
    pub cpus: u32,
    pub gpus: u32,
    pub memory_mib: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemoteEnd {
    /// `state` is Slurm's word.
    Finished {
        state: String,
        exit: Option<Exit>,
        seconds: u64,
    },
    /// It was not submitted, for this reason.
    Refused(String),
    /// It was cancelled before it was submitted.
    Withdrawn,
    /// Neither squeue nor sacct knows it any more.
    Forgotten,
    /// It has ended so, and its files could not be fetched, for this reason.
    ResultsLeft(Box<RemoteEnd>, String),
}

impl RemoteEnd {
    /// How the script exited, and for how many seconds it ran.
    pub fn of_script(&self) -> (Option<Exit>, u64) {
        match self {
            RemoteEnd::Finished { exit, seconds, .. } => (*exit, (*seconds).min(u32::MAX.into())),
            RemoteEnd::ResultsLeft(end, _) => end.of_script(),
            _ => (None, 0),
        }
    }
}

/// Where the lab's copy of a log goes, relative to its user's home, if it cannot go where the job's options say.
pub fn fallback_log_name(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((_, name)) if path.starts_with('/') && path != "/dev/null" => name,
        _ => path,
    }
}

/// Each has the text of the error. The forwarder keeps trying.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemoteTrouble {
    NeedsLogin(String),
    Unreachable(String),
    CommandFailed(String),
}

/// Whose charges a report adds up.
#[derive(Clone, Copy)]
pub enum Site<'a> {
    Lab,
    Cluster(&'a str),
    AllClusters,
}

impl Site<'_> {
    pub fn has(self, node: &str) -> bool {
        match (self, node.strip_prefix(REMOTE_MARK)) {
            (Site::Lab, cluster) => cluster.is_none(),
            (Site::Cluster(name), cluster) => cluster == Some(name),
            (Site::AllClusters, cluster) => cluster.is_some(),
        }
    }
}
