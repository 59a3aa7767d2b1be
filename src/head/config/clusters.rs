//! Reads the `[clusters.NAME]` tables: other Slurm clusters that jobs may be forwarded to.

use super::values::duration;
use crate::{
    model::{RemoteCluster, RemoteLogin, Settings, check_name},
    options::check_sbatch_arg,
};
use serde::Deserialize;
use std::{collections::BTreeMap, num::NonZeroUsize};

const DEFAULT_FOLDER: &str = ".labq";
const DEFAULT_OVERFLOW_AFTER: u64 = 30 * 60;
const DEFAULT_MAX_JOBS: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterTable {
    ssh: String,
    #[serde(default)]
    sbatch_args: Vec<String>,
    #[serde(default)]
    setup: Vec<String>,
    #[serde(default)]
    gpu_types: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "duration")]
    overflow_after: Option<u64>,
    max_jobs: Option<NonZeroUsize>,
    folder: Option<String>,
}

impl ClusterTable {
    pub fn add_to(self, settings: &mut Settings, name: &str) -> Result<(), String> {
        check_name("cluster", name)?;
        if ["all", "none", &settings.cluster_name].contains(&name) {
            return Err(format!(
                "{name} already means this lab; choose another name"
            ));
        }
        let ssh = self.ssh.trim().to_string();
        if ssh.is_empty() || ssh.starts_with('-') || ssh.contains(char::is_whitespace) {
            return Err(
                "ssh must be one host, such as \"campus\" or \"ssh://login.example.edu:2222\"; \
                 further settings go into each user's ~/.ssh/config"
                    .into(),
            );
        }
        for argument in &self.sbatch_args {
            check_sbatch_arg(argument).map_err(|why| format!("sbatch_args: {why}"))?;
        }
        let cluster = RemoteCluster {
            login: RemoteLogin {
                ssh,
                folder: self.folder.unwrap_or_else(|| DEFAULT_FOLDER.into()),
            },
            sbatch_args: self.sbatch_args,
            setup: self.setup,
            gpu_types: self.gpu_types,
            overflow_after: self.overflow_after.unwrap_or(DEFAULT_OVERFLOW_AFTER),
            max_jobs: self.max_jobs.map_or(DEFAULT_MAX_JOBS, NonZeroUsize::get),
        };
        settings.clusters.insert(name.to_string(), cluster);
        Ok(())
    }
}
