//! Who owns how much of a shared area. Only totals are told, and no file's name.
//!
//! Whatever may be another mount is touched only by a further helper. One that hangs is named, and the rest is counted.

use super::{mounts, storage_helper::StorageHelper};
use crate::{
    model::{Accounts, DiskUsage},
    sys::{
        account::Account,
        helper, places,
        tree::{Folder, SizeCounter},
    },
    wire::storage::{AreaUsage, StorageRequest},
};
use nix::unistd::Uid;
use serde::de::IgnoredAny;
use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBES_AT_ONCE: usize = 64;
/// A walk through a folder is given up when it has found no further file for this long.
const MAX_STALL: Duration = Duration::from_secs(10);

#[derive(Default)]
struct SizesByOwner {
    by_uid: BTreeMap<u32, DiskUsage>,
    counter: SizeCounter,
}

impl SizesByOwner {
    fn count(&mut self, metadata: &Metadata) {
        self.by_uid
            .entry(metadata.uid())
            .or_default()
            .add(DiskUsage {
                files: u64::from(!metadata.is_dir()),
                bytes: self.counter.size_of(metadata),
            });
    }

    fn add_to(self, usage: &mut AreaUsage) {
        for (uid, used) in self.by_uid {
            let user = places::user_name(Uid::from_raw(uid));
            usage.users.entry(user).or_default().add(used);
        }
    }
}

/// Adds up the files at the top of the area, and what further helpers say of each folder there.
pub fn of_area(path: &str, node: &StorageHelper) -> io::Result<AreaUsage> {
    let area = mounts::open_area(path)?;
    let mut stalled = stalled_mounts(path, node)?;
    let mut usage = AreaUsage::default();
    let mut at_the_top = SizesByOwner::default();
    for entry in fs::read_dir(area.path())?.flatten() {
        let name = PathBuf::from(entry.file_name());
        if stalled.contains(&name) {
            continue;
        }
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if let Ok(metadata) = entry.metadata() {
                at_the_top.count(&metadata);
            }
            continue;
        }
        let request = StorageRequest::MeasureFolder {
            path: path.to_string(),
            name: entry.file_name().into_vec(),
        };
        match node
            .for_request(&request)?
            .call::<Result<AreaUsage, String>>(Some(MAX_STALL))
        {
            Ok(Ok(part)) => {
                usage.unreadable_folders += part.unreadable_folders;
                for (user, used) in part.users {
                    usage.users.entry(user).or_default().add(used);
                }
            }
            Err(error) if has_timed_out(&error) => _ = stalled.insert(name),
            // Any other error than a helper's death would recur for each folder.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
            _ => usage.unreadable_folders += 1,
        }
    }
    at_the_top.add_to(&mut usage);
    usage.stalled_folders = stalled
        .iter()
        .map(|name| Path::new(path).join(name).display().to_string())
        .collect();
    Ok(usage)
}

fn has_timed_out(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}

/// They are asked side by side, since one dead server often has many.
fn stalled_mounts(area: &str, node: &StorageHelper) -> io::Result<BTreeSet<PathBuf>> {
    let is_stalled = |mount: &PathBuf| {
        let path = Path::new(area).join(mount).display().to_string();
        node.for_request(&StorageRequest::Probe { path })
            .and_then(|helper| helper.call::<IgnoredAny>(Some(PROBE_TIMEOUT)))
            .is_err_and(|error| has_timed_out(&error))
    };
    let mut stalled = BTreeSet::new();
    for some in Vec::from_iter(mounts::below(area)?).chunks(PROBES_AT_ONCE) {
        thread::scope(|scope| {
            let probes: Vec<_> = some
                .iter()
                .map(|mount| scope.spawn(|| is_stalled(mount).then(|| mount.clone())))
                .collect();
            stalled.extend(probes.into_iter().filter_map(|probe| probe.join().ok()?));
        });
    }
    Ok(stalled)
}

/// Switches this process to the folder's owner, since NFS servers commonly give root no rights.
pub fn of_folder(area: &str, name: &OsStr, accounts: &Accounts) -> io::Result<AreaUsage> {
    let folder = Folder::open(Path::new(area))?.child(name)?;
    let owner = places::user_name(folder.metadata()?.uid().into());
    // A folder of no person's is read as the worker.
    if let Ok(account) = Account::find(&owner, accounts) {
        account.switch_to().map_err(io::Error::other)?;
    }
    let mut sizes = SizesByOwner::default();
    let mut progress_told = Instant::now();
    let unreadable_folders = folder.walk(&mut |entry| {
        sizes.count(entry.metadata);
        if progress_told.elapsed() > MAX_STALL / 10 {
            helper::report_progress();
            progress_told = Instant::now();
        }
    });
    let mut usage = AreaUsage {
        unreadable_folders,
        ..AreaUsage::default()
    };
    sizes.add_to(&mut usage);
    Ok(usage)
}
