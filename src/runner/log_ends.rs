//! The last of a finished script's output, which the head keeps for when the node is off.

use super::{account::Account, log_reader, spool::Spec};
use crate::model::{LogEnd, limits};
use nix::{
    sys::{
        signal::{Signal, kill},
        wait::waitpid,
    },
    unistd::{ForkResult, fork},
};
use std::{
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

/// A mount that hangs must not hold up the outcome.
const PATIENCE: Duration = Duration::from_secs(3);

/// A child reads them, as the user. The calling process must have one thread.
pub fn collect(spec: &Spec, account: &Account) -> io::Result<Vec<LogEnd>> {
    if spec
        .launch
        .batch
        .as_ref()
        .is_none_or(|batch| batch.stdout == "/dev/null" && batch.stderr == "/dev/null")
    {
        return Ok(Vec::new());
    }
    let (mut ours, mut theirs) = UnixStream::pair()?;
    // SAFETY: with one thread no lock can be held, so the child may run any code.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        // SAFETY: this process ends below, and uses none of them. The worker waits for the supervisor's sockets to close.
        unsafe {
            let keep = std::os::fd::AsRawFd::as_raw_fd(&theirs);
            libc::syscall(libc::SYS_close_range, 0, keep - 1, 0);
            libc::syscall(libc::SYS_close_range, keep + 1, u32::MAX, 0);
        }
        let ends = account
            .assume()
            .map(|()| read(spec, account))
            .unwrap_or_default();
        _ = theirs.write_all(&serde_json::to_vec(&ends).unwrap_or_default());
        std::process::exit(0)
    };
    drop(theirs);
    let mut said = Vec::new();
    let heard = ours
        .set_read_timeout(Some(PATIENCE))
        .and_then(|()| ours.read_to_end(&mut said));
    _ = kill(child, Signal::SIGKILL);
    // One that is stuck may not die either.
    _ = heard.is_ok().then(|| waitpid(child, None));
    heard.and_then(|_| Ok(serde_json::from_slice(&said)?))
}

fn read(spec: &Spec, account: &Account) -> Vec<LogEnd> {
    let Some(batch) = &spec.launch.batch else {
        return Vec::new();
    };
    let folder = match spec.launch.snapshot {
        Some(_) => spec.disk.copy(spec.launch.attempt.task),
        None => account.folder(batch.chdir.as_deref()),
    };
    let end_of = |name: &String| {
        let (mut file, size) = log_reader::open_file(&account.path(&folder, name)).ok()?;
        let offset = file
            .seek(SeekFrom::Start(size.saturating_sub(limits::LOG_END_BYTES)))
            .ok()?;
        let mut bytes = Vec::new();
        file.take(limits::LOG_END_BYTES)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(LogEnd {
            path: name.clone(),
            offset,
            bytes,
        })
    };
    let errors = Some(&batch.stderr).filter(|name| **name != batch.stdout);
    errors
        .into_iter()
        .chain([&batch.stdout])
        .filter_map(end_of)
        .collect()
}
