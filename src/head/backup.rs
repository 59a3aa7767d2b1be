//! A head's state folder as one tar file: the database, the key that workers trust, the configuration, and the
//! snapshots that unfinished jobs need.

use crate::{
    model::is_digest,
    store::{Restored, Store},
    sys::{self, state_dir},
};
use anyhow::{Context, Result, ensure};
use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, chown},
    path::Path,
};

pub const DATABASE: &str = "labq.db";
pub const SNAPSHOTS: &str = "snapshots";
const IDENTITY: &str = "identity.pem";
const CONFIG: &str = "labq.toml";

/// For a folder without data. A head that began anew unasked would number jobs from 1, and write over their output.
pub fn check_is_new(dir: &Path) -> Result<()> {
    let was_used = [IDENTITY, SNAPSHOTS]
        .iter()
        .any(|name| dir.join(name).exists());
    ensure!(
        !was_used,
        "{0}/{DATABASE} is missing or empty, though a head has used that folder. Put the file back, or move \
         {DATABASE}* away and run `labq restore BACKUP --state-dir {0}`. To begin a new lab, which numbers jobs from 1 \
         and which every worker must join again, move the whole folder away",
        dir.display()
    );
    Ok(())
}

/// `to` is replaced only by a whole backup.
pub fn take(dir: &Path, to: &Path) -> Result<()> {
    let database = dir.join(DATABASE);
    File::open(&database).with_context(|| {
        format!(
            "cannot read {}; run this on the head's box, with sudo, and with the head's --state-dir",
            database.display()
        )
    })?;
    ensure!(
        Store::has_data(&database)?,
        "{} is empty, so there is nothing to back up",
        database.display()
    );
    let to = std::path::absolute(to)?;
    check_replaceable(&to)?;
    let beside = to.parent().unwrap_or(&to);
    let unwritable = || format!("cannot write {}", to.display());
    let new = || tempfile::NamedTempFile::new_in(beside).with_context(unwritable);
    let copy = new()?;
    let mut archive = tar::Builder::new(new()?);
    Store::open_read_only(&database)?
        .copy_to(copy.path())
        .with_context(unwritable)?;
    archive
        .append_path_with_name(copy.path(), DATABASE)
        .with_context(unwritable)?;
    for name in [IDENTITY, CONFIG]
        .into_iter()
        .filter(|&name| name == IDENTITY || dir.join(name).exists())
    {
        archive
            .append_path_with_name(dir.join(name), name)
            .with_context(|| format!("cannot copy {name}"))?;
    }
    for digest in Store::open_read_only(copy.path())?.snapshots_of_unfinished_jobs()? {
        let name = Path::new(SNAPSHOTS).join(digest);
        match archive.append_path_with_name(dir.join(&name), &name) {
            // An earlier restore may have lost it, which must not stop every later backup.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            added => added.with_context(|| format!("cannot copy {}", name.display()))?,
        }
    }
    let whole = archive.into_inner().with_context(unwritable)?;
    whole.as_file().sync_all().with_context(unwritable)?;
    whole
        .persist(&to)
        .map(drop)
        .map_err(|failure| failure.error)
        .with_context(unwritable)
}

/// A mistyped name must not cost a file, so only an earlier backup or an empty file gives way.
fn check_replaceable(path: &Path) -> Result<()> {
    let Ok(found) = fs::metadata(path) else {
        return Ok(());
    };
    let name = path.display();
    ensure!(
        !found.is_dir(),
        "{name} is a folder; name a file, such as {}",
        path.join("labq.tar").display()
    );
    let is_backup = || -> Result<bool> {
        let mut archive =
            tar::Archive::new(File::open(path).with_context(|| format!("cannot read {name}"))?);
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
    let has_bytes = |name: &str| fs::metadata(dir.join(name)).is_ok_and(|file| file.len() > 0);
    ensure!(
        !has_bytes(DATABASE) && !has_bytes(&format!("{DATABASE}-wal")),
        "{} has a database already; move it away first, with its -wal and -shm files",
        dir.display()
    );
    let staging = tempfile::tempdir_in(dir)?;
    let mut names = unpack(file, staging.path())
        .with_context(|| format!("{} is not a whole backup of labq's", from.display()))?;
    let has_snapshot = |digest: &str| {
        [dir, staging.path()]
            .iter()
            .any(|dir| dir.join(SNAPSHOTS).join(digest).exists())
    };
    let restored = Store::open(&staging.path().join(DATABASE))
        .and_then(|store| store.mark_restored(sys::now(), has_snapshot))
        .with_context(|| format!("cannot use the database in {}", from.display()))?;

    // The database comes last, so a restore that is cut short can be run again. The head may not be root.
    names.sort_by_key(|name| name == DATABASE);
    let owner = fs::metadata(dir)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir.join(SNAPSHOTS))?;
    for name in names {
        chown(staging.path().join(&name), Some(owner.uid()), None)?;
        fs::rename(staging.path().join(&name), dir.join(name))?;
    }
    chown(dir.join(SNAPSHOTS), Some(owner.uid()), None)?;
    chown(dir.join("head.lock"), Some(owner.uid()), None)?;
    File::open(dir.join(SNAPSHOTS))?.sync_all()?;
    File::open(dir)?.sync_all()?;
    Ok(restored)
}

/// Returns the names of the files, within `to`.
fn unpack(backup: File, to: &Path) -> Result<Vec<String>> {
    fs::create_dir(to.join(SNAPSHOTS))?;
    let mut names = Vec::new();
    for entry in tar::Archive::new(backup).entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let is_snapshot = name
            .split_once('/')
            .is_some_and(|(folder, digest)| folder == SNAPSHOTS && is_digest(digest));
        if is_snapshot || [DATABASE, IDENTITY, CONFIG].contains(&name.as_str()) {
            let mut unpacked = state_dir::private_file(&to.join(&name))?;
            ensure!(
                io::copy(&mut entry, &mut unpacked)? == entry.size(),
                "it breaks off in {name}"
            );
            unpacked.sync_all()?;
            names.push(name);
        }
    }
    for name in [DATABASE, IDENTITY] {
        ensure!(to.join(name).exists(), "it has no {name}");
    }
    Ok(names)
}
