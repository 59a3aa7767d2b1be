//! A daemon's folder and its socket. Every user can reach the socket, and nothing else there.

use anyhow::{Context, Result, anyhow, bail};
use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};
use tokio::net::UnixListener;

/// Makes a folder that others can pass through but not list, whatever the umask.
pub fn make_passable(dir: &Path) -> io::Result<()> {
    super::folders::check_new(dir)?;
    if let Some(parent) = dir.parent()
        && !parent.as_os_str().is_empty()
        && !parent.exists()
    {
        make_passable(parent)?;
    }
    DirBuilder::new().recursive(true).mode(0o711).create(dir)?;
    fs::set_permissions(
        dir,
        Permissions::from_mode(fs::metadata(dir)?.permissions().mode() | 0o111),
    )
}

pub fn private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
}

/// Replaces a private file so that a crash leaves either the old content or the new.
pub fn replace_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = private_file(&draft)?;
    file.set_len(0)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    if let Some(dir) = path.parent() {
        File::open(dir)?.sync_all()?;
    }
    Ok(())
}

/// Makes the folder, and keeps a second `role` out of it for as long as the file stays open.
pub fn claim(dir: &Path, role: &str) -> Result<File> {
    let lock = make_passable(dir).and_then(|()| private_file(&dir.join(format!("{role}.lock"))));
    let lock = lock.with_context(|| {
        format!(
            "cannot use the folder {}; name another with --state-dir",
            dir.display()
        )
    })?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            bail!(
                "another {role} is using {}; stop it, or name another --state-dir",
                dir.display()
            )
        }
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {}", dir.display()))
        }
    }
}

pub fn listen(socket: &Path) -> Result<UnixListener> {
    if std::os::unix::net::UnixStream::connect(socket).is_ok() {
        bail!(
            "another labq answers at {}; stop it, or give this one a --state-dir of its own",
            socket.display()
        );
    }
    let bind = || {
        if let Some(dir) = socket.parent() {
            make_passable(dir)?;
        }
        _ = fs::remove_file(socket);
        let listener = UnixListener::bind(socket)?;
        fs::set_permissions(socket, Permissions::from_mode(0o666)).map(|()| listener)
    };
    bind().map_err(|error| {
        anyhow!(
            "cannot listen at {}: {error}; name another, short --state-dir",
            socket.display()
        )
    })
}
