//! Reads a job's output with no more rights than its owner has, and copies it to standard output.

use super::account::Account;
use crate::wire::link::{LogHeader, LogRequest};
use nix::poll::{PollFd, PollFlags, poll};
use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    os::{fd::AsFd, unix::fs::OpenOptionsExt},
    path::Path,
};

/// Polling also works on NFS, where inotify sees nothing.
const POLL_MILLISECONDS: u16 = 100;

/// Waits a moment, and says whether standard input has closed, which means that the job has ended.
fn told_to_finish() -> bool {
    poll(
        &mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)],
        POLL_MILLISECONDS,
    )
    .is_ok_and(|ready| ready > 0)
}

pub fn run(accounts: &str, request: &str) -> io::Result<()> {
    // A path such as /proc/self/fd/7 would lead to them.
    super::processes::close_inherited();
    let request: LogRequest = serde_json::from_str(request)?;
    let account = Account::find(&request.user, &serde_json::from_str(accounts)?);
    let mut out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut announce =
        |header: &LogHeader| out.write_all(&[serde_json::to_vec(header)?, b"\n".to_vec()].concat());
    let opened = account
        .and_then(|account| account.assume().map(|()| account))
        .map_err(LogHeader::Refused);
    let (mut file, size) = match opened.and_then(|account| open(&account, &request)) {
        Ok(opened) => opened,
        Err(header) => return announce(&header),
    };
    let offset = u64::try_from(request.offset)
        .unwrap_or_else(|_| size.saturating_sub(request.offset.unsigned_abs()));
    announce(&LogHeader::Found { offset, size })?;
    let available = if request.follow {
        u64::MAX
    } else {
        size.saturating_sub(offset)
    };
    let mut left = available.min(request.limit.unwrap_or(u64::MAX));
    let mut finishing = !request.follow;
    file.seek(SeekFrom::Start(offset))?;
    loop {
        left -= io::copy(&mut (&file).take(left), &mut out)?;
        if finishing || left == 0 {
            return Ok(());
        }
        finishing = told_to_finish();
        if file.metadata()?.len() < file.stream_position()? {
            file.rewind()?;
        }
    }
}

fn open(account: &Account, request: &LogRequest) -> Result<(File, u64), LogHeader> {
    let path = account.path(&account.folder(request.chdir.as_deref()), &request.path);
    let refused =
        |why: &dyn std::fmt::Display| LogHeader::Refused(format!("{}: {why}", path.display()));
    // A job that has just started may not have made its file yet.
    while request.follow && !path.exists() && !told_to_finish() {}
    open_file(&path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => LogHeader::Missing(path.display().to_string()),
        _ if error.raw_os_error() == Some(libc::ELOOP) => {
            refused(&"it is a link, and labq follows none to a log")
        }
        _ => refused(&error),
    })
}

/// With its size.
pub fn open_file(path: &Path) -> io::Result<(File, u64)> {
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_NOFOLLOW)
        .open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Ok((file, metadata.len()))
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}
