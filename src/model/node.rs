//! Nodes: what each offers, what its worker observes, and why it may be out of service.

use super::{Gpu, GpuReading, Time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

/// What the head remembers of a worker.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub inventory: Inventory,
    /// Changes when the box reboots or loses its spool: whatever was not reported by then is gone.
    pub incarnation: String,
    pub withdrawal: Option<Withdrawal>,
    /// Cards that an admin has taken out, by index.
    pub drained_gpus: BTreeMap<u32, Withdrawal>,
}

/// What a node offers to jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Inventory {
    pub cpus: u32,
    pub memory_mib: u64,
    /// The size of the disk that has the jobs' `$TMPDIR`.
    #[serde(default)]
    pub scratch_mib: u64,
    pub gpus: Vec<Gpu>,
    /// What is wrong with the driver, and cards that it does not offer.
    #[serde(default)]
    pub gpu_problems: Vec<String>,
    /// Cards that labq leaves alone, with nothing wrong.
    #[serde(default)]
    pub gpu_notes: Vec<String>,
    pub features: Vec<String>,
    /// The programs that it has for running containers.
    #[serde(default)]
    pub container_runtimes: Vec<super::Runtime>,
    pub enforcement: Enforcement,
    pub accounts: Accounts,
    pub hostname: String,
    /// Where other nodes reach it.
    #[serde(default)]
    pub address: Option<String>,
    pub architecture: String,
    pub version: String,
}

/// Which limits the kernel holds jobs to on a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Enforcement {
    /// 1 or 2; absent without cgroups.
    pub cgroup_version: Option<u8>,
    /// Of `cpu`, `cores`, `memory`, `processes` and `gpus`; and `logins`, if those cannot compute on the GPUs.
    pub limits: Vec<String>,
}

/// Whose jobs a node runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Accounts {
    /// Everyone but root and system accounts.
    #[default]
    People,
    All,
    /// The worker is not root.
    Only(String),
}

/// Why a node takes no new work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Withdrawal {
    /// Its attempts were given up; otherwise they run to their end.
    pub down: bool,
    pub reason: WithdrawalReason,
    /// Absent if labq did it by itself.
    pub by: Option<String>,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum WithdrawalReason {
    /// In a person's own words.
    Given(String),
    Silent {
        silent_seconds: u64,
    },
}

/// Readings that change all the time, and are not stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Readings {
    /// The one-minute load average.
    pub load: Option<f64>,
    pub available_memory_mib: Option<u64>,
    /// How much of the memory that the node offers is taken by processes outside its jobs.
    #[serde(default)]
    pub outside_memory_mib: u64,
    /// What all jobs together can have of the scratch disk: what is free, and what they use of their `--tmp`.
    #[serde(default)]
    pub scratch_room_mib: u64,
}

/// All that a worker sees of its box at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub readings: Readings,
    pub gpus: Vec<GpuReading>,
    #[serde(default)]
    pub jobs: Vec<super::Progress>,
    /// What its forwarders know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forwarded: Vec<(super::AttemptId, super::RemoteStatus)>,
    /// The shared areas, by path.
    #[serde(default)]
    pub mounts: BTreeMap<String, super::Mount>,
}

impl Observation {
    /// A worker of the release before also sends a process's first operand, which may be a secret.
    pub fn without_arguments(mut self) -> Observation {
        let outsiders = self
            .gpus
            .iter_mut()
            .flat_map(|reading| &mut reading.outsiders);
        for command in outsiders.filter_map(|outsider| outsider.command.as_mut()) {
            command.truncate(command.find(' ').unwrap_or(command.len()));
        }
        self
    }

    pub fn gpu(&self, index: u32) -> Option<&GpuReading> {
        self.gpus.iter().find(|reading| reading.index == index)
    }
}

impl Inventory {
    /// Also if none is `wanted`.
    pub fn has_runtime(&self, wanted: &[super::Runtime]) -> bool {
        wanted.is_empty()
            || wanted
                .iter()
                .any(|one| self.container_runtimes.contains(one))
    }

    pub fn supported_gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(|gpu| gpu.is_supported())
    }
}

impl Accounts {
    pub fn admits(&self, user: &str) -> bool {
        match self {
            Accounts::People => user != "root",
            Accounts::All => true,
            Accounts::Only(only) => only == user,
        }
    }
}

/// Checks the name of a node, user, partition, feature or GPU type, which appear in paths, lists and variables.
pub fn check_name(what: &str, name: &str) -> Result<(), String> {
    let extra = if what == "user" { "._-@$\\" } else { "._-" };
    let plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
    if plain && (1..=64).contains(&name.len()) && !name.starts_with(['-', '.']) {
        return Ok(());
    }
    Err(format!(
        "{name:?} is not a {what} name; use up to 64 letters, digits, dots, dashes and underscores"
    ))
}
