//! Who owns how much of a shared area. Only totals are told, and no file's name.

use super::mounts;
use crate::{
    model::{Accounts, DiskUsage},
    sys::{
        account::Account,
        places,
        tree::{Folder, SizeCounter},
    },
    wire::storage::AreaUsage,
};
use nix::unistd::Uid;
use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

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

/// Adds up the files at the top of the area, and what `measure_folder` says of each folder there.
pub fn of_area(
    path: &str,
    measure_folder: impl Fn(&OsStr) -> io::Result<AreaUsage>,
) -> io::Result<AreaUsage> {
    let area = mounts::open_area(path)?;
    let mut usage = AreaUsage::default();
    let mut at_the_top = SizesByOwner::default();
    for entry in fs::read_dir(area.path())?.flatten() {
        let Ok(metadata) = entry.metadata() else {
            continue;
        };
        if !metadata.is_dir() {
            at_the_top.count(&metadata);
            continue;
        }
        let part = measure_folder(&entry.file_name())?;
        usage.unreadable_folders += part.unreadable_folders;
        for (user, used) in part.users {
            usage.users.entry(user).or_default().add(used);
        }
    }
    at_the_top.add_to(&mut usage);
    Ok(usage)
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
    let mut usage = AreaUsage {
        unreadable_folders: folder.walk(&mut |entry| sizes.count(entry.metadata)),
        ..AreaUsage::default()
    };
    sizes.add_to(&mut usage);
    Ok(usage)
}
