//! The box's processes at one moment, and what the family under each has used.

use crate::{
    model::Usage,
    runner::{Beginning, LOGIN_MARKER},
};
use procfs::{
    Current, Uptime,
    process::{Process, Stat},
};
use std::collections::HashMap;

const SLOW_LOGIN_MS: u64 = 1000;

pub struct Census {
    stats: HashMap<u32, Stat>,
    children: HashMap<u32, Vec<u32>>,
    uptime_ms: u64,
}

pub struct Family {
    pub age_ms: u64,
    /// Its peak of memory is what it has just now.
    pub usage: Usage,
    /// The most of files that any one process has mapped. That is page cache, and the kernel's own peak includes it.
    pub mapped_kib: u64,
    pub waits_for_profile: bool,
}

fn millis(ticks: u64) -> u64 {
    ticks * 1000 / procfs::ticks_per_second().max(1)
}

impl Census {
    pub fn take() -> Census {
        let uptime_ms = Uptime::current().map_or(0, |now| (now.uptime * 1000.0) as u64);
        let mut census = Census {
            stats: HashMap::new(),
            children: HashMap::new(),
            uptime_ms,
        };
        for stat in procfs::process::all_processes()
            .into_iter()
            .flatten()
            .filter_map(|process| process.ok()?.stat().ok())
        {
            census
                .children
                .entry(stat.ppid.unsigned_abs())
                .or_default()
                .push(stat.pid.unsigned_abs());
            census.stats.insert(stat.pid.unsigned_abs(), stat);
        }
        census
    }

    /// The root is labq's own, so of it only the children that it has reaped count.
    pub fn family(&self, beginning: &Beginning) -> Option<Family> {
        let root = beginning.pid;
        let own = self.stats.get(&root)?;
        let mut user = own.cutime.unsigned_abs();
        let mut system = own.cstime.unsigned_abs();
        let mut memory_kib = 0;
        let mut mapped_kib = 0;
        let mut waits_for_profile = false;
        let io_of = |pid: i32| {
            Process::new(pid)
                .and_then(|process| process.io())
                .ok()
                .map(|io| (io.read_bytes, io.write_bytes))
        };
        let mut io = io_of(own.pid);
        let mut unseen = self.children.get(&root).cloned().unwrap_or_default();
        while let Some(pid) = unseen.pop() {
            // A pid that was used again during the count could make a ring.
            unseen.extend(
                self.children
                    .get(&pid)
                    .into_iter()
                    .flatten()
                    .filter(|&&child| child != root),
            );
            let stat = &self.stats[&pid];
            waits_for_profile |= self.is_slow_login(stat);
            user += stat.utime + stat.cutime.unsigned_abs();
            system += stat.stime + stat.cstime.unsigned_abs();
            io = io.map(|(read, written)| {
                io_of(stat.pid).map_or((read, written), |more| (read + more.0, written + more.1))
            });
            if let Ok(status) = Process::new(stat.pid).and_then(|process| process.status()) {
                memory_kib += status.rssanon.unwrap_or(0) + status.rssshmem.unwrap_or(0);
                mapped_kib = status.rssfile.unwrap_or(0).max(mapped_kib);
            }
        }
        let (read_bytes, written_bytes) = io.unzip();
        let usage = Usage {
            user_cpu_ms: Some(millis(user)),
            system_cpu_ms: Some(millis(system)),
            peak_memory_kib: Some(memory_kib),
            read_bytes,
            written_bytes,
            ..Usage::default()
        };
        let age_ms = self
            .uptime_ms
            .saturating_sub(beginning.uptime_ms.unwrap_or(millis(own.starttime)));
        Some(Family {
            age_ms,
            usage: usage.since(&beginning.used),
            mapped_kib,
            waits_for_profile,
        })
    }

    /// The shell's parent leads the session. That tells it from what the profile has left in the background.
    fn is_slow_login(&self, stat: &Stat) -> bool {
        let words = || {
            Process::new(stat.pid)
                .and_then(|process| process.cmdline())
                .unwrap_or_default()
        };
        stat.session == stat.ppid
            && self.uptime_ms >= millis(stat.starttime) + SLOW_LOGIN_MS
            && words().iter().any(|word| word.contains(LOGIN_MARKER))
    }
}
