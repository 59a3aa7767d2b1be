//! What an installation puts on a box besides its units: the executable, the Slurm-named links, and the head's account.

use super::service::run;
use crate::{
    admin::config::EXAMPLE,
    slurm,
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

fn slurm_commands_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    slurm::COMMANDS
        .iter()
        .map(move |command| folder.join(command.name))
}

fn is_our_link(path: &Path) -> bool {
    fs::read_link(path).is_ok_and(|target| target.ends_with("labq"))
}

/// Says what became of them. A link would hide a real Slurm's command even if that is in another folder.
pub fn link_slurm_commands(executable: &Path) -> Result<String> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<PathBuf> = env::split_paths(&path)
        .chain([LINKS.into(), "/usr/bin".into()])
        .collect();
    let mut commands = folders.iter().flat_map(|folder| slurm_commands_in(folder));
    if let Some(real) = commands.find(|command| command.exists() && !is_our_link(command)) {
        remove_links()?;
        return Ok(format!(
            "not linked, since {} is not labq's; write `labq sbatch` and so on",
            real.display()
        ));
    }
    slurm::link_to(executable, Path::new(LINKS))?;
    Ok(format!("sbatch, squeue and the others, in {LINKS}"))
}

fn remove_links() -> Result<()> {
    let mut ours = slurm_commands_in(Path::new(LINKS)).filter(|link| is_our_link(link));
    ours.try_for_each(|link| remove_if_there(&link).map(drop))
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
        run("/usr/sbin/useradd", &account)?;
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

/// Whether there was a copy of the executable.
pub fn remove() -> Result<bool> {
    remove_links()?;
    if Path::new(places::SYSTEM_SOCKET).is_symlink() {
        remove_if_there(Path::new(places::SYSTEM_SOCKET))?;
    }
    remove_if_there(Path::new(COPY))
}

fn remove_if_there(path: &Path) -> Result<bool> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed
            .map(|()| true)
            .with_context(|| format!("cannot remove {}", path.display())),
    }
}
