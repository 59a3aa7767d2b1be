//! Finding and removing the stale files in a user's folder of a shared area. It is done as that user, takes only files
//! that they own, and never leaves the folder.

use super::mounts;
use crate::{
    model::{Accounts, DiskUsage, Stale},
    sys::{self, account::Account},
};
use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
};

const MAX_PATHS_LISTED: usize = 1000;

/// Without `remove`, it only lists what is stale.
pub fn run(
    area: &str,
    user: &str,
    accounts: &Accounts,
    unused_for_ms: u64,
    remove: bool,
) -> io::Result<Stale> {
    let mut stale = Stale::default();
    // Whatever else has the user's name, a link or a mount among them, is not theirs to lose.
    let Ok(folder) = mounts::open_area(area)?.enter(user) else {
        return Ok(stale);
    };
    let account = Account::find_and_switch_to(user, accounts).map_err(io::Error::other)?;
    let uid = account.uid.as_raw();
    if folder.metadata()?.uid() != uid {
        return Ok(stale);
    }
    let cutoff = sys::now().0.saturating_sub_unsigned(unused_for_ms);
    folder.walk(&mut |entry| {
        if entry.metadata.uid() != uid || last_use_ms(entry.metadata) >= cutoff {
            return;
        }
        if entry.metadata.is_dir() {
            if remove {
                _ = fs::remove_dir(entry.path);
            }
            return;
        }
        if remove && fs::remove_file(entry.path).is_err() {
            return;
        }
        stale.total.add(DiskUsage {
            files: 1,
            bytes: entry.metadata.len(),
        });
        if stale.paths.len() < MAX_PATHS_LISTED {
            stale.paths.push(entry.name.display().to_string());
        }
    });
    stale.paths.sort();
    Ok(stale)
}

fn last_use_ms(metadata: &Metadata) -> i64 {
    let ms = |seconds: i64, nanoseconds: i64| {
        seconds
            .saturating_mul(1000)
            .saturating_add(nanoseconds / 1_000_000)
    };
    let modified = ms(metadata.mtime(), metadata.mtime_nsec());
    // The change time spares a file that was just unpacked with an old date.
    let changed = ms(metadata.ctime(), metadata.ctime_nsec());
    // Measuring an area reads its folders, so that is no use of them.
    if metadata.is_dir() {
        return modified.max(changed);
    }
    modified
        .max(changed)
        .max(ms(metadata.atime(), metadata.atime_nsec()))
}
