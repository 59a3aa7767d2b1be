//! The work on files that the head asks workers to do, and their answers.

use crate::model::{DiskUsage, TaskId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Work on files, which a short-lived process does. It answers with a line of JSON: a `Result` whose error is a text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StorageRequest {
    /// Gives a `Mount`.
    Probe { path: String },
    /// Gives an [`AreaUsage`].
    Measure { path: String },
    /// Gives the [`AreaUsage`] of one folder of an area, as its owner sees it.
    MeasureFolder { path: String, name: Vec<u8> },
    /// Gives what is `Stale` in the user's folder of the area.
    Purge {
        path: String,
        user: String,
        unused_for_ms: u64,
        remove: bool,
    },
    /// Gives whether the node has the account, and the folder.
    Visit {
        user: String,
        folder: Option<String>,
    },
    /// Gives a [`DiskUsage`], and after the line a tar archive of what the task wrote in its copy of a snapshot.
    Results { user: String, task: TaskId },
}

/// Who owns how much.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct AreaUsage {
    pub users: BTreeMap<String, DiskUsage>,
    pub unreadable_folders: u64,
    /// The paths of those that did not answer.
    #[serde(default)]
    pub stalled_folders: Vec<String>,
}
