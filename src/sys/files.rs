//! Opening the files that users name for a job's output. No function here follows a link to a regular file, and none
//! waits on a FIFO in order to read.

use super::folders;
use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

/// Makes the file and its folder if they are missing.
pub fn open_output(path: &Path, append: bool) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        folders::make(folder)?;
    }
    // Always in append mode, so that tasks which share a file do not write over each other.
    let opened = OpenOptions::new()
        .create(true)
        .append(true)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path);
    let file = match opened {
        Err(error) if error.raw_os_error() == Some(libc::ELOOP) => follow_to_device(path)?,
        opened => opened?,
    };
    if !append {
        empty(&file)?;
    }
    Ok(file)
}

/// Adds text to a regular file that exists, on lines of its own.
pub fn append_lines(path: &Path, text: &str) -> io::Result<()> {
    let (file, size) = open_regular(path)?;
    let mut last = [b'\n'];
    file.read_at(&mut last, size.saturating_sub(1))?;
    let start = if last == [b'\n'] { "" } else { "\n" };
    open_output(path, true)?.write_all(format!("{start}{text}\n").as_bytes())
}

/// A link may lead to a device or a pipe, as /dev/stdout does, and never to a file that someone wants spoilt.
fn follow_to_device(link: &Path) -> io::Result<File> {
    let file = OpenOptions::new().append(true).open(link)?;
    if link.starts_with("/dev") || file.metadata().is_ok_and(|found| !found.is_file()) {
        Ok(file)
    } else {
        Err(io::Error::other("it is a link; name the file itself"))
    }
}

/// Leaves an empty file alone: ext4 writes a file to the disk at once if it has been truncated, even from nothing.
pub fn empty(file: &File) -> io::Result<()> {
    let found = file.metadata()?;
    if found.is_file() && found.len() > 0 {
        file.set_len(0)?;
    }
    Ok(())
}

/// Opens anything but a link for reading.
pub fn open_without_following(path: &Path) -> io::Result<File> {
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_NOFOLLOW)
        .open(path)
}

/// Opens a regular file for reading, and returns it with its size.
pub fn open_regular(path: &Path) -> io::Result<(File, u64)> {
    let file = open_without_following(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file, metadata.len()))
}
