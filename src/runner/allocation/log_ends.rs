//! The end of a finished script's log. labq adds why it stopped the script, if it did, and reads the last of the output
//! for the head to keep. Both are done as the user, and a mount that hangs holds up the outcome for only a few seconds.

use crate::{
    explain::StoppedScript,
    model::{Cause, Ending, LogEnd, limits},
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

/// Leaves out what cannot be read. `asked_for` is the head's cause for a stop. The calling process must have one thread.
pub fn finish(
    spec: &Spec,
    account: &Account,
    ending: &Ending,
    asked_for: Option<&Cause>,
) -> Vec<LogEnd> {
    let Some(batch) = &spec.launch.batch else {
        return Vec::new();
    };
    if batch.stdout == "/dev/null" && batch.stderr == "/dev/null" {
        return Vec::new();
    }
    let as_user = || {
        if *ending != Ending::Exited && spec.launch.forwarding.is_none() {
            say_why(spec, batch, account, ending, asked_for);
        }
        read_all(spec, batch, account)
    };
    helper::call_in_fork(account, Some(TIMEOUT), as_user).unwrap_or_default()
}

fn say_why(
    spec: &Spec,
    batch: &Batch,
    account: &Account,
    ending: &Ending,
    asked_for: Option<&Cause>,
) {
    let script = StoppedScript {
        task: spec.launch.attempt.task,
        user: &spec.launch.user,
        node: &spec.launch.share.node,
        time: &jiff::ZonedDateTime::now()
            .strftime("%Y-%m-%dT%H:%M:%S")
            .to_string(),
    };
    if let Some(lines) = script.last_lines(ending, asked_for) {
        let folder = workspace::script_folder(spec, batch, account);
        _ = files::append_lines(&account.path(&folder, &batch.stderr), &lines);
    }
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
