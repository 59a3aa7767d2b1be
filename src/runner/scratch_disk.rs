//! The layout of a worker's folder on its scratch disk.
//!
//! | Path | What it is |
//! |---|---|
//! | `TASK.ATTEMPT` | An attempt's `$TMPDIR` |
//! | `snapshots/DIGEST` | A cached archive |
//! | `copies/TASK/files` | The task's copy of its snapshot |
//! | `copies/TASK/archive` | The snapshot, until it is unpacked |
//! | `copies/TASK/manifest` | From then on, a list of what came from it |
//! | `trash-RANDOM` | A folder that is being removed |

use crate::{
    model::{AttemptId, TaskId},
    wire::tokens,
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const COPIES: &str = "copies";
pub const FILES: &str = "files";
pub const ARCHIVE: &str = "archive";
pub const MANIFEST: &str = "manifest";
pub const TRASH_PREFIX: &str = "trash-";

/// Users can pass through this folder, and change nothing in it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScratchDisk(pub PathBuf);

impl ScratchDisk {
    pub fn tmpdir(&self, attempt: AttemptId) -> PathBuf {
        self.0.join(attempt.to_string())
    }

    pub fn cache(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    pub fn copies(&self) -> PathBuf {
        self.0.join(COPIES)
    }

    /// Holds the task's copy, and its archive or manifest.
    pub fn task_dir(&self, task: TaskId) -> PathBuf {
        self.copies().join(task.to_string())
    }

    pub fn copy(&self, task: TaskId) -> PathBuf {
        self.task_dir(task).join(FILES)
    }

    pub fn new_trash_name(&self) -> PathBuf {
        self.0
            .join(format!("{TRASH_PREFIX}{}", tokens::new_secret()))
    }
}
