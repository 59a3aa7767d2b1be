//! Unpacking a snapshot. On a disk that has reflinks, a user's tasks share the blocks of one unpacked original.

use crate::{
    runner::scratch_disk::FILES,
    sys::{
        archive,
        tree::{self, Entry, Folder},
    },
};
use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    time::SystemTime,
};

/// Replaces the folder `to`. `original` is missing on other disks, and the worker removes it once it is out of use.
pub fn unpack(archive: &Path, original: &Path, to: &Path) -> io::Result<()> {
    let Ok(lock) = File::open(original) else {
        return extract(archive, to);
    };
    lock.lock()?;
    let draft = original.join("draft");
    let files = original.join(FILES);
    if !original.exists() {
        return extract(archive, to);
    } else if !files.exists() {
        extract(archive, &draft)?;
        fs::rename(draft, &files)?;
    }
    _ = lock.set_modified(SystemTime::now());
    make_empty(to)?;
    let mut by_inode = HashMap::new();
    let mut result = Ok(());
    let unreadable = Folder::open(&files)?.walk(&mut |entry| {
        if result.is_ok() {
            result = clone(&entry, &to.join(entry.name), &mut by_inode);
        }
    });
    // An archive may have files that not even their owner can read.
    if unreadable > 0 || result.is_err() {
        return extract(archive, to);
    }
    Ok(())
}

fn make_empty(folder: &Path) -> io::Result<()> {
    tree::remove(folder)?;
    fs::create_dir(folder)
}

fn extract(archive: &Path, to: &Path) -> io::Result<()> {
    make_empty(to)?;
    tar::Archive::new(archive::decompressed(File::open(archive)?)?).unpack(to)
}

/// `by_inode` has the files that were cloned so far, so that hard links stay such.
fn clone(entry: &Entry, to: &Path, by_inode: &mut HashMap<u64, PathBuf>) -> io::Result<()> {
    if entry.metadata.is_dir() {
        fs::create_dir_all(to)?;
        return fs::set_permissions(to, entry.metadata.permissions());
    }
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    if entry.metadata.is_symlink() {
        symlink(fs::read_link(entry.path)?, to)
    } else if let Some(other_name) = by_inode.insert(entry.metadata.ino(), to.into()) {
        fs::hard_link(other_name, to)
    } else {
        // This makes a reflink.
        fs::copy(entry.path, to)?;
        File::open(to)?.set_modified(entry.metadata.modified()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn a_clone_is_like_an_unpacked_copy_and_shares_no_file_with_its_original() {
        let dir = tempfile::tempdir().unwrap();
        let shell = |line: &str| {
            let mut command = Command::new("sh");
            let ran = command.args(["-ec", line]).current_dir(&dir).output();
            String::from_utf8(ran.unwrap().stdout).unwrap()
        };
        shell(
            "mkdir -p code/sub code/empty original; echo a > code/sub/a; chmod 750 code/sub/a
             ln code/sub/a code/hard; ln -s sub/a code/soft; tar cf archive -C code .",
        );
        let path = |name: &str| dir.path().join(name);
        unpack(&path("archive"), &path("absent"), &path("plain")).unwrap();
        unpack(&path("archive"), &path("original"), &path("first")).unwrap();
        shell("echo changed > first/sub/a; rm archive");
        unpack(&path("archive"), &path("original"), &path("second")).unwrap();
        let describe = |name: &str| {
            shell(&format!(
                "cd {name}; cat soft; (find * -printf '%p %y %m %n %l\\n'; find -type f -printf '%T@\\n') | sort"
            ))
        };
        assert!(describe("plain").contains("sub/a f 750 2"));
        assert_eq!(describe("second"), describe("plain"));
    }
}
