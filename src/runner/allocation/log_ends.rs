//! The end of a finished script's log. labq adds why it stopped the script, if it did, and reads the last of the output
//! for the head to keep. Both are done as the user, and a mount that hangs holds up the outcome for only a few seconds.

use crate::{
    explain::StoppedScript,
    model::{Cause, Ending, LogEnd, limits},
    runner::{job::workspace, spool::Spec},
    sys::{account::Account, files, user_thread},
    wire::link::Batch,
};
use std::{
    io::{self, Read, Seek, SeekFrom},
    path::Path,
    sync::Arc,
    time::Duration,
};

const TIMEOUT: Duration = Duration::from_secs(3);

/// Leaves out what cannot be read. `asked_for` is the head's cause for a stop.
pub fn finish(
    spec: &Arc<Spec>,
    account: &Account,
    ending: &Ending,
    asked_for: Option<&Cause>,
) -> Vec<LogEnd> {
    let has_log = |batch: &Batch| batch.stdout != "/dev/null" || batch.stderr != "/dev/null";
    if !spec.launch.batch.as_ref().is_some_and(has_log) {
        return Vec::new();
    }
    let (spec, ending, asked_for) = (spec.clone(), ending.clone(), asked_for.cloned());
    let as_user = move |account: &Account| {
        let batch = spec.launch.batch.as_ref()?;
        if ending != Ending::Exited && spec.launch.forwarding.is_none() {
            say_why(&spec, batch, account, &ending, asked_for.as_ref());
        }
        Some(read_all(&spec, batch, account))
    };
    user_thread::call(account.clone(), TIMEOUT, as_user)
        .flatten()
        .unwrap_or_default()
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
