//! What all attempts on this node have in common, and the [`Spec`] that follows from it for each launch.

use super::shared_logins;
use crate::{
    gpu::GpuMonitor,
    model::{Accounts, AttemptId},
    runner::{
        container::Runtimes,
        hooks::Hooks,
        scratch_disk::ScratchDisk,
        spool::{self, Claim, Spec},
        user_helpers::storage::StorageHelper,
    },
    wire::link::Launch,
    worker::{cores, hierarchy::Hierarchy, inventory::Machine, short_tmpdir},
};
use std::{collections::BTreeSet, path::PathBuf};

/// Left alone, JAX and TensorFlow take most of a card at once.
const SLICE_DEFAULTS: [(&str, &str); 2] = [
    ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
    ("TF_FORCE_GPU_ALLOW_GROWTH", "true"),
];

pub struct NodeSetup {
    pub spool: PathBuf,
    pub disk: ScratchDisk,
    /// Where jobs reach labq.
    pub url: String,
    pub hierarchy: Hierarchy,
    pub machine: Machine,
    /// False if more CPUs were declared than there are.
    pub pin_cores: bool,
    pub accounts: Accounts,
    pub hooks: Hooks,
    /// As of the last scan.
    pub runtimes: Runtimes,
}

impl NodeSetup {
    pub fn claim(&self, id: AttemptId) -> Claim {
        Claim::at(self.spool.join(id.to_string()))
    }

    /// Changes with a reboot or another spool, after which no earlier attempt can be running.
    pub fn incarnation(&self) -> String {
        let spool = self.spool.file_name().unwrap_or_default().display();
        format!("{}/{spool}", self.machine.boot_id)
    }

    pub fn storage_helper(&self) -> StorageHelper {
        StorageHelper {
            accounts: self.accounts.clone(),
            disk: self.disk.clone(),
        }
    }

    pub(super) fn spec_for(
        &self,
        mut launch: Launch,
        gpus: &GpuMonitor,
        taken_cores: &BTreeSet<usize>,
    ) -> Spec {
        let cpus = launch.share.cpus;
        let access = gpus.access(&launch.share.gpus, self.hierarchy.filters_gpus);
        let cores = if self.pin_cores && cpus > 0 {
            let is_free = |cpu| !taken_cores.contains(&cpu);
            cores::choose(
                &self.machine.cores,
                is_free,
                cpus as usize,
                &access.near_cores,
            )
        } else {
            Vec::new()
        };
        let cgroup =
            self.hierarchy
                .cgroup_for(launch.attempt, access.filter.is_some(), !cores.is_empty());
        let needs_quota = !cgroup.has("cpuset") && cpus < self.machine.parallelism;
        if launch.share.gpu_memory_mib.is_some() {
            for (name, value) in SLICE_DEFAULTS {
                launch.defaults.insert(name.to_string(), value.to_string());
            }
        }
        let dir = self.claim(launch.attempt).dir().display().to_string();
        launch.variables.insert(spool::VARIABLE.to_string(), dir);
        launch.variables.extend(access.variables);
        launch
            .variables
            .insert("LABQ_URL".to_string(), self.url.clone());
        Spec {
            format: spool::FORMAT,
            boot_id: self.machine.boot_id.clone(),
            accounts: self.accounts.clone(),
            disk: self.disk.clone(),
            disk_link: short_tmpdir::link_to(&self.disk),
            supervisor_cgroup: self.hierarchy.supervisor_cgroup.clone(),
            quota: needs_quota.then_some(cpus.max(1)),
            gpu_filter: access.filter,
            gpu_memory_limit: gpus.memory_limit(&launch.share),
            unset_variables: access
                .unset_variables
                .iter()
                .map(ToString::to_string)
                .collect(),
            hooks: match launch.forwarding {
                Some(_) => Hooks::default(),
                None => self.hooks.clone(),
            },
            runtimes: self.runtimes.clone(),
            shared_login: shared_logins::file_for(&self.spool, &launch),
            cgroup,
            cores,
            launch,
        }
    }
}
