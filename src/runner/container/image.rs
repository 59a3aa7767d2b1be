//! An unpacked image that is in use.

use std::{fs::File, path::PathBuf, time::SystemTime};

/// In the folder that an image is fetched into: its root folder.
pub const ROOT: &str = "root";

pub struct Image {
    pub root: PathBuf,
    /// Absent for a folder that is used where it is.
    pub(super) in_use: Option<File>,
}

impl Image {
    pub fn has(&self, path: &str) -> bool {
        let within = self.root.join(path.trim_start_matches('/'));
        within.symlink_metadata().is_ok()
    }

    pub fn shell(&self) -> &'static str {
        if self.has("/bin/bash") {
            "/bin/bash"
        } else {
            "/bin/sh"
        }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if let Some(entry) = &self.in_use {
            _ = entry.set_modified(SystemTime::now());
        }
    }
}
