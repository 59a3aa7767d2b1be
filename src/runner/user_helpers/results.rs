//! A task's results: the files and links in its copy of a snapshot that are not as the snapshot had them. No link is
//! followed, and an archive that broke off never looks whole.

use crate::{
    model::{DiskUsage, TaskId},
    runner::{
        job::{carried, copy, manifest::Manifest},
        scratch_disk::{FILES, ScratchDisk},
    },
    sys::{
        files, patterns,
        tree::{Entry, Folder},
    },
    wire::storage::ResultsPart,
};
use ignore::gitignore::Gitignore;
use std::{
    fs,
    io::{self, Read, Write},
    mem::ManuallyDrop,
    path::PathBuf,
};

#[derive(Default)]
pub struct Results {
    /// Absent on a node where nothing of the job has run.
    copy: Option<Folder>,
    manifest: Manifest,
    only: Option<Gitignore>,
    /// These two are for another copy to go on from.
    with_folders: bool,
    deleted: Vec<PathBuf>,
}

impl Results {
    pub fn find(disk: &ScratchDisk, task: TaskId, part: &ResultsPart) -> io::Result<Results> {
        let task_dir = Folder::open(&disk.task_dir(task)).map_err(|error| {
            io::Error::other(format!(
                "its copy is not in {} ({error})",
                disk.copies().display()
            ))
        })?;
        if let &ResultsPart::ToCarry(attempt) = part
            && !copy::has_run(&task_dir.path(), attempt)
        {
            return Err(io::Error::other("it never began there"));
        }
        let manifest = match Manifest::read(&task_dir.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Results::default()),
            read => read?,
        };
        let mut results = Results {
            copy: Some(task_dir.enter(FILES)?),
            manifest,
            ..Results::default()
        };
        match part {
            ResultsPart::All => {}
            ResultsPart::Matching(lines) => {
                results.only = Some(patterns::compile(lines).map_err(io::Error::other)?);
            }
            ResultsPart::ToCarry(_) => {
                results.with_folders = true;
                results.deleted = copy::deleted_names(&task_dir.path(), &results.manifest);
            }
        }
        Ok(results)
    }

    fn includes(&self, entry: &Entry) -> bool {
        if entry.metadata.is_dir() {
            return self.with_folders;
        }
        let matches = |only: &Gitignore| {
            only.matched_path_or_any_parents(entry.name, false)
                .is_ignore()
        };
        (entry.metadata.is_file() || entry.metadata.is_symlink())
            && self.manifest.is_result(entry)
            && self.only.as_ref().is_none_or(matches)
    }

    /// Stops at the first error.
    fn visit(&self, mut take: impl FnMut(&Entry) -> io::Result<()>) -> io::Result<()> {
        let Some(copy) = &self.copy else {
            return Ok(());
        };
        let mut result = Ok(());
        let unreadable = copy.walk(&mut |entry| {
            if result.is_ok() && self.includes(&entry) {
                result = take(&entry).map_err(|error| {
                    io::Error::other(format!("{}: {error}", entry.name.display()))
                });
            }
        });
        if unreadable > 0 {
            return Err(io::Error::other("a folder in it is closed to its owner"));
        }
        result
    }

    /// Also shows that each file can be read, while there is still a way to say what is wrong.
    pub fn measure(&self) -> io::Result<DiskUsage> {
        let mut total = DiskUsage::default();
        self.visit(|entry| {
            total.add(DiskUsage {
                files: 1,
                bytes: entry.metadata.len(),
            });
            if entry.metadata.is_file() {
                files::open_without_following(entry.path)?;
            }
            Ok(())
        })?;
        Ok(total)
    }

    pub fn pack(&self, out: impl Write) -> io::Result<()> {
        // Dropping the builder would end the archive properly, even after an error.
        let mut builder = ManuallyDrop::new(tar::Builder::new(out));
        for name in &self.deleted {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(carried::DELETED);
            header.set_size(0);
            builder.append_data(&mut header, name, io::empty())?;
        }
        self.visit(|entry| match append(&mut builder, entry) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            appended => appended,
        })?;
        builder.finish()?;
        builder.get_mut().flush()
    }
}

fn append(builder: &mut tar::Builder<impl Write>, entry: &Entry) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_metadata(entry.metadata);
    if entry.metadata.is_symlink() {
        return builder.append_link(&mut header, entry.name, fs::read_link(entry.path)?);
    } else if entry.metadata.is_dir() {
        return builder.append_data(&mut header, entry.name, io::empty());
    }
    // A running job's file may grow or shrink meanwhile, and the header has promised a length.
    let file = files::open_without_following(entry.path)?;
    let content = file.chain(io::repeat(0)).take(entry.metadata.len());
    builder.append_data(&mut header, entry.name, content)
}
