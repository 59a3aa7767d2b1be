//! Sending signals to processes by number, which includes the real-time signals that nix does not know.

use nix::unistd::Pid;
use std::fs;

/// Comes with a signal that a supervisor sends to ranks too, so that an `srun` among the receivers does not pass it on.
pub const JOB_WIDE: usize = 0x6c61_6271;

pub fn send(pid: Pid, signal: i32) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid.as_raw(), signal) };
}

/// Sends a signal that is marked [`JOB_WIDE`].
pub fn send_job_wide(pid: Pid, signal: i32) {
    let mark = libc::sigval {
        sival_ptr: std::ptr::without_provenance_mut(JOB_WIDE),
    };
    // SAFETY: the value is handed on as a number, and never followed.
    if unsafe { libc::sigqueue(pid.as_raw(), signal, mark) } != 0 {
        send(pid, signal);
    }
}

/// This reads `/proc` by hand, because sysinfo does not give a process's signal masks.
pub fn is_ignored_by(pid: Pid, signal: i32) -> bool {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let mask = |line: &str| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok();
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(mask)
        .is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
