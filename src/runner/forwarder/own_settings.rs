//! What a user adds to a cluster's settings, in `~/.config/labq/clusters.toml`.

use crate::{options::check_sbatch_arg, sys::places};
use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use std::{collections::BTreeMap, fs, path::PathBuf};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OwnSettings {
    pub sbatch_args: Vec<String>,
    pub setup: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    clusters: BTreeMap<String, OwnSettings>,
}

pub fn path() -> PathBuf {
    places::config_dir().join("clusters.toml")
}

pub fn read(cluster: &str) -> Result<OwnSettings> {
    let path = path();
    if !path.exists() {
        return Ok(OwnSettings::default());
    }
    let read = || {
        let text = fs::read_to_string(&path).context("cannot read it as UTF-8 text")?;
        let mut file: File = toml::from_str(&text)?;
        let own = file.clusters.remove(cluster).unwrap_or_default();
        for argument in &own.sbatch_args {
            check_sbatch_arg(argument).map_err(|why| anyhow!("sbatch_args: {why}"))?;
        }
        anyhow::Ok(own)
    };
    read().with_context(|| format!("in {}", path.display()))
}

/// Shell text that runs the lines, and ends the shell at the first that fails.
pub fn setup_script<'a>(lines: impl Iterator<Item = &'a String>) -> String {
    let guarded = |line: &String| {
        let line = super::connection::quote(line);
        format!("eval {line} || {{ echo 'labq: this set-up line failed:' {line} >&2; exit 1; }}\n")
    };
    lines.map(guarded).collect()
}
