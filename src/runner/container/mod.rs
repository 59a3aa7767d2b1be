//! Running a job's command in a container.
//!
//! In place of the command, a supervisor starts the helper [`COMMAND`] with a [`Plan`] in its environment. By then the
//! process is in the job's cgroup, is the user, and writes to the job's log. The helper unpacks the image unless it is
//! cached, runs the node's runtime on that folder, and ends with the container's status.

mod apptainer;
mod cache;
mod image;
mod plan;
mod podman;
mod process;
mod reference;
mod runtimes;

pub use plan::{PLAN_VARIABLE, Plan};
pub use process::spares;
pub use runtimes::Runtimes;

use crate::{
    explain,
    model::{OWN_EXECUTABLE, Runtime},
};
use anyhow::{Context, Result, ensure};
use std::{env, ffi::OsStr, os::unix::process::CommandExt, path::Path, process::Command};

pub const COMMAND: &str = "__container";

/// labq's own helpers stay outside the container, and start their programs with this in turn.
pub fn command(program: impl AsRef<OsStr>, in_container: bool) -> Command {
    if !in_container || program.as_ref() == OWN_EXECUTABLE {
        return Command::new(program);
    }
    let mut command = Command::new(OWN_EXECUTABLE);
    command.arg0("labq").arg(COMMAND).arg(program);
    command
}

/// Returns the exit status of the command `words`.
pub fn run(words: &[String]) -> Result<u8> {
    let plan = Plan::receive()?;
    // A runtime's helpers leave their parents, and must still be found.
    nix::sys::prctl::set_child_subreaper(true)?;
    let wanted = plan.options.runtimes();
    let (runtime, program) = plan
        .runtimes
        .choose(&wanted)
        .with_context(|| explain::no_runtime(&wanted, &plan.node))?;
    for mount in &plan.options.mounts {
        ensure!(
            Path::new(&mount.source).exists(),
            "there is no {} on {} to mount; correct --container-mounts",
            mount.source,
            plan.node
        );
    }
    if runtime == Runtime::Podman {
        podman::keep_mounts_private().context("cannot make a mount namespace")?;
    }
    let image = cache::obtain(&plan, runtime, program)?;
    let mut words = words.to_vec();
    // People's own shells are in few images.
    if let Some(first) = words.first_mut()
        && !plan.is_script
        && env::var("SHELL").is_ok_and(|shell| shell == *first)
        && !image.has(first)
    {
        *first = image.shell().to_string();
    }
    let state = process::state_folder(&plan)?;
    let command = match runtime {
        Runtime::Podman => podman::command(program, &plan, &image, state.path(), &words)?,
        _ => apptainer::command(program, &plan, &image, state.path(), &words)?,
    };
    process::run(command, runtime, plan.is_script)
}
