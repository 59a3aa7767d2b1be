//! The list of what came from the snapshot into a task's copy. By that list, the job's results are told from its inputs.
//!
//! NUL separates its lines, which are `!FACTS NAME`. The facts change with any write, and also when a file is replaced
//! by one of the same length and date. Copies from format 1 have `LENGTH MTIME NAME`, which is too little to remove a
//! file by.

use crate::{
    runner::scratch_disk::MANIFEST,
    sys::{state_dir, tree::Entry},
};
use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

#[derive(Default)]
pub struct Manifest {
    lines: HashSet<Vec<u8>>,
    /// Empty for format 1.
    names: BTreeSet<PathBuf>,
}

impl Manifest {
    pub fn read(task_dir: &Path) -> io::Result<Manifest> {
        let content = fs::read(task_dir.join(MANIFEST))?;
        let lines = content.split(|&byte| byte == 0);
        let names = lines.clone().filter_map(|line| {
            let name = line.strip_prefix(b"!")?.splitn(2, |&byte| byte == b' ');
            Some(OsStr::from_bytes(name.last()?).into())
        });
        Ok(Manifest {
            names: names.collect(),
            lines: lines.map(<[u8]>::to_vec).collect(),
        })
    }

    pub fn write(&self, task_dir: &Path) -> io::Result<()> {
        let content = Vec::from_iter(self.lines.iter().map(Vec::as_slice)).join(&0);
        state_dir::replace_durably(&task_dir.join(MANIFEST), &content)
    }

    pub fn add(&mut self, name: &Path, metadata: &Metadata) {
        self.lines.insert(line(name, metadata));
        self.names.insert(name.into());
    }

    pub fn names(&self) -> &BTreeSet<PathBuf> {
        &self.names
    }

    /// Whether the entry is certainly as the snapshot had it.
    pub fn is_untouched(&self, entry: &Entry) -> bool {
        self.lines.contains(&line(entry.name, entry.metadata))
    }

    pub fn is_result(&self, entry: &Entry) -> bool {
        !self.is_untouched(entry) && !self.lines.contains(&format_1_line(entry))
    }
}

fn line(name: &Path, found: &Metadata) -> Vec<u8> {
    let facts = format!(
        "!{},{},{:o},{}.{},{}.{} ",
        found.ino(),
        found.len(),
        found.mode(),
        found.mtime(),
        found.mtime_nsec(),
        found.ctime(),
        found.ctime_nsec()
    );
    [facts.as_bytes(), name.as_os_str().as_bytes()].concat()
}

fn format_1_line(entry: &Entry) -> Vec<u8> {
    let found = entry.metadata;
    let facts = format!("{} {}.{} ", found.len(), found.mtime(), found.mtime_nsec());
    [facts.as_bytes(), entry.name.as_os_str().as_bytes()].concat()
}
