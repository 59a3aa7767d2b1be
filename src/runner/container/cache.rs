//! The user's cache of unpacked images on this node. Unpacked, an image needs neither FUSE nor a privileged helper.
//!
//! Each is a folder with a lock: exclusive while the image is fetched, and shared while containers run in it. The worker
//! removes those that have long been unused.

use super::{
    Plan, apptainer,
    image::{Image, ROOT},
    podman,
    reference::Source,
};
use crate::{
    model::Runtime,
    sys::{
        archive,
        tree::{self, Folder},
    },
    terminal,
};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::{
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::SystemTime,
};

const READY: &str = "ready";

pub fn obtain(plan: &Plan, runtime: Runtime, program: &Path) -> Result<Image> {
    let source = Source::of(plan)?;
    // Podman adds mount points to an image, which it can do only if the user owns all of that.
    if let (Source::Folder(root), Runtime::Apptainer) = (&source, runtime) {
        let root = root.clone();
        return Ok(Image { root, in_use: None });
    }
    let name = source.name();
    let key = format!("{runtime} {name} {}", version(&source, program)?);
    let entry = plan
        .cache
        .join(&archive::hexadecimal(Sha256::new_with_prefix(key))[..20]);
    let in_use = hold(&entry).with_context(|| format!("cannot use {}", entry.display()))?;
    let ready = entry.join(READY);
    if !ready.exists() {
        let fetching = File::create(entry.join("fetching"))?;
        if fetching.try_lock().is_err() {
            terminal::eprintln(&format!("labq: waiting for another task to fetch {name}"));
            fetching.lock()?;
        }
        if !ready.exists() {
            terminal::eprintln(&format!("labq: fetching {name} to {}", plan.node));
            fetch(&source, runtime, program, &entry)
                .with_context(|| format!("cannot fetch the image {name} to {}", plan.node))?;
        }
    }
    Ok(Image {
        root: ready.join(ROOT),
        in_use: Some(in_use),
    })
}

/// Makes the entry if it is missing, and keeps the worker from removing it.
fn hold(entry: &Path) -> std::io::Result<File> {
    loop {
        fs::create_dir_all(entry)?;
        let lock = File::open(entry)?;
        lock.lock_shared()?;
        lock.set_modified(SystemTime::now())?;
        let held = lock.metadata()?.ino();
        if entry.metadata().is_ok_and(|found| found.ino() == held) {
            return Ok(lock);
        }
    }
}

/// Changes when an image on the node's disks does. One in a registry is known by its name alone.
fn version(source: &Source, program: &Path) -> Result<String> {
    let changed_at = |found: &Metadata| (found.ctime(), found.ctime_nsec());
    Ok(match source {
        Source::Registry(_) => String::new(),
        Source::Podman(name) => podman::id_in_own_store(program, name)?,
        Source::File { path, .. } => format!("{:?}", changed_at(&path.metadata()?)),
        Source::Folder(path) => {
            let mut latest = changed_at(&path.metadata()?);
            Folder::open(path)?.walk(&mut |entry| latest = latest.max(changed_at(entry.metadata)));
            format!("{latest:?}")
        }
    })
}

fn fetch(source: &Source, runtime: Runtime, program: &Path, entry: &Path) -> Result<()> {
    let [draft, work] = ["draft", "work"].map(|name| entry.join(name));
    for folder in [&draft, &work] {
        tree::remove(folder)?;
        fs::create_dir(folder)?;
    }
    let fetched = match runtime {
        Runtime::Podman => podman::fetch(program, source, &draft, &work),
        _ => apptainer::fetch(program, source, &draft, &work),
    };
    _ = tree::remove(&work);
    if fetched.is_err() {
        _ = tree::remove(&draft);
    }
    fetched?;
    // After a power cut, an image that is there must be whole.
    nix::unistd::syncfs(File::open(&draft)?)?;
    Ok(fs::rename(draft, entry.join(READY))?)
}
