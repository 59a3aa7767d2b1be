//! Measuring the box: the CPUs and memory that it has, and how busy it is. The figures come from sysinfo, except for the
//! boot id and ZFS's cache, which sysinfo does not give.

use super::cores;
use crate::{
    model::{Accounts, Enforcement, Gpus, Inventory, Readings, VERSION},
    runner::container::Runtimes,
    sys::places,
};
use anyhow::{Context, Result};
use nix::{
    sched::{CpuSet, sched_getaffinity},
    unistd::Pid,
};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// Smaller changes in the memory used outside jobs are noise.
const MEMORY_STEP_MIB: u64 = 256;

/// What the command line says in place of measuring.
#[derive(Default)]
pub struct Declared {
    pub cpus: Option<u32>,
    pub memory_mib: Option<u64>,
    pub gpus: Option<Gpus>,
    pub features: Vec<String>,
    pub address: Option<String>,
}

pub struct Machine {
    /// The CPUs that this process may run on, by physical core.
    pub cores: Vec<Vec<usize>>,
    /// Fewer than those, if a container has a quota.
    pub parallelism: u32,
    pub memory_mib: u64,
    pub boot_id: String,
}

fn memory() -> Result<System, sysinfo::Error> {
    System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    )
}

/// A twentieth, within bounds: for the kernel, the daemons and people's shells.
fn system_reserve(memory_mib: u64) -> u64 {
    (memory_mib / 20).clamp(512, 16 << 10).min(memory_mib / 2)
}

impl Machine {
    pub fn measure() -> Result<Machine> {
        let allowed = sched_getaffinity(Pid::from_raw(0)).context("cannot count the CPUs")?;
        let system = memory().context("cannot measure the memory")?;
        let bytes = system
            .cgroup_limits()
            .map_or(u64::MAX, |limits| limits.total_memory)
            .min(system.total_memory());
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .context("cannot read the boot id")?;
        Ok(Machine {
            cores: cores::by_core(
                &(0..CpuSet::count())
                    .filter(|&cpu| allowed.is_set(cpu) == Ok(true))
                    .collect::<Vec<_>>(),
            ),
            parallelism: std::thread::available_parallelism()?.get().try_into()?,
            memory_mib: bytes >> 20,
            boot_id: boot_id.trim().to_string(),
        })
    }

    /// Without the cards, which come and go.
    pub fn inventory(
        &self,
        declared: &Declared,
        enforcement: Enforcement,
        accounts: Accounts,
    ) -> Inventory {
        Inventory {
            cpus: declared.cpus.unwrap_or(self.parallelism),
            memory_mib: declared
                .memory_mib
                .unwrap_or(self.memory_mib - system_reserve(self.memory_mib)),
            scratch_mib: 0,
            gpus: Vec::new(),
            gpu_problems: Vec::new(),
            gpu_notes: Vec::new(),
            features: declared.features.clone(),
            container_runtimes: Runtimes::find().kinds(),
            enforcement,
            accounts,
            hostname: places::hostname(),
            address: Some(
                declared
                    .address
                    .clone()
                    .unwrap_or_else(|| places::own_address().to_string()),
            ),
            architecture: std::env::consts::ARCH.to_string(),
            version: VERSION.to_string(),
        }
    }
}

/// `offered_mib` is absent if it was declared, and so need not be what the box has.
pub fn readings(
    offered_mib: Option<u64>,
    in_jobs_mib: impl Fn() -> u64,
    scratch_room_mib: u64,
) -> Readings {
    let available = memory().ok().map(|system| system.available_memory() >> 20);
    let short = offered_mib
        .zip(available)
        .map_or(0, |(offered, available)| offered.saturating_sub(available));
    let outside = if short > 0 {
        short.saturating_sub(in_jobs_mib() + zfs_cache_mib().unwrap_or(0))
    } else {
        0
    };
    Readings {
        load: System::load_average().ok().map(|load| load.one),
        available_memory_mib: available,
        outside_memory_mib: outside - outside % MEMORY_STEP_MIB,
        scratch_room_mib,
    }
}

/// ZFS gives its cache back on demand, yet the kernel does not count it as available.
fn zfs_cache_mib() -> Option<u64> {
    let stats = std::fs::read_to_string("/proc/spl/kstat/zfs/arcstats").ok()?;
    let stat = |name: &str| {
        stats.lines().find_map(|line| {
            line.strip_prefix(name)?
                .split_whitespace()
                .last()?
                .parse::<u64>()
                .ok()
        })
    };
    Some(stat("size ")?.saturating_sub(stat("c_min ")?) >> 20)
}
