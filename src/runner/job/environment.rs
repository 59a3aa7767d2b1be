//! The environment of a job's process. Nothing of the worker's own gets into it.
//!
//! Later sources win: labq's defaults, the login environment, what was submitted, and the job's own variables.

use super::{
    login::Login,
    workspace::{self, path_error},
};
use crate::{
    model::{Ending, ULIMIT_PREFIX},
    runner::spool::Spec,
    sys::{account::Account, ulimits},
};
use anyhow::Context;
use nix::unistd::{Gid, Pid, Uid};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

/// Has the `TMPDIR` that labq chose, which tells it from one that the script set.
pub const CHOSEN_TMPDIR: &str = "LABQ_JOB_TMPDIR";

/// Also sets the limits that came with the variables. `folder` is the one that the process has entered.
pub fn set(
    command: &mut Command,
    spec: &Spec,
    account: &Account,
    submitted: &BTreeMap<String, String>,
    login: &Login,
    folder: &Path,
) -> Result<(), Ending> {
    let of_login = login
        .variables(account)
        .map_err(|error| path_error("get the login environment from", &account.shell, error))?;
    command
        .env_clear()
        .envs(&spec.launch.defaults)
        .envs(of_login);
    command
        .envs(
            submitted
                .iter()
                .filter(|(name, _)| !name.starts_with(ULIMIT_PREFIX)),
        )
        .envs(&spec.launch.variables)
        .env("SLURM_JOB_UID", Uid::current().to_string())
        .env("SLURM_JOB_GID", Gid::current().to_string())
        .env("SLURM_TASK_PID", Pid::this().to_string())
        .env("PWD", folder);
    for name in &spec.unset_variables {
        command.env_remove(name);
    }
    set_folders(command, spec, submitted);
    ulimits::take_on(submitted);
    Ok(())
}

fn set_folders(command: &mut Command, spec: &Spec, submitted: &BTreeMap<String, String>) {
    let attempt = spec.launch.attempt;
    let inherited = submitted
        .get(CHOSEN_TMPDIR)
        .filter(|path| Path::new(path).ends_with(attempt.to_string()));
    let set_by_script = inherited
        .zip(submitted.get("TMPDIR"))
        .is_some_and(|(chosen, now)| chosen != now);
    if !set_by_script && !spec.launch.own_tmpdir {
        command.env("TMPDIR", spec.tmpdir());
    }
    command.env(CHOSEN_TMPDIR, spec.tmpdir());
    if let Some(scratch) = workspace::shared_scratch(spec) {
        command.env("SCRATCH", scratch);
    }
    if spec.launch.snapshot.is_some() {
        // Many scripts begin by going there.
        command.env("SLURM_SUBMIT_DIR", spec.disk.copy(attempt.task));
    }
}

/// For a process of a job: the job's folder on the scratch disk, which only its owner can enter.
pub fn own_tmpdir() -> anyhow::Result<PathBuf> {
    let folder = std::env::var_os(CHOSEN_TMPDIR);
    folder
        .map(PathBuf::from)
        .context("this runs only inside a job")
}
