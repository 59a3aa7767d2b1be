//! Whether a shared area is there on this node. The bare folder of a mount that has failed does not count.

use crate::{
    model::Mount,
    sys::{folders, tree::Folder},
};
use std::collections::BTreeSet;
use std::{
    fs, io,
    path::{Path, PathBuf},
};

pub fn probe(path: &Path) -> Mount {
    let space = match folders::disk_space(&path.join("")) {
        Ok(space) => space,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Mount::Faulty("does not exist".into());
        }
        Err(error) => return Mount::Faulty(format!("cannot be used: {error}")),
    };
    // Files in the bare folder would fill the system's disk.
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    // sysinfo's list of disks asks each mount for its size, and so would hang on any that is dead.
    let mounted = mount_points("/proc/self/mounts");
    let is_absent = |point: &PathBuf| {
        point.parent().is_some() && real.starts_with(point) && !mounted.contains(point)
    };
    if mount_points("/etc/fstab").iter().any(is_absent) {
        return Mount::Faulty("is not mounted, though /etc/fstab says that it should be".into());
    }
    Mount::Present {
        size_mib: space.size_mib,
        free_mib: space.free_mib,
    }
}

pub fn open_area(path: &str) -> io::Result<Folder> {
    match probe(Path::new(path)) {
        Mount::Present { .. } => Folder::open(Path::new(path)),
        Mount::Faulty(why) => Err(io::Error::other(format!("{path} {why}"))),
    }
}

/// The mounts within an area, each by its path from there. This touches none of them.
pub fn below(area: &str) -> io::Result<BTreeSet<PathBuf>> {
    let area = Path::new(area).canonicalize()?;
    let points = mount_points("/proc/self/mounts");
    let within = points.iter().filter(|point| **point != area);
    Ok(within
        .filter_map(|point| Some(point.strip_prefix(&area).ok()?.into()))
        .collect())
}

/// The second column of a table such as /etc/fstab.
fn mount_points(table: &str) -> Vec<PathBuf> {
    String::from_utf8_lossy(&fs::read(table).unwrap_or_default())
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .filter_map(|line| line.split_whitespace().nth(1))
        .map(|point| point.replace("\\040", " ").into())
        .collect()
}
