//! The node's processes at one moment: how they are related, and what each has used.
//!
//! This reads `/proc` by hand, for two reasons. Accounting needs what sysinfo does not give: the CPU time of reaped
//! children, user and system time apart, start times finer than a second, and memory by kind. And supervisors list all
//! processes when a job or a step ends, which takes sysinfo over twice as long (2.9 ms against 1.2 for 100 processes).

use nix::{sys::time::TimeValLike, time::ClockId, unistd::Pid};
use std::{
    collections::{HashMap, HashSet},
    fs,
};

/// A process, as `/proc/PID/stat` has it.
#[derive(Debug, PartialEq)]
pub struct ProcessStat {
    pub parent: Pid,
    pub session: Pid,
    /// The number below `/dev/pts` of its controlling terminal.
    pub terminal: Option<u32>,
    pub own: CpuTime,
    pub of_reaped_children: CpuTime,
    /// On the clock of [`uptime_ms`].
    pub started_at_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuTime {
    pub user_ms: u64,
    pub system_ms: u64,
}

/// What a process and its reaped children have moved from and to disks.
pub struct DiskBytes {
    pub read: u64,
    pub written: u64,
}

pub struct ResidentMemory {
    /// Anonymous and shared memory, which the kernel cannot drop.
    pub needed_kib: u64,
    pub mapped_files_kib: u64,
}

pub struct ProcessTable {
    stats: HashMap<Pid, ProcessStat>,
    children: HashMap<Pid, Vec<Pid>>,
}

impl ProcessTable {
    pub fn read() -> ProcessTable {
        let mut table = ProcessTable {
            stats: HashMap::new(),
            children: HashMap::new(),
        };
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Ok(pid) = entry
                .file_name()
                .to_string_lossy()
                .parse()
                .map(Pid::from_raw)
                && let Some(stat) = read_file(pid, "stat").and_then(|line| parse_stat(&line))
            {
                table.children.entry(stat.parent).or_default().push(pid);
                table.stats.insert(pid, stat);
            }
        }
        table
    }

    pub fn get(&self, pid: Pid) -> Option<&ProcessStat> {
        self.stats.get(&pid)
    }

    /// All processes below the roots. Parents come before their children.
    pub fn descendants_of(&self, roots: &[Pid]) -> Vec<Pid> {
        let mut found = roots.to_vec();
        // A pid that was used again while the table was read could make a loop.
        let mut seen: HashSet<Pid> = roots.iter().copied().collect();
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            for &child in self.children.get(parent).into_iter().flatten() {
                if seen.insert(child) {
                    found.push(child);
                }
            }
            next += 1;
        }
        found.split_off(roots.len())
    }
}

/// A supervisor adopts orphans, so for it these are all of the job, even where there is no cgroup to list them.
pub fn own_descendants() -> Vec<Pid> {
    ProcessTable::read().descendants_of(&[Pid::this()])
}

pub fn uptime_ms() -> Option<u64> {
    let uptime = ClockId::CLOCK_BOOTTIME.now().ok()?;
    Some(uptime.num_milliseconds().unsigned_abs())
}

/// `None` where the kernel does not count them, or does not tell this process.
pub fn disk_bytes(pid: Pid) -> Option<DiskBytes> {
    let text = read_file(pid, "io")?;
    Some(DiskBytes {
        read: number_after("read_bytes:", &text)?,
        written: number_after("write_bytes:", &text)?,
    })
}

pub fn resident_memory(pid: Pid) -> Option<ResidentMemory> {
    let text = read_file(pid, "status")?;
    let kib = |key| number_after(key, &text).unwrap_or(0);
    Some(ResidentMemory {
        needed_kib: kib("RssAnon:") + kib("RssShmem:"),
        mapped_files_kib: kib("RssFile:"),
    })
}

fn read_file(pid: Pid, name: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/{name}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn number_after(key: &str, text: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}

fn parse_stat(line: &str) -> Option<ProcessStat> {
    // The second field is the command's name in parentheses, and may hold anything.
    let (_, rest) = line.rsplit_once(')')?;
    let fields: Vec<&str> = rest.split_whitespace().collect();
    // Fields are numbered as in proc_pid_stat(5).
    let pid = |field: usize| fields.get(field - 3)?.parse().ok().map(Pid::from_raw);
    let millis = |field: usize| fields.get(field - 3)?.parse().ok().map(ticks_to_ms);
    Some(ProcessStat {
        parent: pid(4)?,
        session: pid(6)?,
        terminal: fields.get(7 - 3)?.parse().ok().and_then(pseudo_terminal),
        own: CpuTime {
            user_ms: millis(14)?,
            system_ms: millis(15)?,
        },
        of_reaped_children: CpuTime {
            user_ms: millis(16)?,
            system_ms: millis(17)?,
        },
        started_at_ms: millis(22)?,
    })
}

fn pseudo_terminal(device: libc::dev_t) -> Option<u32> {
    const MAJOR: u32 = 136;
    (libc::major(device) == MAJOR).then(|| libc::minor(device))
}

fn ticks_to_ms(ticks: u64) -> u64 {
    // SAFETY: the call takes no pointer.
    let per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) };
    ticks * 1000 / per_second.unsigned_abs().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commands_name_cannot_shift_the_fields() {
        let line =
            "7 (a) S 9 (b) S 5 7 6 34819 -1 4194304 1 2 3 4 100 200 300 400 20 0 1 0 500 9 9";
        let times = |user, system| CpuTime {
            user_ms: ticks_to_ms(user),
            system_ms: ticks_to_ms(system),
        };
        let expected = ProcessStat {
            parent: Pid::from_raw(5),
            session: Pid::from_raw(6),
            terminal: Some(3),
            own: times(100, 200),
            of_reaped_children: times(300, 400),
            started_at_ms: ticks_to_ms(500),
        };
        assert_eq!(parse_stat(line), Some(expected));
    }
}
