//! The documents on shared areas, scratch disks and snapshots.

use crate::model::{Area, DiskUsage, Mount, PurgeNotice, Stale, Time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StorageView {
    pub areas: Vec<AreaView>,
    pub local_scratch: Vec<ScratchView>,
    /// What the caller should know about their own files.
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AreaView {
    #[serde(flatten)]
    pub area: Area,
    /// By node, for those that are connected and have looked.
    pub mounts: BTreeMap<String, Mount>,
    pub measured_at: Option<Time>,
    /// What is in them is not counted.
    pub unreadable_folders: u64,
    /// The paths of those that did not answer, as a mount does whose server is gone. They are not counted either.
    #[serde(default)]
    pub stalled_folders: Vec<String>,
    /// The largest first.
    pub users: Vec<AreaUser>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AreaUser {
    pub user: String,
    #[serde(flatten)]
    pub used: DiskUsage,
    pub quota_mib: Option<u64>,
    pub over_quota: bool,
    pub purge: Option<PurgeNotice>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ScratchView {
    pub node: String,
    pub size_mib: u64,
    /// Promised to running jobs by `--tmp`, and what further jobs can still be promised.
    pub booked_mib: u64,
    pub available_mib: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PurgeQuery {
    /// Only list the stale files: the caller's own, or for an admin everyone's.
    pub dry_run: Option<bool>,
}

/// What a purge did about one user's folder.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Purged {
    pub user: String,
    pub folder: String,
    #[serde(flatten)]
    pub stale: Stale,
    /// In plain words.
    pub fate: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SnapshotView {
    /// Give it as a job's `snapshot`.
    pub id: String,
    /// As unpacked.
    #[serde(flatten)]
    pub content: DiskUsage,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ResultsQuery {
    /// Whose copy to read; by default that of the node where the script last ran.
    pub node: Option<String>,
    /// Only the files that match one of these patterns, which are written as in `.gitignore`, one on each line.
    pub only: Option<String>,
}
