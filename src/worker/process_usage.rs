//! What all processes of a job, or of a step, have used so far. It needs no cgroup, since they all descend from one
//! supervisor.

use crate::{
    model::Usage,
    runner::{LOGIN_MARKER, spool::JobStart},
    sys::{
        process_info,
        process_table::{self, ProcessStat, ProcessTable},
    },
};
use nix::unistd::Pid;

const SLOW_LOGIN_MS: u64 = 1000;

pub struct ProcessUsage {
    pub age_ms: u64,
    /// Its peak of memory is what the processes have just now.
    pub usage: Usage,
    /// The most of files that any one process has mapped. That is page cache, and the kernel's own peak includes it.
    pub mapped_kib: u64,
    pub waits_for_profile: bool,
}

/// `None` if the supervisor is gone. Its own CPU time and memory are labq's, and do not count.
pub fn since(start: &JobStart, table: &ProcessTable) -> Option<ProcessUsage> {
    let root = Pid::from_raw(start.pid.cast_signed());
    let supervisor = table.get(root)?;
    let uptime_ms = process_table::uptime_ms().unwrap_or(0);
    let mut cpu = supervisor.of_reaped_children;
    let mut disk = process_table::disk_bytes(root);
    let mut memory_kib = 0;
    let mut mapped_kib = 0;
    let mut waits_for_profile = false;
    for pid in table.descendants_of(&[root]) {
        let stat = table.get(pid)?;
        waits_for_profile |= is_slow_login(pid, stat, uptime_ms);
        cpu.user_ms += stat.own.user_ms + stat.of_reaped_children.user_ms;
        cpu.system_ms += stat.own.system_ms + stat.of_reaped_children.system_ms;
        if let Some(total) = &mut disk
            && let Some(more) = process_table::disk_bytes(pid)
        {
            total.read += more.read;
            total.written += more.written;
        }
        if let Some(memory) = process_table::resident_memory(pid) {
            memory_kib += memory.needed_kib;
            mapped_kib = mapped_kib.max(memory.mapped_files_kib);
        }
    }
    let usage = Usage {
        user_cpu_ms: Some(cpu.user_ms),
        system_cpu_ms: Some(cpu.system_ms),
        peak_memory_kib: Some(memory_kib),
        read_bytes: disk.as_ref().map(|disk| disk.read),
        written_bytes: disk.as_ref().map(|disk| disk.written),
        ..Usage::default()
    };
    Some(ProcessUsage {
        age_ms: uptime_ms.saturating_sub(start.uptime_ms.unwrap_or(supervisor.started_at_ms)),
        usage: usage.since(&start.used),
        mapped_kib,
        waits_for_profile,
    })
}

/// The login shell's parent leads the session. That tells it from what the profile has left in the background.
fn is_slow_login(pid: Pid, stat: &ProcessStat, uptime_ms: u64) -> bool {
    if stat.session != stat.parent || uptime_ms < stat.started_at_ms + SLOW_LOGIN_MS {
        return false;
    }
    let words = process_info::command_line(pid.as_raw().cast_unsigned()).unwrap_or_default();
    words
        .iter()
        .any(|word| word.to_string_lossy().contains(LOGIN_MARKER))
}
