//! The helper that reads a job's output, with no more rights than the job's owner has. It writes a [`LogHeader`] and
//! then the file's bytes. It reads only regular files, and follows no link.

use crate::{
    model::Accounts,
    sys::{
        account::Account,
        files,
        helper::{self, Helper},
    },
    wire::link::{LogHeader, LogRequest},
};
use nix::poll::{PollFd, PollFlags, poll};
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::fd::AsFd,
};

pub const COMMAND: &str = "__read-log";

/// Polling also works on NFS, where inotify sees nothing.
const POLL_MILLISECONDS: u16 = 100;

/// A helper that follows a log finishes once anything is written to its input.
pub fn for_request(accounts: &Accounts, request: &LogRequest) -> io::Result<Helper> {
    Helper::for_user(COMMAND, accounts, request)
}

/// Waits a moment, and says whether standard input has a byte or has closed, which means that the job has ended.
fn told_to_finish() -> bool {
    poll(
        &mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)],
        POLL_MILLISECONDS,
    )
    .is_ok_and(|ready| ready > 0)
}

pub fn run(accounts: &str, request: &str) -> io::Result<()> {
    let (accounts, request): (Accounts, LogRequest) = helper::receive(accounts, request)?;
    let (mut file, size) = match open(&accounts, &request) {
        Ok(opened) => opened,
        Err(header) => return helper::answer(&header),
    };
    let offset = u64::try_from(request.offset)
        .unwrap_or_else(|_| size.saturating_sub(request.offset.unsigned_abs()));
    helper::answer(&LogHeader::Found { offset, size })?;
    let mut out = helper::raw_output()?;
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

/// Switches to the user, and returns the file with its size.
fn open(accounts: &Accounts, request: &LogRequest) -> Result<(File, u64), LogHeader> {
    let account =
        Account::find_and_switch_to(&request.user, accounts).map_err(LogHeader::Refused)?;
    let path = account.path(&account.folder(request.chdir.as_deref()), &request.path);
    let refused =
        |why: &dyn std::fmt::Display| LogHeader::Refused(format!("{}: {why}", path.display()));
    // A job that has just started may not have made its file yet.
    while request.follow && !path.exists() && !told_to_finish() {}
    files::open_regular(&path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => LogHeader::Missing(path.display().to_string()),
        _ if error.raw_os_error() == Some(libc::ELOOP) => {
            refused(&"it is a link, and labq follows none to a log")
        }
        _ => refused(&error),
    })
}
