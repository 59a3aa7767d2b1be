//! The work on files that the head asks workers to do, and their answers.

use crate::model::{AttemptId, DiskUsage, TaskId};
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
    Results {
        user: String,
        task: TaskId,
        #[serde(default)]
        part: ResultsPart,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResultsPart {
    #[default]
    All,
    /// The files that match one of these patterns, which are written as in `.gitignore`.
    Matching(Vec<String>),
    /// All that another copy needs to go on from the attempt of this number: also folders, and what was deleted.
    ToCarry(u32),
}

/// The copies whose results a task is to find in its own.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CarryPlan {
    /// The task's own attempts, newest first. The first whose files can be had is the one to go on from.
    pub earlier: Vec<CarrySource>,
    pub dependencies: Vec<CarrySource>,
    /// For the job's log.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CarrySource {
    pub attempt: AttemptId,
    pub node: String,
    /// As people know it: "job 12_3".
    pub name: String,
    /// On the node that asks.
    pub is_here: bool,
    /// The task fails rather than run without these files.
    pub is_required: bool,
    /// It ended after the task last started, so no earlier attempt of the task has these files.
    pub is_new: bool,
}

/// Asks for the results of `source` on `node`, on behalf of `task`.
#[derive(Debug, Serialize, Deserialize)]
pub struct CarryQuery {
    pub task: TaskId,
    pub source: TaskId,
    pub attempt: u32,
    pub node: String,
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
