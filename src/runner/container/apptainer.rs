//! Apptainer's command lines, for unpacking an image and for running a command in it.

use super::{
    Plan,
    image::{Image, ROOT},
    plan::Gpus,
    process,
    reference::Source,
};
use anyhow::Result;
use nix::unistd::Uid;
use std::{fs, io, path::Path, process::Command};

/// Unpacks the image into `draft`.
pub fn fetch(program: &Path, source: &Source, draft: &Path, work: &Path) -> Result<()> {
    let mut command = Command::new(program);
    command
        .env("PATH", process::path_for(program))
        .env_remove("LD_LIBRARY_PATH")
        .env("APPTAINER_TMPDIR", work)
        .env("TMPDIR", work)
        .args(["build", "--sandbox", "--disable-cache", "--fix-perms"])
        .arg(draft.join(ROOT))
        .arg(source.name())
        .stdout(io::stderr());
    process::output_of(command).map(drop)
}

pub fn command(
    program: &Path,
    plan: &Plan,
    image: &Image,
    state: &Path,
    words: &[String],
) -> Result<Command> {
    let options = &plan.options;
    let variables = plan.variables(image);
    let forced = variables.forced.iter();
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(&variables.inherited)
        .envs(forced.map(|(name, value)| (format!("APPTAINERENV_{name}"), value)))
        .env("PATH", process::path_for(program))
        .env("APPTAINER_TMPDIR", state)
        // Its warnings are about what small images lack, such as /etc/passwd.
        .arg("--silent")
        .arg(if options.entrypoint == Some(true) {
            "run"
        } else {
            "exec"
        })
        .args(["--no-eval", "--no-mount", "home,cwd", "--pwd"])
        .arg(plan.workdir()?);
    for mount in plan.mounts()? {
        command.arg("--mount").arg(mount);
    }
    // The container has the node's /dev, in which the job's cgroup denies the other cards.
    command.args(plan.gpus.as_ref().map(|gpus| match gpus {
        Gpus::Nvidia(_) => "--nv",
        Gpus::Amd => "--rocm",
    }));
    if Uid::effective().is_root() {
        // Otherwise it insists on every capability, which root lacks in many containers and services.
        command.arg("--userns");
    } else if options.remap_root == Some(true) {
        command.args(["--fakeroot", "--ignore-subuid", "--ignore-fakeroot-command"]);
    }
    if options.writable == Some(true) {
        let changes = state.join("changes");
        fs::create_dir(&changes)?;
        command.arg("--overlay").arg(changes);
    }
    command.arg(&image.root).args(words);
    Ok(command)
}
