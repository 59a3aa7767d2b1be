//! Making the folders that people name, and measuring the disks that they are on.

use crate::model::paths;
use nix::sys::{statfs::statfs, statvfs::statvfs};
use std::{fs, io, path::Path};

/// Refuses to make a folder such as `~` or `$HOME`: the obvious way to remove it would remove its maker's home.
pub fn check_new(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|folder| !folder.exists());
    let mut names = missing
        .filter_map(Path::file_name)
        .map(|name| name.to_string_lossy());
    match names.find(|name| paths::is_unexpanded(name)) {
        Some(name) => Err(io::Error::other(format!(
            "no shell has expanded the folder {name:?}; write its real name"
        ))),
        None => Ok(()),
    }
}

/// Makes the folder, and those above it that are missing.
pub fn make(path: &Path) -> io::Result<()> {
    check_new(path)?;
    fs::create_dir_all(path)
}

pub struct DiskSpace {
    pub size_mib: u64,
    /// What a user who is not root can still fill.
    pub free_mib: u64,
}

pub fn disk_space(path: &Path) -> io::Result<DiskSpace> {
    let disk = statvfs(path)?;
    let mib = |blocks: u64| blocks.saturating_mul(disk.fragment_size()) >> 20;
    Ok(DiskSpace {
        size_mib: mib(disk.blocks()),
        free_mib: mib(disk.blocks_available()),
    })
}

/// The kind of network file system that the folder is on, if it is on one.
pub fn network_file_system(folder: &Path) -> Option<&'static str> {
    // The kernel's magic numbers.
    match statfs(folder).ok()?.filesystem_type().0 as u32 {
        0x6969 => Some("NFS"),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => Some("SMB"),
        0x00c3_6400 => Some("CephFS"),
        0x0bd0_0bd0 => Some("Lustre"),
        0x4750_4653 => Some("GPFS"),
        0x1983_0326 => Some("BeeGFS"),
        0x5346_414f | 0x6b41_4653 => Some("AFS"),
        _ => None,
    }
}

/// The names in a folder that can be read as a `T`. A folder that cannot be read has none.
pub fn names_in<T: std::str::FromStr>(folder: &Path) -> Vec<T> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}
