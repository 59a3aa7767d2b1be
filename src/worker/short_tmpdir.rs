//! A short name for the scratch disk, so that jobs' `$TMPDIR`s are short wherever that is.
//!
//! The path of a Unix socket may have 107 bytes, and Ray puts one 68 bytes below `$TMPDIR`.

use crate::runner::scratch_disk::ScratchDisk;
use nix::unistd::Uid;
use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

/// In order of preference. Only root can write to the first, and nothing cleans it while the box is up.
const PLACES: [&str; 2] = ["/run", "/tmp"];

/// Returns a link to the disk's folder, which is made if it is missing. `None` if that is not possible.
pub fn link_to(disk: &ScratchDisk) -> Option<PathBuf> {
    let name = format!("labq-{}", disk.0.file_name()?.to_str()?.rsplit('-').next()?);
    let mut links = PLACES.iter().map(|place| Path::new(place).join(&name));
    links.find(|link| claim(link, &disk.0))
}

/// Anyone may have taken the name first, and could then lead jobs elsewhere.
fn claim(link: &Path, target: &Path) -> bool {
    let is_own = || {
        link.symlink_metadata()
            .is_ok_and(|found| found.uid() == Uid::effective().as_raw())
    };
    if is_own() && fs::read_link(link).is_ok_and(|found| found == target) {
        return true;
    }
    // It may be from before the worker was given another --scratch.
    if is_own() {
        _ = fs::remove_file(link);
    }
    symlink(target, link).is_ok()
}
