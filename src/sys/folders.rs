//! Making the folders that people name.

use crate::model::paths;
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

/// With those above it that are missing.
pub fn make(path: &Path) -> io::Result<()> {
    check_new(path)?;
    fs::create_dir_all(path)
}
