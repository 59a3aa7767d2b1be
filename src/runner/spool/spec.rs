//! What the worker tells a supervisor to run. A spec of a later format is never taken for one of this release's.

use crate::{
    gpu::{device_filter::DeviceFilter, memory_limit::MemoryLimit},
    model::Accounts,
    runner::{container::Runtimes, hooks::Hooks, scratch_disk::ScratchDisk},
    sys::cgroup::Cgroup,
    wire::link::Launch,
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Of all files in an attempt's folder. A release raises it if an earlier one would misread them.
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub format: u32,
    pub boot_id: String,
    pub launch: Launch,
    pub accounts: Accounts,
    pub disk: ScratchDisk,
    /// A link with a short path to the disk's folder.
    #[serde(default)]
    pub disk_link: Option<PathBuf>,
    /// The job's own, which the supervisor makes and removes.
    pub cgroup: Cgroup,
    /// The cgroup that the supervisor moves to, so as to outlive the worker's service.
    #[serde(rename = "refuge")]
    pub supervisor_cgroup: Option<PathBuf>,
    /// Empty if the job is not pinned.
    pub cores: Vec<usize>,
    /// How many CPUs' worth of time it may use, where no cpuset confines it.
    pub quota: Option<u32>,
    pub gpu_filter: Option<DeviceFilter>,
    pub gpu_memory_limit: Option<MemoryLimit>,
    /// These are taken out of the submitted environment.
    #[serde(default)]
    pub unset_variables: Vec<String>,
    #[serde(default)]
    pub hooks: Hooks,
    #[serde(default)]
    pub runtimes: Runtimes,
    /// The file in which an array's tasks on this node share their login environment.
    #[serde(default)]
    pub shared_login: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum SpecError {
    #[error("its spec is missing or torn")]
    Unreadable,
    #[error(
        "a newer labq wrote it, in format {0}, and this one reads up to format {FORMAT}; upgrade labq"
    )]
    LaterFormat(u32),
}

/// The one field that every format has.
#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

impl Spec {
    /// The attempt's `$TMPDIR`, by the name that the job knows.
    pub fn tmpdir(&self) -> PathBuf {
        let folder = self.disk_link.as_ref().unwrap_or(&self.disk.0);
        ScratchDisk(folder.clone()).tmpdir(self.launch.attempt)
    }

    pub(super) fn parse(json: &[u8]) -> Result<Spec, SpecError> {
        if let Ok(spec) = serde_json::from_slice::<Spec>(json)
            && spec.format <= FORMAT
        {
            return Ok(spec);
        }
        match serde_json::from_slice(json) {
            Ok(Versioned { format }) if format > FORMAT => Err(SpecError::LaterFormat(format)),
            _ => Err(SpecError::Unreadable),
        }
    }
}
