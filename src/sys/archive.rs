//! The form in which a snapshot travels: a tar archive, plain or gzipped, that stays within its folder.

use crate::model::{Code, DiskUsage, Refusal, limits, units};
use flate2::bufread::MultiGzDecoder;
use sha2::{Digest, Sha256};
use std::{
    cell::Cell,
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Component, Path, PathBuf},
};
use tar::{Archive, EntryType};

/// For one entry's headers, which the tar reader takes into memory whatever size they claim.
const HEADER_BYTES: u64 = 64 << 10;
const PATH_BYTES: usize = 1024;
const LARGEST_FILES_NAMED: usize = 5;

pub fn decompressed(file: File) -> io::Result<Box<dyn Read>> {
    let mut reader = BufReader::new(file);
    let is_gzip = reader.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    Ok(if is_gzip {
        Box::new(MultiGzDecoder::new(reader))
    } else {
        Box::new(reader)
    })
}

/// Whether a plain archive that begins at the file's position has its proper end.
pub fn is_whole(file: &File) -> bool {
    let mut archive = Archive::new(file);
    let is_readable = archive
        .entries()
        .is_ok_and(|mut entries| entries.all(|entry| entry.is_ok()));
    // The reader has taken one of the two empty blocks that end an archive.
    is_readable && archive.into_inner().read_exact(&mut [0; 512]).is_ok()
}

pub fn hexadecimal(hash: Sha256) -> String {
    hash.finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Adds up the files, or refuses them as too many or too large.
pub fn check_size(mut files: Vec<(u64, PathBuf)>, max_mib: u64) -> Result<DiskUsage, Refusal> {
    let mut total = DiskUsage::default();
    for &(bytes, _) in files.iter() {
        total.add(DiskUsage { files: 1, bytes });
    }
    let advice = "Leave data and environments out with .gitignore or .labqignore";
    if files.len() > limits::SNAPSHOT_FILES {
        let most = limits::SNAPSHOT_FILES;
        return Err(
            Code::TooLarge.because(format!("the snapshot has more than {most} files. {advice}"))
        );
    }
    if total.mib() <= max_mib {
        return Ok(total);
    }
    files.sort_unstable_by(|a, b| b.cmp(a));
    let named = files
        .iter()
        .take(LARGEST_FILES_NAMED)
        .map(|(bytes, path)| format!("{} ({})", path.display(), units::bytes(*bytes)));
    Err(Code::TooLarge.because(format!(
        "the snapshot is over the limit of {}; its largest files are {}. {advice}",
        units::size(max_mib),
        named.collect::<Vec<_>>().join(", ")
    )))
}

/// Yields no more than `left` allows.
struct LimitedReader<'a> {
    source: Box<dyn Read>,
    left: &'a Cell<u64>,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.by_ref().take(self.left.get()).read(buffer)?;
        self.left.set(self.left.get() - count as u64);
        Ok(count)
    }
}

/// Without its `.` parts, or `None` if it could lead out of the folder.
pub fn confined(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| matches!(part, Component::Normal(_)).then_some(part))
        .collect()
}

/// Reads an archive through, and says what is in it or why it will not do.
pub fn inspect(file: File, max_mib: u64) -> Result<DiskUsage, Refusal> {
    let broken = |error: io::Error| {
        let error = error.to_string();
        Refusal::invalid(format!(
            "the snapshot is no whole tar archive ({error:.80?}); make one with `tar cz .`"
        ))
    };
    let left = Cell::new(HEADER_BYTES);
    let mut archive = Archive::new(LimitedReader {
        source: decompressed(file).map_err(broken)?,
        left: &left,
    });
    let mut files = Vec::new();
    let mut kinds = HashMap::new();
    let mut bytes = 0_u64;
    for (count, entry) in archive.entries().map_err(broken)?.enumerate() {
        let mut entry = entry.map_err(broken)?;
        let kind = entry.header().entry_type();
        let size = entry.size();
        let named = entry.path().map_err(broken)?.into_owned();
        let refuse = |why: &str| {
            Refusal::invalid(format!(
                "in the snapshot, {:.200} {why}; leave it out",
                named.display().to_string()
            ))
        };
        let path = confined(&named).ok_or_else(|| refuse("lies outside the folder"))?;
        let is_file = |target: PathBuf| kinds.get(&target) == Some(&EntryType::Regular);
        match kind {
            _ if path.as_os_str().len() > PATH_BYTES => return Err(refuse("has too long a name")),
            _ if count > 2 * limits::SNAPSHOT_FILES => return Err(refuse("is one entry too many")),
            _ if path
                .ancestors()
                .any(|above| kinds.get(above) == Some(&EntryType::Symlink)) =>
            {
                return Err(refuse("would be written through a link"));
            }
            EntryType::Link
                if !entry
                    .link_name()
                    .map_err(broken)?
                    .and_then(|to| confined(&to))
                    .is_some_and(is_file) =>
            {
                return Err(refuse("is a hard link to no file of the snapshot"));
            }
            EntryType::Regular | EntryType::Symlink | EntryType::Link => {
                files.push((size, path.clone()))
            }
            EntryType::Directory | EntryType::XGlobalHeader if size < HEADER_BYTES => {}
            _ => return Err(refuse("is not a plain file, a folder or a link")),
        }
        kinds.insert(path, kind);
        bytes = bytes.saturating_add(size);
        if bytes > max_mib << 20 || files.len() > limits::SNAPSHOT_FILES {
            // What is not read must not pass as checked.
            return check_size(files, max_mib).and(Err(refuse("makes it too large")));
        }
        left.set(size);
        if io::copy(&mut entry, &mut io::sink()).map_err(broken)? < size {
            return Err(broken(io::ErrorKind::UnexpectedEof.into()));
        }
        left.set(HEADER_BYTES);
    }
    if files.is_empty() {
        return Err(Refusal::invalid(
            "the snapshot has no file; send the archive with curl --data-binary @FILE",
        ));
    }
    check_size(files, max_mib)
}
