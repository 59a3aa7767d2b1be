//! The admin's programs that run on a node before and after each job, and the check that nobody else can have changed
//! them. `allocation::run_hooks` runs them.

use nix::unistd::Uid;
use serde::{Deserialize, Serialize};
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

const STICKY: u32 = 0o1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hooks {
    pub prolog: Option<PathBuf>,
    pub epilog: Option<PathBuf>,
    /// In seconds, for each.
    pub timeout: u64,
}

/// The program's real path, if nobody but root and this user can change what is there.
pub fn vet(program: &Path) -> Result<PathBuf, String> {
    let unreadable = |error| format!("cannot use {}: {error}", program.display());
    let real = fs::canonicalize(program).map_err(unreadable)?;
    for path in real.ancestors() {
        let found = fs::metadata(path).map_err(unreadable)?;
        let shown = path.display();
        if ![0, Uid::effective().as_raw()].contains(&found.uid()) {
            return Err(format!("{shown} belongs to another user; chown it to root"));
        }
        if found.mode() & 0o022 != 0 && !(found.is_dir() && found.mode() & STICKY != 0) {
            return Err(format!("others can write to {shown}; chmod go-w it"));
        }
        if path == real && (!found.is_file() || found.mode() & 0o100 == 0) {
            return Err(format!("{shown} is not an executable file; chmod +x it"));
        }
    }
    Ok(real)
}
