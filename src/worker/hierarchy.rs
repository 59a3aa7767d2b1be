//! Finding the place in the cgroup hierarchy for jobs' cgroups, and which limits can be enforced there. Cgroups are made
//! only below the worker's own, or in a scope that systemd has delegated.

use crate::{
    gpu::device_filter::DeviceFilter,
    model::{AttemptId, Enforcement},
    sys::cgroup::{Cgroup, write},
};
use nix::unistd::Uid;
use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

/// Each controller, and what the node then says that it limits.
const CONTROLLERS: [(&str, &str); 4] = [
    ("memory", "memory"),
    ("cpu", "cpu"),
    ("cpuset", "cores"),
    ("pids", "processes"),
];
/// Counts the memory of GPUs, from Linux 6.14 on.
const DEVICE_MEMORY: &str = "dmem";
const MOUNT: &str = "/sys/fs/cgroup";
/// On v2, a cgroup that hands controllers down may hold no process itself.
const LEAF: &str = "labq-supervisors";

#[derive(Default)]
pub struct Hierarchy {
    parent: Cgroup,
    /// Begins each cgroup's name, so that several workers can share a machine.
    prefix: String,
    /// Where supervisors go, if staying with the worker would end them with its service.
    pub supervisor_cgroup: Option<PathBuf>,
    pub filters_gpus: bool,
    /// An idle process that keeps the scope alive while it has no job, and exits with this process.
    placeholder: Option<Child>,
}

impl Hierarchy {
    pub fn prepare(prefix: &str) -> Hierarchy {
        let own = || Hierarchy {
            parent: cgroup_of("self", None)
                .map(|dir| delegate(&dir, std::process::id()))
                .unwrap_or_default(),
            ..Hierarchy::default()
        };
        let found = if !Path::new(MOUNT).join("cgroup.controllers").exists() {
            Hierarchy {
                parent: version_1(prefix),
                ..Hierarchy::default()
            }
        } else if Path::new("/run/systemd/system").exists() {
            // systemd owns the tree, so nothing is made outside what it has delegated.
            in_scope(prefix)
                .inspect_err(|error| tracing::warn!("systemd gave no cgroup for jobs: {error}"))
                .unwrap_or_default()
        } else {
            own()
        };
        let trial = found.parent.child(&format!("{prefix}-filter"));
        let filters_gpus = trial
            .make()
            .and_then(|()| DeviceFilter::trial().apply(&trial))
            .is_ok();
        trial.remove();
        Hierarchy {
            prefix: prefix.to_string(),
            filters_gpus,
            ..found
        }
    }

    /// Gets a new scope if the last has lost its placeholder, as when an admin stopped it to end every job.
    pub fn renew(&mut self) {
        if self
            .placeholder
            .as_mut()
            .is_some_and(|placeholder| !matches!(placeholder.try_wait(), Ok(None)))
        {
            match in_scope(&self.prefix) {
                Ok(renewed) => {
                    *self = Hierarchy {
                        filters_gpus: self.filters_gpus,
                        ..renewed
                    }
                }
                Err(error) => tracing::warn!("systemd gave no new cgroup for jobs: {error}"),
            }
        }
    }

    pub fn enforcement(&self) -> Enforcement {
        let limits = CONTROLLERS
            .iter()
            .filter(|(controller, _)| self.parent.has(controller));
        let version_1 = (!self.parent.controllers.is_empty()).then_some(1);
        Enforcement {
            cgroup_version: self.parent.unified.as_ref().map(|_| 2).or(version_1),
            limits: limits
                .map(|(_, limit)| *limit)
                .chain(self.filters_gpus.then_some("gpus"))
                .map(String::from)
                .collect(),
        }
    }

    /// A driver sets limits only for root and on v2. If the kernel has the controller, the cgroup must have it too.
    pub fn can_limit_gpu_memory(&self) -> bool {
        let controllers = fs::read_to_string(Path::new(MOUNT).join("cgroup.controllers"));
        let kernel_counts = controllers.is_ok_and(|names| names.contains(DEVICE_MEMORY));
        Uid::effective().is_root()
            && self.parent.unified.is_some()
            && (self.parent.has(DEVICE_MEMORY) || !kernel_counts)
    }

    pub fn cgroup_for(&self, attempt: AttemptId, filtered: bool, pinned: bool) -> Cgroup {
        let mut cgroup = self.parent.child(&format!("{}-{attempt}", self.prefix));
        cgroup.controllers.retain(|controller, _| {
            (filtered || controller != "devices") && (pinned || controller != "cpuset")
        });
        cgroup
    }
}

/// A process's folder for a v1 controller, or on v2. This reads `/proc` by hand, because sysinfo does not give it.
fn cgroup_of(process: &str, controller: Option<&str>) -> Option<PathBuf> {
    let lines = fs::read_to_string(format!("/proc/{process}/cgroup")).ok()?;
    let path = lines.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers
            .split(',')
            .any(|name| name == controller.unwrap_or_default())
            .then_some(path)
    })?;
    // A container may see only its own part of the tree, mounted as if it were the whole.
    let mount = Path::new(MOUNT).join(controller.unwrap_or_default());
    let mounts = fs::read_to_string("/proc/self/mountinfo").ok()?;
    let point = mount.canonicalize().ok()?;
    let root = mounts.lines().rev().find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let root = fields.next()?;
        let mount_point = Path::new(fields.next()?);
        (mount_point == point).then_some(root)
    })?;
    Some(point.join(Path::new(path).strip_prefix(root).ok()?))
}

fn can_make_children(dir: &Path, name: &str) -> bool {
    let probe = dir.join(format!("{name}-probe"));
    fs::create_dir_all(&probe)
        .and_then(|()| fs::remove_dir(&probe))
        .is_ok()
}

fn version_1(prefix: &str) -> Cgroup {
    let mut parent = Cgroup::default();
    let limiting = CONTROLLERS.map(|(controller, _)| controller);
    for controller in limiting.into_iter().chain(["devices"]) {
        if let Some(dir) = cgroup_of("self", Some(controller))
            && can_make_children(&dir, prefix)
        {
            parent.controllers.insert(controller.to_string(), dir);
        }
    }
    parent
}

/// Makes a v2 cgroup fit to be jobs' parent. With other processes than `occupant` in it, it can hand down no limits.
fn delegate(dir: &Path, occupant: u32) -> Cgroup {
    if !can_make_children(dir, &format!("labq-{occupant}")) {
        return Cgroup::default();
    }
    let read = |name: &str| fs::read_to_string(dir.join(name)).unwrap_or_default();
    let is_root = !dir.join("cgroup.type").exists();
    let move_to_leaf = || {
        fs::create_dir_all(dir.join(LEAF))
            .and_then(|()| write(&dir.join(LEAF).join("cgroup.procs"), occupant))
    };
    if is_root || (read("cgroup.procs").trim() == occupant.to_string() && move_to_leaf().is_ok()) {
        let limiting = CONTROLLERS.map(|(controller, _)| controller);
        for controller in limiting.into_iter().chain([DEVICE_MEMORY]) {
            _ = write(
                &dir.join("cgroup.subtree_control"),
                format!("+{controller}"),
            );
        }
    }
    let enabled = read("cgroup.subtree_control");
    let controllers = enabled
        .split_whitespace()
        .map(|controller| (controller.to_string(), dir.to_path_buf()));
    Cgroup {
        unified: Some(dir.to_path_buf()),
        controllers: controllers.collect(),
    }
}

/// Asks systemd for a scope, which a restart of the worker's service leaves alone.
///
/// Each start of the worker gets a new one: the last lives on until its jobs have ended.
fn in_scope(prefix: &str) -> io::Result<Hierarchy> {
    let is_root = Uid::effective().is_root();
    // Only root may move processes in from outside, so any other worker moves in itself and its children follow.
    let mut placeholder = None;
    if is_root {
        let idle = Command::new("cat")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        placeholder = Some(idle);
    }
    let occupant = placeholder.as_ref().map_or(std::process::id(), Child::id);
    let unit = format!("{prefix}-{occupant}.scope");
    let asked = Command::new("busctl")
        .args([
            if is_root { "--system" } else { "--user" },
            "call",
            "org.freedesktop.systemd1",
            "/org/freedesktop/systemd1",
        ])
        .args([
            "org.freedesktop.systemd1.Manager",
            "StartTransientUnit",
            "ssa(sv)a(sa(sv))",
            &unit,
            "fail",
            "4",
        ])
        .args([
            "PIDs",
            "au",
            "1",
            &occupant.to_string(),
            "Delegate",
            "b",
            "true",
            "TasksMax",
            "t",
            &u64::MAX.to_string(),
        ])
        .args(["CollectMode", "s", "inactive-or-failed", "0"])
        .output()?;
    if !asked.status.success() {
        return Err(io::Error::other(
            String::from_utf8_lossy(&asked.stderr).trim().to_string(),
        ));
    }
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(30) {
        if let Some(dir) = cgroup_of(&occupant.to_string(), None).filter(|dir| dir.ends_with(&unit))
        {
            let parent = delegate(&dir, occupant);
            return Ok(Hierarchy {
                parent,
                prefix: prefix.to_string(),
                supervisor_cgroup: is_root.then(|| dir.join(LEAF)),
                filters_gpus: false,
                placeholder,
            });
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err(io::Error::other(format!("{unit} did not appear")))
}
