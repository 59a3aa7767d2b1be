//! Processes: whose they are, how they are related, and what a parent does with its children.

use crate::model::{Exit, Usage, sum_of_known};
use nix::{
    poll::{PollFd, PollTimeout, poll},
    sys::{
        resource::{UsageWho, getrusage},
        time::TimeValLike,
    },
    time::ClockId,
    unistd::{Pid, Uid, User},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufRead, BufReader},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    time::Instant,
};

fn parent_of(pid: i32) -> Option<i32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The command's name comes first, in parentheses, and may hold anything.
    String::from_utf8_lossy(&stat)
        .rsplit_once(')')?
        .1
        .split_whitespace()
        .nth(1)?
        .parse()
        .ok()
}

/// The supervisor adopts orphans, so these are all of the job even where there is no cgroup to list them.
pub fn descendants() -> Vec<Pid> {
    descendants_of(vec![Pid::this()])
}

/// Parents come before their children.
pub fn descendants_of(roots: Vec<Pid>) -> Vec<Pid> {
    let pids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let mut others: Vec<(i32, i32)> = pids
        .filter_map(|pid| Some((pid, parent_of(pid)?)))
        .collect();
    let mut family = roots.iter().map(|root| root.as_raw()).collect::<Vec<_>>();
    let mut next = 0;
    while let Some(&parent) = family.get(next) {
        family.extend(
            others
                .extract_if(.., |(_, of)| *of == parent)
                .map(|(pid, _)| pid),
        );
        next += 1;
    }
    family
        .into_iter()
        .skip(roots.len())
        .map(Pid::from_raw)
        .collect()
}

/// A shell that controls jobs has to ignore TTOU, and little else does.
pub fn is_idle_shell(pid: Pid) -> bool {
    crate::sys::signals::is_ignored_by(pid, libc::SIGTTOU) && descendants_of(vec![pid]).is_empty()
}

pub fn ancestors(pid: u32) -> Vec<u32> {
    // The bound is for a loop, which ids that are reused during the walk could make.
    let line = std::iter::successors(i32::try_from(pid).ok(), |&pid| parent_of(pid))
        .skip(1)
        .take(256);
    line.map(i32::unsigned_abs).collect()
}

/// The program's name alone: any argument may be a secret. Programs that retitle themselves join theirs with spaces.
pub fn program(pid: u32) -> Option<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let line = String::from_utf8_lossy(&line);
    let path = line
        .split(|c: char| c == '\0' || c.is_whitespace())
        .next()
        .filter(|path| !path.is_empty())?;
    Some(format!("{:.40}", path.rsplit('/').next()?))
}

/// Remembers names, since each may cost a trip to a directory server.
#[derive(Default)]
pub struct Owners(BTreeMap<u32, String>);

impl Owners {
    pub fn of(&mut self, pid: u32) -> Option<String> {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let uid = String::from_utf8_lossy(&status)
            .split_once("\nUid:")?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()?;
        let name = || {
            User::from_uid(Uid::from_raw(uid))
                .ok()
                .flatten()
                .map_or(format!("uid {uid}"), |user| user.name)
        };
        Some(self.0.entry(uid).or_insert_with(name).clone())
    }
}

#[derive(Default)]
pub struct Reaped {
    pub ended: Vec<(i32, Exit)>,
    pub children_left: bool,
    /// The peak memory of the largest process among those that ended, and those that they had reaped.
    pub largest_kib: u64,
}

pub fn reap() -> Reaped {
    let mut reaped = Reaped::default();
    loop {
        // SAFETY: `rusage` is all numbers.
        let mut status = 0;
        let mut used = unsafe { std::mem::zeroed::<libc::rusage>() };
        // SAFETY: both outlive the call. nix's wrapper loses a child that a real-time signal ended.
        reaped.ended.push(
            match unsafe { libc::wait4(-1, &mut status, libc::WNOHANG, &mut used) } {
                pid @ 1.. if libc::WIFEXITED(status) => {
                    (pid, Exit::Code(libc::WEXITSTATUS(status)))
                }
                pid @ 1.. => (pid, Exit::Signal(libc::WTERMSIG(status))),
                none => {
                    return Reaped {
                        children_left: none == 0,
                        ..reaped
                    };
                }
            },
        );
        reaped.largest_kib = reaped.largest_kib.max(used.ru_maxrss.unsigned_abs());
    }
}

/// A supervisor as it takes up a job. The kernel's counters for it include the jobs that it had before.
#[derive(Serialize, Deserialize)]
pub struct Beginning {
    pub pid: u32,
    /// Absent if the job is as old as the process.
    pub uptime_ms: Option<u64>,
    pub used: Usage,
}

impl Beginning {
    pub fn now() -> Beginning {
        let uptime_ms = ClockId::CLOCK_BOOTTIME
            .now()
            .ok()
            .map(|time| time.num_milliseconds().unsigned_abs());
        let own = usage_of(UsageWho::RUSAGE_SELF);
        let children = usage_of_children();
        // /proc adds a process's own reads and writes to its children's.
        let read_bytes = sum_of_known([own.read_bytes, children.read_bytes]);
        let written_bytes = sum_of_known([own.written_bytes, children.written_bytes]);
        Beginning {
            pid: std::process::id(),
            uptime_ms,
            used: Usage {
                read_bytes,
                written_bytes,
                ..children
            },
        }
    }

    pub fn of_new_process(pid: u32) -> Beginning {
        Beginning {
            pid,
            uptime_ms: None,
            used: Usage::default(),
        }
    }
}

/// The peak is that of the largest single process.
pub fn usage_of_children() -> Usage {
    usage_of(UsageWho::RUSAGE_CHILDREN)
}

fn usage_of(who: UsageWho) -> Usage {
    getrusage(who).map_or(Usage::default(), |used| Usage {
        user_cpu_ms: Some(used.user_time().num_milliseconds().unsigned_abs()),
        system_cpu_ms: Some(used.system_time().num_milliseconds().unsigned_abs()),
        peak_memory_kib: Some(used.max_rss().unsigned_abs()),
        read_bytes: Some(used.block_reads().unsigned_abs() * 512),
        written_bytes: Some(used.block_writes().unsigned_abs() * 512),
        ..Usage::default()
    })
}

/// Returns when a source is ready, or at `until`.
pub fn wait_for(mut sources: Vec<PollFd>, until: Instant) -> io::Result<()> {
    let millis = until
        .saturating_duration_since(Instant::now())
        .as_micros()
        .div_ceil(1000);
    match poll(
        &mut sources,
        PollTimeout::from(u16::try_from(millis).unwrap_or(u16::MAX)),
    ) {
        Ok(_) | Err(nix::Error::EINTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// A socket that does not block, and brings a message a line.
pub struct Lines {
    reader: BufReader<UnixStream>,
    /// The part of a line that has arrived.
    line: Vec<u8>,
    is_open: bool,
}

impl Lines {
    pub fn new(stream: UnixStream) -> Lines {
        Lines {
            reader: BufReader::new(stream),
            line: Vec::new(),
            is_open: true,
        }
    }

    pub fn stream(&self) -> &UnixStream {
        self.reader.get_ref()
    }

    /// `None` once the other side has gone.
    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.is_open.then(|| self.stream().as_fd())
    }

    pub fn read_lines(&mut self) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        while self.is_open {
            match self.reader.read_until(b'\n', &mut self.line) {
                Ok(1..) => lines.push(std::mem::take(&mut self.line)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Ok(0) | Err(_) => self.is_open = false,
            }
        }
        lines
    }

    /// A later release may say what this one does not know, which is passed over.
    pub fn read<T: DeserializeOwned>(&mut self) -> Vec<T> {
        self.read_lines()
            .iter()
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()
    }
}

/// Closes what leaked from the worker's parent. It must come before anything is opened.
pub fn close_inherited() {
    // SAFETY: nothing in this process owns a descriptor above 2 yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}
