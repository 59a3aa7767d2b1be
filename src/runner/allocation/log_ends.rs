//! The last of a finished script's output, which the head keeps for when the node is off. It is read as the user, and a
//! mount that hangs holds up the outcome for only a few seconds.

use crate::{
    model::{LogEnd, limits},
    runner::{job::workspace, spool::Spec},
    sys::{account::Account, files, helper},
    wire::link::Batch,
};
use std::{
    io::{self, Read, Seek, SeekFrom},
    path::Path,
    time::Duration,
};

const TIMEOUT: Duration = Duration::from_secs(3);

/// Leaves out what cannot be read. The calling process must have one thread.
pub fn collect(spec: &Spec, account: &Account) -> Vec<LogEnd> {
    let Some(batch) = &spec.launch.batch else {
        return Vec::new();
    };
    if batch.stdout == "/dev/null" && batch.stderr == "/dev/null" {
        return Vec::new();
    }
    helper::call_in_fork(account, Some(TIMEOUT), || read_all(spec, batch, account))
        .unwrap_or_default()
}

fn read_all(spec: &Spec, batch: &Batch, account: &Account) -> Vec<LogEnd> {
    let folder = workspace::script_folder(spec, batch, account);
    let mut names = vec![&batch.stderr, &batch.stdout];
    names.dedup();
    names
        .into_iter()
        .filter_map(|name| read_end(&account.path(&folder, name), name).ok())
        .collect()
}

fn read_end(path: &Path, name: &str) -> io::Result<LogEnd> {
    let (mut file, size) = files::open_regular(path)?;
    let offset = file.seek(SeekFrom::Start(size.saturating_sub(limits::LOG_END_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(limits::LOG_END_BYTES).read_to_end(&mut bytes)?;
    Ok(LogEnd {
        path: name.to_string(),
        offset,
        bytes,
    })
}
