//! Tells from a folder's path whether it lies in a task's copy of a snapshot. `runner/scratch_disk.rs` has the layout.

use crate::model::TaskId;
use std::path::Path;

pub const COPIES: &str = "copies";
pub const FILES: &str = "files";
pub const KEEP: &str = "keep";

/// If the folder lies in a task's copy, on any node: that task, and the folder that holds its copy.
pub fn copy_around(folder: &Path) -> Option<(TaskId, &Path)> {
    let copies = folder.ancestors().filter(|above| above.ends_with(FILES));
    copies.filter_map(Path::parent).find_map(|task_dir| {
        let task = task_dir.file_name()?.to_str()?.parse().ok()?;
        let is_copy = task_dir.parent()?.ends_with(COPIES);
        is_copy.then_some((task, task_dir))
    })
}
