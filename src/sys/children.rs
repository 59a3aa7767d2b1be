//! What a supervisor does with its children: it hears of their ends, reaps them, and asks what they have used.

use crate::model::{Exit, Usage};
use nix::sys::{
    prctl,
    resource::{UsageWho, getrusage},
    signal::{SigSet, Signal},
    signalfd::{SfdFlags, SignalFd},
    time::TimeValLike,
};
use std::io;

/// Makes this process the parent of its descendants' orphans. CHLD and TERM then arrive through the returned source.
pub fn supervise() -> io::Result<SignalFd> {
    prctl::set_child_subreaper(true)?;
    let watched = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM]);
    watched.thread_block()?;
    let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
    Ok(SignalFd::with_flags(&watched, flags)?)
}

#[derive(Default)]
pub struct Reaped {
    pub ended: Vec<(i32, Exit)>,
    pub children_left: bool,
    /// The peak memory of the largest process among those that ended, and those that they had reaped.
    pub largest_kib: u64,
}

/// Reaps every child that has ended, without waiting for any other.
pub fn reap() -> Reaped {
    let mut reaped = Reaped::default();
    loop {
        let mut status = 0;
        // SAFETY: `rusage` is all numbers.
        let mut used = unsafe { std::mem::zeroed::<libc::rusage>() };
        // SAFETY: both outlive the call. nix's wrapper loses a child that a real-time signal ended.
        let pid = unsafe { libc::wait4(-1, &mut status, libc::WNOHANG, &mut used) };
        if pid <= 0 {
            reaped.children_left = pid == 0;
            return reaped;
        }
        let exit = if libc::WIFEXITED(status) {
            Exit::Code(libc::WEXITSTATUS(status))
        } else {
            Exit::Signal(libc::WTERMSIG(status))
        };
        reaped.ended.push((pid, exit));
        reaped.largest_kib = reaped.largest_kib.max(used.ru_maxrss.unsigned_abs());
    }
}

/// What the reaped children have used. The peak of memory is that of the largest single process.
pub fn usage() -> Usage {
    usage_of(UsageWho::RUSAGE_CHILDREN)
}

/// What this process itself has used.
pub fn own_usage() -> Usage {
    usage_of(UsageWho::RUSAGE_SELF)
}

fn usage_of(who: UsageWho) -> Usage {
    let Ok(used) = getrusage(who) else {
        return Usage::default();
    };
    Usage {
        user_cpu_ms: Some(used.user_time().num_milliseconds().unsigned_abs()),
        system_cpu_ms: Some(used.system_time().num_milliseconds().unsigned_abs()),
        peak_memory_kib: Some(used.max_rss().unsigned_abs()),
        read_bytes: Some(used.block_reads().unsigned_abs() * 512),
        written_bytes: Some(used.block_writes().unsigned_abs() * 512),
        ..Usage::default()
    }
}
