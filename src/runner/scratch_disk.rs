//! The layout of a worker's folder on its scratch disk.
//!
//! | Path | What it is |
//! |---|---|
//! | `TASK.ATTEMPT` | An attempt's `$TMPDIR` |
//! | `snapshots/DIGEST` | A cached archive |
//! | `snapshots/carried-TASK.ATTEMPT` | Files from other copies, until the attempt starts |
//! | `originals/USER-DIGEST` | An unpacked snapshot that copies are cloned from, on a disk that has reflinks |
//! | `copies/TASK/files` | The task's copy of its snapshot |
//! | `copies/TASK/archive` | The snapshot, until it is unpacked |
//! | `copies/TASK/carried` | Files from other copies, until they are unpacked |
//! | `copies/TASK/manifest` | A list of what came from the snapshot |
//! | `copies/TASK/attempt` | The number of the last attempt that the copy was made ready for |
//! | `copies/TASK/pruned` | A list of the unchanged files that were removed after that attempt |
//! | `copies/TASK/keep` | Another job runs in the copy, so nothing is removed from it |
//! | `images/USER/KEY` | A container image, unpacked |
//! | `trash-RANDOM` | A folder that is being removed |

use crate::{
    model::{AttemptId, TaskId},
    wire::tokens,
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub use crate::sys::copies::{COPIES, FILES, KEEP, copy_around};

pub const ARCHIVE: &str = "archive";
pub const MANIFEST: &str = "manifest";
pub const CARRIED: &str = "carried";
pub const ATTEMPT: &str = "attempt";
pub const PRUNED: &str = "pruned";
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

    pub fn carried_for(&self, attempt: AttemptId) -> PathBuf {
        self.cache().join(format!("{CARRIED}-{attempt}"))
    }

    /// It exists only on a disk that has reflinks.
    pub fn originals(&self) -> PathBuf {
        self.0.join("originals")
    }

    pub fn original(&self, user: &str, digest: &str) -> PathBuf {
        self.originals().join(format!("{user}-{digest}"))
    }

    pub fn images(&self) -> PathBuf {
        self.0.join("images")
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
