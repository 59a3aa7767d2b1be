//! A head's state folder as one tar file: the database, the key that workers trust, and the configuration.

use crate::{
    protocol::{self, state_dir},
    store::{Restored, Store},
};
use anyhow::{Context, Result, ensure};
use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, chown},
    path::Path,
};

pub const DATABASE: &str = "labq.db";
const IDENTITY: &str = "identity.pem";
const CONFIG: &str = "labq.toml";

/// `to` is replaced only by a whole backup.
pub fn take(dir: &Path, to: &Path) -> Result<()> {
    let database = dir.join(DATABASE);
    File::open(&database).with_context(|| {
        format!(
            "cannot read {}; run this on the head's box, with sudo, and with the head's --state-dir",
            database.display()
        )
    })?;
    let to = std::path::absolute(to)?;
    check_replaceable(&to)?;
    let (beside, unwritable) = (to.parent().unwrap_or(&to), || format!("cannot write {}", to.display()));
    let new = || tempfile::NamedTempFile::new_in(beside).with_context(unwritable);
    let (copy, mut archive) = (new()?, tar::Builder::new(new()?));
    Store::open_read_only(&database)?.copy_to(copy.path()).with_context(unwritable)?;
    archive.append_path_with_name(copy.path(), DATABASE).with_context(unwritable)?;
    for name in [IDENTITY, CONFIG].into_iter().filter(|&name| name == IDENTITY || dir.join(name).exists()) {
        archive.append_path_with_name(dir.join(name), name).with_context(|| format!("cannot copy {name}"))?;
    }
    let whole = archive.into_inner().with_context(unwritable)?;
    whole.as_file().sync_all().with_context(unwritable)?;
    whole.persist(&to).map(drop).map_err(|failure| failure.error).with_context(unwritable)
}

/// A mistyped name must not cost a file, so only an earlier backup or an empty file gives way.
fn check_replaceable(path: &Path) -> Result<()> {
    let Ok(found) = fs::metadata(path) else { return Ok(()) };
    let name = path.display();
    ensure!(!found.is_dir(), "{name} is a folder; name a file, such as {}", path.join("labq.tar").display());
    let is_backup = || -> Result<bool> {
        let mut archive = tar::Archive::new(File::open(path).with_context(|| format!("cannot read {name}"))?);
        let first = archive.entries()?.next().and_then(Result::ok);
        Ok(first.is_some_and(|entry| *entry.path_bytes() == *DATABASE.as_bytes()))
    };
    ensure!(
        found.is_file() && (found.len() == 0 || is_backup()?),
        "{name} exists and is not a backup of labq's; name another file, or remove it"
    );
    Ok(())
}

pub fn restore(from: &Path, dir: &Path) -> Result<Restored> {
    let file = File::open(from).with_context(|| format!("cannot read {}", from.display()))?;
    let _lock = state_dir::claim(dir, "head")?;
    ensure!(
        !dir.join(DATABASE).exists(),
        "{} has a database already; move it away first, with its -wal and -shm files",
        dir.display()
    );
    let (staging, damaged) =
        (tempfile::tempdir_in(dir)?, || format!("{} is not a whole backup of labq's", from.display()));
    let unpack = || -> Result<()> {
        for entry in tar::Archive::new(file).entries()? {
            let mut entry = entry?;
            let name = [DATABASE, IDENTITY, CONFIG].into_iter().find(|name| *entry.path_bytes() == *name.as_bytes());
            if let Some(name) = name {
                let mut unpacked = state_dir::private_file(&staging.path().join(name))?;
                ensure!(io::copy(&mut entry, &mut unpacked)? == entry.size(), "it breaks off in {name}");
                unpacked.sync_all()?;
            }
        }
        [DATABASE, IDENTITY].into_iter().try_for_each(|name| {
            ensure!(staging.path().join(name).exists(), "it has no {name}");
            Ok(())
        })
    };
    unpack().with_context(damaged)?;
    let restored = Store::open(&staging.path().join(DATABASE))
        .and_then(|store| store.mark_restored(protocol::now()))
        .with_context(|| format!("cannot use the database in {}", from.display()))?;
    // The database comes last, so a restore that is cut short can be run again. The head may not be root.
    let owner = fs::metadata(dir)?;
    for name in [CONFIG, IDENTITY, DATABASE].into_iter().filter(|name| staging.path().join(name).exists()) {
        chown(staging.path().join(name), Some(owner.uid()), None)?;
        fs::rename(staging.path().join(name), dir.join(name))?;
    }
    chown(dir.join("head.lock"), Some(owner.uid()), None)?;
    File::open(dir)?.sync_all()?;
    Ok(restored)
}
