//! The folders that labq gives a job: its `$TMPDIR`, its `$SCRATCH`, and its copy of a snapshot.
//!
//! On a node's scratch disk, `TASK.ATTEMPT` is a `$TMPDIR`, `snapshots/DIGEST` a cached archive, and `copies/TASK` holds
//! the copy `files`, the `archive` until it is unpacked, and from then on the `manifest` of what came from it.

use super::{
    account::Account,
    spawn::bad,
    spool::Spec,
    tree::{self, Folder},
};
use crate::{
    model::{AttemptId, DiskUsage, Ending, TaskId},
    sys::archive,
};
use nix::unistd::Uid;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, DirBuilder, File, Metadata, OpenOptions},
    io::{self, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, lchown},
    },
    path::{Path, PathBuf},
    process::Command,
};

/// Has the `TMPDIR` that labq chose, which tells it from one that the script set.
const CHOSEN_TMPDIR: &str = "LABQ_JOB_TMPDIR";
const COPIES: &str = "copies";
const FILES: &str = "files";

/// A worker's own folder on its scratch disk. Users can pass through it, and change nothing in it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Disk(pub PathBuf);

impl Disk {
    pub fn tmpdir(&self, attempt: AttemptId) -> PathBuf {
        self.0.join(attempt.to_string())
    }

    pub fn cache(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    pub fn copies(&self) -> PathBuf {
        self.0.join(COPIES)
    }

    pub fn holder(&self, task: TaskId) -> PathBuf {
        self.copies().join(task.to_string())
    }

    pub fn copy(&self, task: TaskId) -> PathBuf {
        self.holder(task).join(FILES)
    }
}

/// For the supervisor, before any process of the job.
pub fn prepare(spec: &Spec, account: &Account) -> io::Result<()> {
    let give = |path: &Path| {
        DirBuilder::new().mode(0o700).create(path)?;
        lchown(
            path,
            Some(account.uid.as_raw()),
            Uid::effective().is_root().then_some(account.gid.as_raw()),
        )
    };
    give(&spec.disk.tmpdir(spec.launch.attempt))?;
    let Some(snapshot) = &spec.launch.snapshot else {
        return Ok(());
    };
    let holder = spec.disk.holder(spec.launch.attempt.task);
    // An earlier attempt's copy is used again, with the checkpoints in it.
    let unless_there = |error: io::Error| {
        if error.kind() == io::ErrorKind::AlreadyExists {
            Ok(())
        } else {
            Err(error)
        }
    };
    give(&holder).or_else(unless_there)?;
    // The cache is closed to users. This name opens the one archive to its owner, for reading.
    fs::hard_link(spec.disk.cache().join(&snapshot.id), holder.join("archive"))
        .or_else(unless_there)
}

/// As the user: makes what the job counts on, and returns the folder that `chdir` stands for.
pub fn furnish(spec: &Spec, account: &Account, chdir: Option<&str>) -> Result<PathBuf, Ending> {
    fs::metadata(spec.disk.tmpdir(spec.launch.attempt)).map_err(|error| {
        let user = &account.name;
        let disk = spec.disk.0.display();
        Ending::BadNode(format!(
            "{user} cannot reach {disk} ({error}); give the worker a --scratch that everyone may enter"
        ))
    })?;
    if let Some(scratch) = shared_scratch(spec) {
        make_shared_scratch(&scratch, account)?;
    }
    let Some(snapshot) = &spec.launch.snapshot else {
        return Ok(account.folder(chdir));
    };
    let task = spec.launch.attempt.task;
    let copy = spec.disk.copy(task);
    unpack_once(&spec.disk.holder(task)).map_err(|error| match error.kind() {
        io::ErrorKind::StorageFull => {
            Ending::BadNode("its scratch disk has no room for the snapshot".into())
        }
        _ => bad("unpack the snapshot in", &copy, error),
    })?;
    let Some(chdir) = chdir.filter(|_| chdir != snapshot.origin.as_deref()) else {
        return Ok(copy);
    };
    // An srun names its folder by the copy on its own node.
    let below = format!("{chdir}/")
        .split_once(&format!("/{COPIES}/{task}/{FILES}/"))
        .map(|(_, rest)| copy.join(rest));
    Ok(below.map_or_else(
        || account.path(&copy, chdir),
        |path| path.components().collect(),
    ))
}

fn shared_scratch(spec: &Spec) -> Option<PathBuf> {
    spec.launch
        .scratch_area
        .as_ref()
        .map(|area| Path::new(area).join(&spec.launch.user))
}

fn make_shared_scratch(path: &Path, account: &Account) -> Result<(), Ending> {
    let refuse = |why: String| Ending::BadJob(format!("$SCRATCH, {}, {why}", path.display()));
    let made = DirBuilder::new().mode(0o700).create(path);
    if let Some(error) = made
        .err()
        .filter(|error| error.kind() != io::ErrorKind::AlreadyExists)
    {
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

pub fn set_variables(command: &mut Command, spec: &Spec, submitted: &BTreeMap<String, String>) {
    let attempt = spec.launch.attempt;
    let inherited = submitted
        .get(CHOSEN_TMPDIR)
        .filter(|path| Path::new(path).ends_with(attempt.to_string()));
    let set_by_script = inherited
        .zip(submitted.get("TMPDIR"))
        .is_some_and(|(chosen, now)| chosen != now);
    if !set_by_script && !spec.launch.own_tmpdir {
        command.env("TMPDIR", spec.disk.tmpdir(attempt));
    }
    command
        .env(CHOSEN_TMPDIR, spec.disk.tmpdir(attempt))
        .envs(shared_scratch(spec).map(|path| ("SCRATCH", path)));
    if spec.launch.snapshot.is_some() {
        // Many scripts begin by going there.
        command.env("SLURM_SUBMIT_DIR", spec.disk.copy(attempt.task));
    }
}

/// A file's line in the manifest. Archives have whole seconds in the past, so any write changes it.
fn fingerprint(name: &Path, metadata: &Metadata) -> Vec<u8> {
    let facts = format!(
        "{} {}.{} ",
        metadata.len(),
        metadata.mtime(),
        metadata.mtime_nsec()
    );
    [facts.as_bytes(), name.as_os_str().as_bytes()].concat()
}

/// The first of the job's processes on the node does it, and the others wait.
fn unpack_once(holder: &Path) -> io::Result<()> {
    let turn = File::open(holder)?;
    turn.lock()?;
    let copy = holder.join(FILES);
    let manifest = holder.join("manifest");
    let packed = holder.join("archive");
    if !manifest.exists() {
        tree::remove(&copy)?;
        fs::create_dir(&copy)?;
        tar::Archive::new(archive::decompressed(File::open(&packed)?)?).unpack(&copy)?;
        let mut lines = Vec::new();
        Folder::open(&copy)?.walk(&mut |found| {
            // After a power cut, the next attempt must not find a manifest beside empty files.
            _ = open_plain(found.path).and_then(|file| file.sync_all());
            lines.push(fingerprint(found.name, found.metadata));
        });
        fs::write(manifest.with_extension("new"), lines.join(&0))?;
        fs::rename(manifest.with_extension("new"), manifest)?;
    }
    _ = fs::remove_file(packed);
    Ok(())
}

/// The files and links of a copy that are not as the snapshot had them.
#[derive(Default)]
pub struct Results {
    /// Absent on a node where nothing of the job has run.
    copy: Option<Folder>,
    unpacked: HashSet<Vec<u8>>,
}

impl Results {
    pub fn find(disk: &Disk, task: TaskId) -> io::Result<Results> {
        let gone = |error| {
            io::Error::other(format!(
                "its copy is not in {} ({error})",
                disk.copies().display()
            ))
        };
        let holder = Folder::open(&disk.holder(task)).map_err(gone)?;
        let manifest = match fs::read(holder.path().join("manifest")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Results::default()),
            read => read?,
        };
        let unpacked = manifest
            .split(|&byte| byte == 0)
            .map(<[u8]>::to_vec)
            .collect();
        Ok(Results {
            copy: Some(holder.enter(FILES)?),
            unpacked,
        })
    }

    fn each(&self, mut take: impl FnMut(tree::Found) -> io::Result<()>) -> io::Result<()> {
        let Some(copy) = &self.copy else {
            return Ok(());
        };
        let mut outcome = Ok(());
        let unreadable = copy.walk(&mut |found| {
            let is_content = found.metadata.is_file() || found.metadata.is_symlink();
            if outcome.is_ok()
                && is_content
                && !self
                    .unpacked
                    .contains(&fingerprint(found.name, found.metadata))
            {
                let name = found.name;
                outcome = take(found)
                    .map_err(|error| io::Error::other(format!("{}: {error}", name.display())));
            }
        });
        if unreadable > 0 {
            Err(io::Error::other("a folder in it is closed to its owner"))
        } else {
            outcome
        }
    }

    /// Also shows that each can be read, while there is still a way to say what is wrong.
    pub fn measure(&self) -> io::Result<DiskUsage> {
        let mut total = DiskUsage::default();
        self.each(|found| {
            total.add(DiskUsage {
                files: 1,
                bytes: found.metadata.len(),
            });
            if found.metadata.is_file() {
                open_plain(found.path).map(drop)
            } else {
                Ok(())
            }
        })?;
        Ok(total)
    }

    pub fn pack(&self, out: impl Write) -> io::Result<()> {
        // Dropping it would end the archive properly, and one that broke off must not look whole.
        let mut builder = std::mem::ManuallyDrop::new(tar::Builder::new(out));
        self.each(|found| {
            let mut header = tar::Header::new_gnu();
            header.set_metadata(found.metadata);
            let added = if found.metadata.is_symlink() {
                fs::read_link(found.path)
                    .and_then(|target| builder.append_link(&mut header, found.name, target))
            } else {
                // A running job's file may grow or shrink meanwhile, and the header has promised a length.
                let content = open_plain(found.path)
                    .map(|file| file.chain(io::repeat(0)).take(found.metadata.len()));
                content.and_then(|content| builder.append_data(&mut header, found.name, content))
            };
            added.or_else(|error| {
                if error.kind() == io::ErrorKind::NotFound {
                    Ok(())
                } else {
                    Err(error)
                }
            })
        })?;
        builder.finish().and_then(|()| builder.get_mut().flush())
    }
}

fn open_plain(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
}
