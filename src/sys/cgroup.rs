//! One cgroup, on v2 or v1: its limits, its processes and what they have used. Callers need not know the version, or
//! whether the node has cgroups at all.

use nix::unistd::{AccessFlags, Uid, access};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

const PERIOD_MICROSECONDS: u64 = 100_000;

/// With neither a unified folder nor controllers, it stands for "no cgroups" and does nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cgroup {
    /// Its folder on v2.
    pub unified: Option<PathBuf>,
    /// The folder for each controller that can be used. On v2 they are all the same.
    pub controllers: BTreeMap<String, PathBuf>,
}

/// What had run out when the kernel killed a process.
#[derive(Clone, Copy, PartialEq)]
pub enum OomKill {
    OwnLimit,
    WholeBox,
}

pub struct Limits<'a> {
    pub memory_mib: u64,
    pub processes: u64,
    pub cores: &'a [usize],
    pub quota: Option<u32>,
}

/// Unlike `fs::write`, it creates nothing, and its error names the file.
pub fn write(path: &Path, value: impl ToString) -> io::Result<()> {
    let written = OpenOptions::new()
        .write(true)
        .open(path)
        .and_then(|mut file| file.write_all(value.to_string().as_bytes()));
    written.map_err(|error| naming(path, error))
}

fn number_after(key: &str, text: &str) -> Option<u64> {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))?
        .parse()
        .ok()
}

impl Cgroup {
    pub fn child(&self, name: &str) -> Cgroup {
        Cgroup {
            unified: self.unified.as_ref().map(|dir| dir.join(name)),
            controllers: self
                .controllers
                .iter()
                .map(|(controller, dir)| (controller.clone(), dir.join(name)))
                .collect(),
        }
    }

    pub fn has(&self, controller: &str) -> bool {
        self.controllers.contains_key(controller)
    }

    /// Whether this process could make cgroups below it or beside it.
    pub fn is_writable(&self) -> bool {
        let may_write = |dir: &&PathBuf| access(*dir, AccessFlags::W_OK).is_ok();
        Uid::effective().is_root() || self.dirs().iter().any(may_write)
    }

    fn dirs(&self) -> Vec<&PathBuf> {
        let mut dirs: Vec<_> = self
            .unified
            .iter()
            .chain(self.controllers.values())
            .collect();
        dirs.sort_by_key(|dir| dir.as_os_str());
        dirs.dedup_by_key(|dir| dir.as_os_str());
        dirs
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.controllers.get(name.split('.').next()?)?.join(name))
    }

    /// Does nothing without the file's controller.
    fn set(&self, name: &str, value: impl ToString) -> io::Result<()> {
        self.file(name).map_or(Ok(()), |path| write(&path, value))
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.file(name)?).ok()
    }

    /// Makes the cgroup, without limits.
    pub fn make(&self) -> io::Result<()> {
        for dir in self.dirs() {
            fs::create_dir(dir).map_err(|error| naming(dir, error))?;
        }
        Ok(())
    }

    pub fn make_with(&self, limits: &Limits) -> io::Result<()> {
        self.make()?;
        let bytes = limits.memory_mib << 20;
        let quota = limits
            .quota
            .map(|cpus| u64::from(cpus) * PERIOD_MICROSECONDS);
        // The swap files are missing on a kernel that does not account for swap.
        if self.unified.is_some() {
            self.set("memory.max", bytes)?;
            _ = self.set("memory.swap.max", 0);
            self.set("memory.oom.group", 1)?;
            if let Some(quota) = quota {
                self.set("cpu.max", format!("{quota} {PERIOD_MICROSECONDS}"))?;
            }
        } else {
            self.set("memory.limit_in_bytes", bytes)?;
            if self.set("memory.memsw.limit_in_bytes", bytes).is_err() {
                self.set("memory.swappiness", 0)?;
            }
            if let Some(quota) = quota {
                self.set("cpu.cfs_quota_us", quota)?;
            }
            if let Some(parent) = self.controllers.get("cpuset").and_then(|dir| dir.parent()) {
                for name in ["cpuset.mems", "cpuset.cpus"] {
                    self.set(name, fs::read_to_string(parent.join(name))?)?;
                }
            }
        }
        if !limits.cores.is_empty() {
            let cores: Vec<String> = limits.cores.iter().map(usize::to_string).collect();
            self.set("cpuset.cpus", cores.join(","))?;
        }
        self.set("pids.max", limits.processes)
    }

    /// Moves the calling process in, which must have one thread.
    pub fn join(&self) -> io::Result<()> {
        let file = self.by_version("cgroup.procs", "tasks");
        for dir in self.dirs() {
            write(&dir.join(file), 0)?;
        }
        Ok(())
    }

    /// `None` without cgroups.
    pub fn processes(&self) -> Option<Vec<Pid>> {
        let file = self.dirs().first()?.join("cgroup.procs");
        let listed = fs::read_to_string(file).unwrap_or_default();
        let pids = listed.lines().filter_map(|line| line.parse().ok());
        Some(pids.filter(|&pid| pid > 0).map(Pid::from_raw).collect())
    }

    pub fn kill(&self) {
        if let Some(dir) = &self.unified
            && write(&dir.join("cgroup.kill"), 1).is_ok()
        {
            return;
        }
        // Otherwise a fork bomb could outrun the list.
        _ = self.set("pids.max", 0);
        for pid in self.processes().unwrap_or_default() {
            _ = kill(pid, Signal::SIGKILL);
        }
    }

    /// False while a process is still inside.
    pub fn remove(&self) -> bool {
        let mut is_gone = true;
        for dir in self.dirs() {
            is_gone &= remove_tree(dir);
        }
        is_gone
    }

    /// `None` unless the kernel has killed one of its processes for want of memory.
    pub fn oom_kill(&self) -> Option<OomKill> {
        let events = self.read(self.by_version("memory.events", "memory.oom_control"))?;
        if number_after("oom_kill", &events)? == 0 {
            return None;
        }
        let reached_limit = match number_after("oom", &events) {
            Some(times) => times > 0,
            None => self.came_near_v1_limit(),
        };
        Some(if reached_limit {
            OomKill::OwnLimit
        } else {
            OomKill::WholeBox
        })
    }

    /// v1 does not count how often an allocation failed at the limit.
    fn came_near_v1_limit(&self) -> bool {
        let number = |name: &str| self.read(name)?.trim().parse::<u64>().ok();
        let peak =
            number("memory.max_usage_in_bytes").max(number("memory.memsw.max_usage_in_bytes"));
        peak >= number("memory.limit_in_bytes").map(|limit| limit / 10 * 9)
    }

    /// As the kernel counts it against the limit, page cache included.
    pub fn peak_bytes(&self) -> Option<u64> {
        let text = self.read(self.by_version("memory.peak", "memory.max_usage_in_bytes"))?;
        text.trim().parse().ok()
    }

    /// What the job could not do without just now, which leaves out the page cache.
    pub fn needed_bytes(&self) -> Option<u64> {
        let keys = self.by_version(["anon", "shmem"], ["total_rss", "total_shmem"]);
        let text = self.read("memory.stat")?;
        keys.into_iter().map(|key| number_after(key, &text)).sum()
    }

    fn by_version<T>(&self, on_v2: T, on_v1: T) -> T {
        if self.unified.is_some() { on_v2 } else { on_v1 }
    }
}

fn remove_tree(dir: &Path) -> bool {
    if fs::remove_dir(dir).is_ok() || !dir.exists() {
        return true;
    }
    // A job of root's, such as a container runtime, may have made cgroups of its own.
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        if entry.path().is_dir() && !remove_tree(&entry.path()) {
            return false;
        }
    }
    fs::remove_dir(dir).is_ok()
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
