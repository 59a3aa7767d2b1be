//! Tests of Slurm's commands, and the two-node lab and helpers that they share.

mod batch;
mod clients;
mod control;
mod differential;
mod heterogeneous;
mod json;
mod listings;
mod manual;
pub mod reference;
mod small_commands;
mod step_bindings;
mod step_endings;
mod step_layouts;
mod step_streams;
mod step_survival;
mod terminals;
mod tools;
mod values;

use crate::lab::{Lab, until};

const CONFIG: &str = "[defaults]
mem_per_cpu = '100M'
kill_grace = '1s'
reattach_grace = '5m'
[partitions.main]
default = true
[partitions.short]
max_time = '10m'
aliases = ['debug']";

/// `n1` has two GPUs and `n2` none. Slurm's commands are first on PATH.
fn lab() -> Lab {
    lab_with(CONFIG)
}

/// What has lost its client is cancelled after three seconds.
fn lab_with_short_reattach_grace() -> Lab {
    lab_with(&CONFIG.replace("'5m'", "'3s'"))
}

fn lab_with(config: &str) -> Lab {
    let lab = Lab::with_head(config);
    lab.add_worker(
        "n1",
        "--cpus 4 --mem 4G --gpus a100:2 --features big --address 127.0.0.11",
    );
    lab.add_worker("n2", "--cpus 4 --mem 4G --address 127.0.0.12");
    lab.labq("slurm-links ../bin").ok();
    lab
}

impl Lab {
    /// Runs a script as a job, and returns its output.
    #[track_caller]
    fn in_job(&self, options: &str, script: &str) -> String {
        self.output_of(options, &format!("set -eo pipefail\n{script}"))
    }

    #[track_caller]
    pub fn assert_prints(&self, line: &str, wanted: &str) {
        assert_eq!(self.shell(line).ok(), wanted, "{line}");
    }

    #[track_caller]
    fn await_output(&self, line: &str, wanted: &str) {
        until(&format!("`{line}` prints {wanted:?}"), || {
            self.shell(line).ok() == wanted
        });
    }
}
