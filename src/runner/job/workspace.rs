//! The folders that labq gives a job: its `$TMPDIR`, its `$SCRATCH`, and its copy of a snapshot. Each belongs to the
//! job's user, and those that labq makes are closed to others.

use super::manifest;
use crate::{
    model::Ending,
    runner::{
        scratch_disk::{ARCHIVE, COPIES, FILES},
        spool::Spec,
    },
    sys::account::Account,
    wire::link::Batch,
};
use nix::{
    sys::stat::{Mode, umask},
    unistd::Uid,
};
use std::{
    fs::{self, DirBuilder, Metadata},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, lchown},
    path::{Path, PathBuf},
};

/// For a failure on a path that the user named, which would recur on any node.
pub fn path_error(what: &str, path: &Path, error: io::Error) -> Ending {
    Ending::BadJob(format!("cannot {what} {}: {error}", path.display()))
}

fn unless_it_exists(made: io::Result<()>) -> io::Result<()> {
    match made {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

/// Makes the folders on the scratch disk. The supervisor calls it before any process of the job starts.
pub fn prepare(spec: &Spec, account: &Account) -> io::Result<()> {
    let make_for_user = |path: &Path| {
        DirBuilder::new().mode(0o700).create(path)?;
        let group = Uid::effective().is_root().then_some(account.gid.as_raw());
        lchown(path, Some(account.uid.as_raw()), group)
    };
    make_for_user(&spec.disk.tmpdir(spec.launch.attempt))?;
    let Some(snapshot) = &spec.launch.snapshot else {
        return Ok(());
    };
    let task_dir = spec.disk.task_dir(spec.launch.attempt.task);
    // An earlier attempt's copy is used again, with the checkpoints in it.
    unless_it_exists(make_for_user(&task_dir))?;
    // The cache is closed to users. This name opens the one archive to its owner, for reading.
    let cached = spec.disk.cache().join(&snapshot.id);
    unless_it_exists(fs::hard_link(cached, task_dir.join(ARCHIVE)))
}

/// As the user: sets the umask, makes the rest of the folders, and enters and returns the one that `chdir` stands for.
pub fn enter(
    spec: &Spec,
    account: &Account,
    chdir: Option<&str>,
    mask: Option<u32>,
) -> Result<PathBuf, Ending> {
    umask(Mode::from_bits_truncate(mask.unwrap_or(0o022)));
    if let Err(error) = fs::metadata(spec.tmpdir()) {
        let user = &account.name;
        let disk = spec.disk.0.display();
        return Err(Ending::BadNode(format!(
            "{user} cannot reach {disk} ({error}); give the worker a --scratch that everyone may enter"
        )));
    }
    if let Some(scratch) = shared_scratch(spec) {
        make_shared_scratch(&scratch, account)?;
    }
    let folder = match &spec.launch.snapshot {
        Some(snapshot) => {
            unpack(spec)?;
            match chdir {
                Some(named) if chdir != snapshot.origin.as_deref() => {
                    within_copy(spec, account, named)
                }
                _ => spec.disk.copy(spec.launch.attempt.task),
            }
        }
        None => account.folder(chdir),
    };
    std::env::set_current_dir(&folder)
        .map_err(|error| path_error("enter the folder", &folder, error))?;
    Ok(folder)
}

/// The folder that the names of the script's files are relative to.
pub fn script_folder(spec: &Spec, batch: &Batch, account: &Account) -> PathBuf {
    match spec.launch.snapshot {
        Some(_) => spec.disk.copy(spec.launch.attempt.task),
        None => account.folder(batch.chdir.as_deref()),
    }
}

fn unpack(spec: &Spec) -> Result<(), Ending> {
    let task = spec.launch.attempt.task;
    manifest::unpack_once(&spec.disk.task_dir(task)).map_err(|error| match error.kind() {
        io::ErrorKind::StorageFull => {
            Ending::BadNode("its scratch disk has no room for the snapshot".into())
        }
        _ => path_error("unpack the snapshot in", &spec.disk.copy(task), error),
    })
}

/// An srun names its folder by the copy on its own node, which may lie elsewhere on this one.
fn within_copy(spec: &Spec, account: &Account, chdir: &str) -> PathBuf {
    let task = spec.launch.attempt.task;
    let copy = spec.disk.copy(task);
    match format!("{chdir}/").split_once(&format!("/{COPIES}/{task}/{FILES}/")) {
        Some((_, below)) => copy.join(below).components().collect(),
        None => account.path(&copy, chdir),
    }
}

pub fn shared_scratch(spec: &Spec) -> Option<PathBuf> {
    let area = spec.launch.scratch_area.as_ref()?;
    Some(Path::new(area).join(&spec.launch.user))
}

fn make_shared_scratch(path: &Path, account: &Account) -> Result<(), Ending> {
    let refuse = |why: String| Ending::BadJob(format!("$SCRATCH, {}, {why}", path.display()));
    if let Err(error) = unless_it_exists(DirBuilder::new().mode(0o700).create(path)) {
        return Err(refuse(format!(
            "cannot be made: {error}; an admin makes it, or gives the area mode 1777"
        )));
    }
    // Anyone may have taken the name first.
    let is_trusted = |found: Metadata| [account.uid.as_raw(), 0].contains(&found.uid());
    if path.symlink_metadata().is_ok_and(is_trusted) && path.is_dir() {
        return Ok(());
    }
    Err(refuse(format!(
        "is not a folder of {}; ask an admin to remove it",
        account.name
    )))
}
