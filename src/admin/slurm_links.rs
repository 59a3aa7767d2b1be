//! The links named sbatch, squeue and so on, through which labq answers to Slurm's commands. A file that is not a link
//! to labq is never replaced.

use crate::model::Refusal;
use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

/// Makes a link to this executable for each command, and returns their paths. A real Slurm's files are never replaced.
pub fn make(folder: &Path, commands: &[&str]) -> Result<Vec<PathBuf>, Refusal> {
    let unknown = |error| Refusal::invalid(format!("cannot find this executable: {error}"));
    link_to(&env::current_exe().map_err(unknown)?, folder, commands)
}

pub fn link_to(
    executable: &Path,
    folder: &Path,
    commands: &[&str],
) -> Result<Vec<PathBuf>, Refusal> {
    let failed = |path: &Path, error| {
        Refusal::invalid(format!(
            "cannot make {}: {error}; name a folder that you may write to",
            path.display()
        ))
    };
    let links: Vec<PathBuf> = commands.iter().map(|name| folder.join(name)).collect();
    let is_ours = |link: &Path| {
        fs::read_link(link).is_ok_and(|target| target.file_name() == executable.file_name())
    };
    if let Some(taken) = links
        .iter()
        .find(|link| link.symlink_metadata().is_ok() && !is_ours(link))
    {
        return Err(Refusal::invalid(format!(
            "{} exists, and is not a link to labq; remove it, or name another folder",
            taken.display()
        )));
    }
    crate::sys::folders::make(folder).map_err(|error| failed(folder, error))?;
    for link in &links {
        if is_ours(link) {
            fs::remove_file(link).map_err(|error| failed(link, error))?;
        }
        symlink(executable, link).map_err(|error| failed(link, error))?;
    }
    Ok(links)
}
