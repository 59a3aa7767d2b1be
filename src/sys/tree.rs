//! Going through folders that someone else may be changing, without following a link or entering another mount.
//!
//! Each folder is held open, and what is in it is named through that descriptor, so no swap further up can redirect it.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File, Metadata, OpenOptions, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

/// Bounds the stack and the open descriptors.
const MAX_DEPTH: usize = 128;

pub struct Folder {
    handle: File,
    /// It also tells a bind mount of the same device apart.
    mount_id: Option<String>,
}

pub struct Entry<'a> {
    /// For acting on it during the visit, with calls that follow no link.
    pub path: &'a Path,
    /// From where the walk began.
    pub name: &'a Path,
    /// For a folder, as it was before what is in it was visited.
    pub metadata: &'a Metadata,
}

impl Folder {
    /// Links in `path` are followed.
    pub fn open(path: &Path) -> io::Result<Folder> {
        Folder::open_with(path, 0)
    }

    fn open_with(path: &Path, flags: i32) -> io::Result<Folder> {
        let handle = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_PATH | libc::O_DIRECTORY | flags)
            .open(path)?;
        let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd()))?;
        let mount_id = facts
            .lines()
            .find(|line| line.starts_with("mnt_id"))
            .map(str::to_string);
        Ok(Folder { handle, mount_id })
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.handle.metadata()
    }

    /// The folder of that name in this one, which may be a mount but not a link.
    pub fn child(&self, name: impl AsRef<OsStr>) -> io::Result<Folder> {
        Folder::open_with(&self.path().join(name.as_ref()), libc::O_NOFOLLOW)
    }

    /// As [`Folder::child`], on the same mount.
    pub fn enter(&self, name: impl AsRef<OsStr>) -> io::Result<Folder> {
        let child = self.child(name)?;
        // The id comes first, since it can be had of a mount that hangs. Subvolumes differ only in their device.
        if child.mount_id == self.mount_id && child.metadata()?.dev() == self.metadata()?.dev() {
            Ok(child)
        } else {
            Err(io::ErrorKind::CrossesDevices.into())
        }
    }

    /// Visits all that is below, each folder after its content. Returns how many folders it could not read.
    pub fn walk(&self, visit: &mut dyn FnMut(Entry)) -> u64 {
        self.walk_below(Path::new(""), 0, visit)
    }

    fn walk_below(&self, prefix: &Path, depth: usize, visit: &mut dyn FnMut(Entry)) -> u64 {
        if depth >= MAX_DEPTH {
            return 1;
        }
        let Ok(entries) = fs::read_dir(self.path()) else {
            return 1;
        };
        let mut unreadable = 0;
        for entry in entries.flatten() {
            let name = prefix.join(entry.file_name());
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let metadata = if is_folder {
                self.enter(entry.file_name()).and_then(|child| {
                    let metadata = child.metadata()?;
                    unreadable += child.walk_below(&name, depth + 1, visit);
                    Ok(metadata)
                })
            } else {
                entry.metadata()
            };
            let Ok(metadata) = metadata else {
                continue;
            };
            visit(Entry {
                path: &entry.path(),
                name: &name,
                metadata: &metadata,
            });
        }
        unreadable
    }

    /// Folders that lie too deep are moved up into `top`, and counted in `lifted`.
    fn empty(&self, top: &Folder, depth: usize, lifted: &mut u64) -> io::Result<()> {
        // Go and Nix leave folders that their owner may not write to.
        _ = fs::set_permissions(self.path(), Permissions::from_mode(0o700));
        for entry in fs::read_dir(self.path())?.flatten() {
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                _ = fs::remove_file(entry.path());
            } else if let Ok(child) = self.enter(entry.file_name()) {
                if depth < MAX_DEPTH {
                    _ = child
                        .empty(top, depth + 1, lifted)
                        .and_then(|()| fs::remove_dir(entry.path()));
                } else {
                    _ = fs::set_permissions(child.path(), Permissions::from_mode(0o700));
                    let place = top.path().join(crate::wire::tokens::new_secret());
                    *lifted += u64::from(fs::rename(entry.path(), place).is_ok());
                }
            }
        }
        Ok(())
    }
}

/// Removes a folder with all that is in it. One that is not there is no error.
pub fn remove(path: &Path) -> io::Result<()> {
    if fs::remove_dir(path).is_ok() {
        return Ok(());
    }
    let top = match Folder::open_with(path, libc::O_NOFOLLOW) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    loop {
        let mut lifted = 0;
        top.empty(&top, 0, &mut lifted)?;
        if lifted == 0 {
            break;
        }
    }
    fs::remove_dir(path)
}

/// Counts disk space as `du` does: a file with several names counts once.
#[derive(Default)]
pub struct SizeCounter(HashSet<u64>);

impl SizeCounter {
    pub fn size_of(&mut self, metadata: &Metadata) -> u64 {
        let is_new = metadata.is_dir() || metadata.nlink() == 1 || self.0.insert(metadata.ino());
        if is_new { metadata.blocks() * 512 } else { 0 }
    }
}

pub fn bytes_in(path: &Path) -> u64 {
    let mut counter = SizeCounter::default();
    let mut bytes = 0;
    if let Ok(folder) = Folder::open(path) {
        folder.walk(&mut |entry| bytes += counter.size_of(entry.metadata));
    }
    bytes
}
