//! Unpacking a snapshot into a task's copy, and the list of what came from it. By that list, the job's results are later
//! told from its inputs. A copy that has a manifest is whole, even after a power cut.

use crate::{
    runner::scratch_disk::{ARCHIVE, FILES, MANIFEST},
    sys::{
        archive, files,
        tree::{self, Entry, Folder},
    },
};
use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

#[derive(Default)]
pub struct Manifest(HashSet<Vec<u8>>);

impl Manifest {
    pub fn read(task_dir: &Path) -> io::Result<Manifest> {
        let content = fs::read(task_dir.join(MANIFEST))?;
        Ok(Manifest(
            content
                .split(|&byte| byte == 0)
                .map(<[u8]>::to_vec)
                .collect(),
        ))
    }

    /// Whether the entry is still as the snapshot had it.
    pub fn contains(&self, entry: &Entry) -> bool {
        self.0.contains(&fingerprint(entry))
    }
}

/// A file's line in the manifest. Archives have whole seconds in the past, so any write changes it.
fn fingerprint(entry: &Entry) -> Vec<u8> {
    let metadata = entry.metadata;
    let facts = format!(
        "{} {}.{} ",
        metadata.len(),
        metadata.mtime(),
        metadata.mtime_nsec()
    );
    [facts.as_bytes(), entry.name.as_os_str().as_bytes()].concat()
}

/// The first of the job's processes on the node does it, and the others wait.
pub fn unpack_once(task_dir: &Path) -> io::Result<()> {
    let lock = File::open(task_dir)?;
    lock.lock()?;
    let copy = task_dir.join(FILES);
    let manifest = task_dir.join(MANIFEST);
    let packed = task_dir.join(ARCHIVE);
    if !manifest.exists() {
        tree::remove(&copy)?;
        fs::create_dir(&copy)?;
        tar::Archive::new(archive::decompressed(File::open(&packed)?)?).unpack(&copy)?;
        let mut lines = Vec::new();
        Folder::open(&copy)?.walk(&mut |entry| {
            // After a power cut, the next attempt must not find a manifest beside empty files.
            _ = files::open_without_following(entry.path).and_then(|file| file.sync_all());
            lines.push(fingerprint(&entry));
        });
        let draft = manifest.with_extension("new");
        fs::write(&draft, lines.join(&0))?;
        fs::rename(draft, manifest)?;
    }
    _ = fs::remove_file(packed);
    Ok(())
}
