//! The files in which the tasks of an array share their login environment. A file may hold the user's secrets, so it is
//! removed soon after the array's last task on this node.

use crate::{sys::folders, wire::link::Launch, worker::interval::scan_interval};
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

const PREFIX: &str = "login-";
/// Bridges the gap between one task's end and the next one's start.
const SCANS_TO_KEEP: u32 = 60;

/// A task that runs again gets none, since its owner may have mended the profile meanwhile.
pub fn file_for(spool: &Path, launch: &Launch) -> Option<PathBuf> {
    let job: u64 = launch.variables.get("LABQ_ARRAY_JOB_ID")?.parse().ok()?;
    let shares = launch.batch.as_ref()?.login_environment && launch.attempt.number == 1;
    (shares && !launch.user.contains('/'))
        .then(|| spool.join(format!("{PREFIX}{job}-{}", launch.user)))
}

/// When each file was last in use.
pub struct SharedLogins(BTreeMap<PathBuf, Instant>);

impl SharedLogins {
    pub fn adopt(spool: &Path) -> SharedLogins {
        let names = folders::names_in::<String>(spool).into_iter();
        let files = names.filter(|name| name.starts_with(PREFIX));
        SharedLogins(
            files
                .map(|name| (spool.join(name), Instant::now()))
                .collect(),
        )
    }

    pub fn note_use(&mut self, file: &Path) {
        self.0.insert(file.to_path_buf(), Instant::now());
    }

    pub fn remove_unused(&mut self) {
        let lifetime = scan_interval() * SCANS_TO_KEEP;
        for (file, _) in self.0.extract_if(.., |_, used| used.elapsed() > lifetime) {
            _ = fs::remove_file(file);
        }
    }
}
