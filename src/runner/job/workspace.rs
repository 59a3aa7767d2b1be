//! The folders that labq gives a job: its `$TMPDIR`, its `$SCRATCH`, and its copy of a snapshot. Each belongs to the
//! job's user, and those that labq makes are closed to others.

use super::copy;
use crate::{
    model::{AttemptId, Ending},
    runner::{
        scratch_disk::{self, ARCHIVE, CARRIED, FILES},
        spool::Spec,
    },
    sys::{account::Account, helper, tree},
    wire::link::{Batch, SnapshotSource},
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
    time::Duration,
};

const PRUNE_TIMEOUT: Duration = Duration::from_secs(60);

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

fn make_for_user(path: &Path, account: &Account) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)?;
    let group = Uid::effective().is_root().then_some(account.gid.as_raw());
    lchown(path, Some(account.uid.as_raw()), group)
}

/// Makes the user's folder for container images. A supervisor calls it before it starts a process in a container.
pub fn prepare_images(spec: &Spec, account: &Account) -> io::Result<()> {
    let folder = spec.disk.images().join(&spec.launch.user);
    unless_it_exists(make_for_user(&folder, account))
}

/// Makes the folders on the scratch disk. The supervisor calls it before any process of the job starts.
pub fn prepare(spec: &Spec, account: &Account) -> io::Result<()> {
    if spec.launch.container.is_some() {
        prepare_images(spec, account)?;
    }
    make_for_user(&spec.disk.tmpdir(spec.launch.attempt), account)?;
    let Some(snapshot) = &spec.launch.snapshot else {
        return Ok(());
    };
    let task_dir = spec.disk.task_dir(spec.launch.attempt.task);
    // An earlier attempt's copy is used again, with the checkpoints in it.
    unless_it_exists(make_for_user(&task_dir, account))?;
    if spec.disk.originals().exists() {
        unless_it_exists(make_for_user(&original(spec, snapshot), account))?;
    }
    let carried = spec.disk.carried_for(spec.launch.attempt);
    if carried.exists() {
        fs::rename(carried, task_dir.join(CARRIED))?;
    }
    // The cache is closed to users. This name opens the one archive to its owner, for reading.
    let cached = spec.disk.cache().join(&snapshot.id);
    unless_it_exists(fs::hard_link(cached, task_dir.join(ARCHIVE)))
}

fn original(spec: &Spec, snapshot: &SnapshotSource) -> PathBuf {
    spec.disk.original(&spec.launch.user, &snapshot.id)
}

/// Gives back the space that holds no results. The supervisor calls it when no process of the job is left.
pub fn clean_up(spec: &Spec, account: Option<&Account>) {
    let attempt = spec.launch.attempt;
    // The worker's next start tries again.
    _ = tree::remove(&spec.disk.tmpdir(attempt));
    if let Some(account) = account.filter(|_| spec.launch.snapshot.is_some()) {
        _ = helper::call_in_fork(account, Some(PRUNE_TIMEOUT), || {
            _ = copy::prune(&spec.disk.task_dir(attempt.task), attempt.number);
        });
    }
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
    if let Some(snapshot) = &spec.launch.snapshot {
        unpack(spec, snapshot)?;
    }
    let folder = folder_for(spec, account, chdir);
    std::env::set_current_dir(&folder)
        .map_err(|error| path_error("enter the folder", &folder, error))?;
    Ok(folder)
}

/// The folder on this node that a job's or a step's `chdir` stands for.
pub fn folder_for(spec: &Spec, account: &Account, chdir: Option<&str>) -> PathBuf {
    match (&spec.launch.snapshot, chdir) {
        (Some(snapshot), Some(named)) if chdir != snapshot.origin.as_deref() => {
            within_copy(spec, account, named)
        }
        (Some(_), _) => spec.disk.copy(spec.launch.attempt.task),
        // The folder of a forwarded job need exist only on the other cluster.
        (None, _) if spec.launch.forwarding.is_some() && !account.folder(chdir).is_dir() => {
            account.home.clone()
        }
        (None, _) => account.folder(chdir),
    }
}

/// The folder that the names of the script's files are relative to.
pub fn script_folder(spec: &Spec, batch: &Batch, account: &Account) -> PathBuf {
    folder_for(spec, account, batch.chdir.as_deref())
}

fn unpack(spec: &Spec, snapshot: &SnapshotSource) -> Result<(), Ending> {
    let AttemptId { task, number } = spec.launch.attempt;
    let ready = copy::make_ready(&spec.disk.task_dir(task), &original(spec, snapshot), number);
    ready.map_err(|error| match error.kind() {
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
    let named = Path::new(chdir);
    let below = scratch_disk::copy_around(named)
        .filter(|&(owner, _)| owner == task)
        .and_then(|(_, task_dir)| named.strip_prefix(task_dir.join(FILES)).ok());
    match below {
        Some(below) => copy.join(below).components().collect(),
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
