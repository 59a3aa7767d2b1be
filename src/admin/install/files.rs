//! Puts in place and removes what an installation has besides its units: the executable, the links with Slurm's names,
//! and the head's account and configuration. An existing configuration is never overwritten.

use super::program;
use crate::{
    admin::{config::EXAMPLE, slurm_links},
    sys::{places, state_dir},
};
use anyhow::{Context, Result};
use nix::unistd::User;
use std::{
    env,
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

/// Where a bare executable is copied to, and what the units in `systemd/` name.
pub const COPY: &str = "/usr/local/bin/labq";
/// It belongs to the package manager.
const PACKAGED: &str = "/usr/bin/labq";
const LINKS: &str = "/usr/local/bin";
const HEAD_USER: &str = "labq";

/// By renaming, so that a program that runs from the old file is not disturbed.
pub fn replace(path: &Path, mode: u32, mut content: impl Read) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut write = || {
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        io::copy(&mut content, draft.as_file_mut())?;
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        io::Result::Ok(draft.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Returns the path that the services are to run.
pub fn place_executable() -> Result<&'static Path> {
    let own = env::current_exe().context("cannot find this executable")?;
    if own == Path::new(PACKAGED) {
        // An earlier copy would come first on everyone's PATH.
        remove_if_there(Path::new(COPY))?;
        return Ok(Path::new(PACKAGED));
    }
    if own != Path::new(COPY) {
        replace(
            Path::new(COPY),
            0o755,
            File::open("/proc/self/exe").context("cannot read this executable")?,
        )?;
    }
    Ok(Path::new(COPY))
}

fn is_our_link(path: &Path) -> bool {
    fs::read_link(path).is_ok_and(|target| target.ends_with("labq"))
}

/// Returns a line that says whether the links were made. None is made on a box that has a real Slurm, since a link
/// would hide its command even if that is in another folder.
pub fn link_slurm_commands(executable: &Path, commands: &[&str]) -> Result<String> {
    let path = env::var_os("PATH").unwrap_or_default();
    for folder in env::split_paths(&path).chain([LINKS.into(), "/usr/bin".into()]) {
        for name in commands {
            let command = folder.join(name);
            if command.exists() && !is_our_link(&command) {
                remove_links(commands)?;
                return Ok(format!(
                    "not linked, since {} is not labq's; write `labq sbatch` and so on",
                    command.display()
                ));
            }
        }
    }
    slurm_links::link_to(executable, Path::new(LINKS), commands)?;
    Ok(format!("sbatch, squeue and the others, in {LINKS}"))
}

fn remove_links(commands: &[&str]) -> Result<()> {
    for name in commands {
        let link = Path::new(LINKS).join(name);
        if is_our_link(&link) {
            remove_if_there(&link)?;
        }
    }
    Ok(())
}

/// Makes the head's user and, unless there is one, its configuration, whose path is returned.
pub fn prepare_head(dir: &Path) -> Result<PathBuf> {
    if User::from_name(HEAD_USER)?.is_none() {
        let home = dir.display().to_string();
        let account = [
            "--system",
            "--user-group",
            "--home-dir",
            &home,
            "--shell",
            "/usr/sbin/nologin",
            HEAD_USER,
        ];
        program::run("/usr/sbin/useradd", &account)?;
    }
    let user =
        User::from_name(HEAD_USER)?.with_context(|| format!("useradd made no user {HEAD_USER}"))?;
    let config = dir.join("labq.toml");
    let write = || {
        // systemd hands the folder over to the user. From then on, a link in it must not lead root elsewhere.
        state_dir::make_passable(dir)?;
        let mut file = match File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&config)
        {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
            opened => opened?,
        };
        fchown(&file, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        file.write_all(EXAMPLE.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", config.display()))?;
    Ok(config)
}

/// Removes the links and the copied executable, and returns whether there was a copy.
pub fn remove(slurm_commands: &[&str]) -> Result<bool> {
    remove_links(slurm_commands)?;
    if Path::new(places::SYSTEM_SOCKET).is_symlink() {
        remove_if_there(Path::new(places::SYSTEM_SOCKET))?;
    }
    remove_if_there(Path::new(COPY))
}

pub fn remove_if_there(path: &Path) -> Result<bool> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed
            .map(|()| true)
            .with_context(|| format!("cannot remove {}", path.display())),
    }
}
