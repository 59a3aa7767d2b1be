//! Reading and writing a user's files in a thread that has only that user's rights, with a timeout.
//!
//! This is for the end of every job, where even a fork costs a good part of a tiny task. The thread changes only its
//! effective ids, so the user cannot signal the process through it. It must therefore start no program.

use super::account::Account;
use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use std::{
    io,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

static IS_STUCK: AtomicBool = AtomicBool::new(false);

/// `None` if the work could not be done in time. Otherwise the thread has ended.
pub fn call<T: Send + 'static>(
    account: Account,
    timeout: Duration,
    work: impl FnOnce(&Account) -> T + Send + 'static,
) -> Option<T> {
    let (answer, answered) = mpsc::channel();
    let as_user = move || {
        if take_rights_of(&account).is_ok() {
            _ = answer.send(work(&account));
        }
    };
    let thread = thread::Builder::new().spawn(as_user).ok()?;
    let result = answered.recv_timeout(timeout);
    if matches!(result, Err(RecvTimeoutError::Timeout)) {
        IS_STUCK.store(true, Ordering::Relaxed);
    } else {
        _ = thread.join();
    }
    result.ok()
}

/// Whether a thread has outlasted its timeout, and may still be there.
pub fn any_is_stuck() -> bool {
    IS_STUCK.load(Ordering::Relaxed)
}

/// The kernel keeps ids for each thread. Unlike libc's calls, these leave the other threads as they are.
fn take_rights_of(account: &Account) -> io::Result<()> {
    if !nix::unistd::Uid::effective().is_root() {
        return Ok(());
    }
    let groups = account
        .groups
        .iter()
        .map(|group| Gid::from_raw(group.as_raw()));
    set_thread_groups(&groups.collect::<Vec<_>>())?;
    set_thread_res_gid(None, Gid::from_raw(account.gid.as_raw()), None)?;
    Ok(set_thread_res_uid(
        None,
        Uid::from_raw(account.uid.as_raw()),
        None,
    )?)
}
