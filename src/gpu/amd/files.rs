//! Reading the driver's small files. One that is missing or unreadable gives `None`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

pub fn text(file: PathBuf) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim().to_string())
}

pub fn number(file: PathBuf) -> Option<u64> {
    text(file)?.parse().ok()
}

/// A file of KFD's, with a name and a number on each line.
pub fn properties(folder: &Path) -> Option<BTreeMap<String, u64>> {
    let entry = |line: &str| {
        let (name, value) = line.split_once(' ')?;
        Some((name.to_string(), value.parse().ok()?))
    };
    let lines = text(folder.join("properties"))?;
    Some(lines.lines().filter_map(entry).collect())
}

/// A file of the card's sensors.
pub fn sensor(device: &Path, name: &str) -> Option<String> {
    let mut folders = fs::read_dir(device.join("hwmon")).ok()?.flatten();
    folders.find_map(|folder| text(folder.path().join(name)))
}
