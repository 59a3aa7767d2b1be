//! Laying the results of other copies over a task's copy: those of its earlier attempt, or of jobs that it depends on.
//!
//! They come as tar archives, one after another. Nothing is written through a link.

use crate::sys::{archive, tree};
use std::{
    fs,
    io::{self, BufReader},
    path::Path,
};
use tar::EntryType;

/// Stands for a file of the snapshot that was deleted. Results have no real FIFOs.
pub const DELETED: EntryType = EntryType::Fifo;

pub fn unpack(archives: impl io::Read, copy: &Path) -> io::Result<()> {
    let mut archives = tar::Archive::new(BufReader::new(archives));
    archives.set_ignore_zeros(true);
    for entry in archives.entries()? {
        let mut entry = entry?;
        let name = archive::confined(&entry.path()?);
        let Some((name, parent)) = name.as_ref().and_then(|name| Some((name, name.parent()?)))
        else {
            continue;
        };
        let kind = entry.header().entry_type();
        if kind.is_dir() {
            make_folders(copy, name)?;
        } else if kind == DELETED {
            let leads_through_link = parent.ancestors().any(|up| copy.join(up).is_symlink());
            if !leads_through_link {
                _ = fs::remove_file(copy.join(name));
            }
        } else {
            make_folders(copy, parent)?;
            if is_folder(&copy.join(name)) {
                tree::remove(&copy.join(name))?;
            }
            entry.unpack_in(copy)?;
        }
    }
    Ok(())
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// A file or a link that is in the way had been replaced by a folder in the other copy.
fn make_folders(copy: &Path, name: &Path) -> io::Result<()> {
    let mut folder = copy.to_path_buf();
    for part in name {
        folder.push(part);
        if !is_folder(&folder) {
            _ = fs::remove_file(&folder);
            fs::create_dir(&folder)?;
        }
    }
    Ok(())
}
