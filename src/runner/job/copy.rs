//! A task's copy of its snapshot: made ready before each attempt, and cut down to its results after it. All of this is
//! done as the job's user, under a lock on the task's folder. A copy that has a manifest is whole, even after a power cut.

use super::{carried, manifest::Manifest, original};
use crate::{
    runner::scratch_disk::{ARCHIVE, ATTEMPT, CARRIED, FILES, KEEP, PRUNED},
    sys::{
        files, state_dir,
        tree::{self, Folder},
    },
};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

fn lock(task_dir: &Path) -> io::Result<File> {
    let lock = File::open(task_dir)?;
    lock.lock().map(|()| lock)
}

fn last_attempt(task_dir: &Path) -> Option<u32> {
    let (file, _) = files::open_regular(&task_dir.join(ATTEMPT)).ok()?;
    io::read_to_string(file.take(16)).ok()?.parse().ok()
}

/// Whether the copy has what that attempt wrote. One that was stopped before it began has left no copy, or an older one.
pub fn has_run(task_dir: &Path, attempt: u32) -> bool {
    match last_attempt(task_dir) {
        Some(last) => last >= attempt,
        // Format 1 kept no number.
        None => task_dir.join(FILES).exists() && !task_dir.join(ARCHIVE).exists(),
    }
}

/// The first of the attempt's processes on the node does it, and the others wait.
pub fn make_ready(task_dir: &Path, original: &Path, attempt: u32) -> io::Result<()> {
    let _lock = lock(task_dir)?;
    if last_attempt(task_dir) == Some(attempt) {
        return Ok(());
    }
    let copy = task_dir.join(FILES);
    match Manifest::read(task_dir) {
        Ok(manifest) => restore_pruned(task_dir, original, manifest)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            original::unpack(&task_dir.join(ARCHIVE), original, &copy)?;
            let mut names = Vec::new();
            Folder::open(&copy)?.walk(&mut |entry| {
                names.extend((!entry.metadata.is_dir()).then(|| entry.name.to_path_buf()));
            });
            record(task_dir, Manifest::default(), &names)?;
        }
        Err(error) => return Err(error),
    }
    if let Ok(archive) = File::open(task_dir.join(CARRIED)) {
        carried::unpack(archive, &copy)?;
    }
    state_dir::replace_durably(&task_dir.join(ATTEMPT), attempt.to_string().as_bytes())?;
    for used_up in [CARRIED, ARCHIVE] {
        _ = fs::remove_file(task_dir.join(used_up));
    }
    Ok(())
}

/// Notes that these files of the copy are from the snapshot.
fn record(task_dir: &Path, mut manifest: Manifest, names: &[PathBuf]) -> io::Result<()> {
    for name in names {
        let path = task_dir.join(FILES).join(name);
        // After a power cut, the next attempt must not find a manifest beside empty files.
        _ = files::open_without_following(&path).and_then(|file| file.sync_all());
        manifest.add(name, &path.symlink_metadata()?);
    }
    manifest.write(task_dir)
}

fn pruned_names(task_dir: &Path) -> BTreeSet<PathBuf> {
    let content = fs::read(task_dir.join(PRUNED)).unwrap_or_default();
    let names = content.split(|&byte| byte == 0);
    names
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect()
}

fn restore_pruned(task_dir: &Path, original: &Path, manifest: Manifest) -> io::Result<()> {
    let copy = task_dir.join(FILES);
    let mut names = Vec::from_iter(pruned_names(task_dir));
    if names.is_empty() {
        return Ok(());
    }
    names.retain(|name| copy.join(name).symlink_metadata().is_err());
    let fresh = task_dir.join("fresh");
    original::unpack(&task_dir.join(ARCHIVE), original, &fresh)?;
    for name in &names {
        fs::create_dir_all(copy.join(name.parent().unwrap_or(name)))?;
        fs::rename(fresh.join(name), copy.join(name))?;
    }
    record(task_dir, manifest, &names)?;
    fs::remove_file(task_dir.join(PRUNED))?;
    tree::remove(&fresh)
}

/// Removes the files that the attempt has left as the snapshot had them, and the folders that held nothing else.
pub fn prune(task_dir: &Path, attempt: u32) -> io::Result<()> {
    let _lock = lock(task_dir)?;
    if last_attempt(task_dir) != Some(attempt) || task_dir.join(KEEP).exists() {
        return Ok(());
    }
    let copy = task_dir.join(FILES);
    let manifest = Manifest::read(task_dir)?;
    let mut names = Vec::new();
    Folder::open(task_dir)?.enter(FILES)?.walk(&mut |entry| {
        names.extend(
            manifest
                .is_untouched(&entry)
                .then(|| entry.name.to_path_buf()),
        );
    });
    let list = Vec::from_iter(names.iter().map(|name| name.as_os_str().as_bytes())).join(&0);
    // The list comes first, so that a power cut cannot make these look like files that the job has deleted.
    state_dir::replace_durably(&task_dir.join(PRUNED), &list)?;
    for name in &names {
        _ = fs::remove_file(copy.join(name));
        for folder in name.ancestors().skip(1) {
            if folder.as_os_str().is_empty() || fs::remove_dir(copy.join(folder)).is_err() {
                break;
            }
        }
    }
    Ok(())
}

/// The files of the snapshot that the job has removed.
pub fn deleted_names(task_dir: &Path, manifest: &Manifest) -> Vec<PathBuf> {
    let is_gone = |name: &&PathBuf| task_dir.join(FILES).join(name).symlink_metadata().is_err();
    let pruned = pruned_names(task_dir);
    let kept = manifest.names().difference(&pruned);
    kept.filter(is_gone).cloned().collect()
}

/// The first folder that `--snapshot-link` has linked to in `origin`, and that this node lacks.
pub fn missing_link_target(copy: &Path, origin: &Path) -> Option<PathBuf> {
    let mut missing = None;
    Folder::open(copy).ok()?.walk(&mut |entry| {
        let target = origin.join(entry.name);
        if entry.metadata.is_symlink()
            && fs::read_link(entry.path).is_ok_and(|found| found == target)
            && target.try_exists().is_ok_and(|exists| !exists)
        {
            missing.get_or_insert(target);
        }
    });
    missing
}
