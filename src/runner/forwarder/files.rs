//! Sends a task's copy of its snapshot to another cluster, and afterwards makes the copy what the job left there.
//! `labq pull`, and jobs that depend on the task, then find its results as they find any others.

use super::connection::{Connection, Failure, Script, WITH_FILES};
use crate::{
    runner::{job::carried, spool::ForwarderPlan},
    sys::tree::Folder,
};
use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// The archive's last entry. Without it, the archive was cut short.
pub const END_MARK: &str = ".labq-end";
/// Every file that is sent gets this time of last change, 2000-01-01, so any other time shows that the job wrote it.
/// One that was renamed or copied with its time is found by its time of last status change.
pub const UNTOUCHED: u64 = 946_684_800;

const LIST: &str = r#"cd "$base/jobs/$key/files" || exit
find . -mindepth 1 -type f -cnewer ../sent -printf 'f changed %P\0\0' \
  -o \( -type f -o -type d -o -type l \) -printf '%y %s:%T@ %P\0%l\0'"#;
const SEND: &str = r#"cd "$base/jobs/$key/files" || exit
tar -c --no-recursion --hard-dereference --null -T - && touch ../fetched"#;

/// The copy's entries but for the job's logs, which the forwarder itself writes. Folders come after their content.
fn entries(copy: &Path, plan: &ForwarderPlan) -> io::Result<Vec<(PathBuf, fs::Metadata)>> {
    let mut entries = Vec::new();
    Folder::open(copy)?.walk(&mut |entry| {
        let kind = entry.metadata.file_type();
        if !is_log(entry.name, plan) && (kind.is_file() || kind.is_dir() || kind.is_symlink()) {
            entries.push((entry.name.to_path_buf(), entry.metadata.clone()));
        }
    });
    Ok(entries)
}

fn is_log(name: &Path, plan: &ForwarderPlan) -> bool {
    let logs = [&plan.batch.stdout, &plan.batch.stderr];
    logs.iter()
        .any(|log| Path::new(".").join(log) == Path::new(".").join(name))
}

pub fn pack(copy: &Path, plan: &ForwarderPlan, output: &mut dyn Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(io::BufWriter::new(output));
    archive.follow_symlinks(false);
    for (name, _) in entries(copy, plan)?.iter().rev() {
        archive.append_path_with_name(copy.join(name), name)?;
    }
    let mut header = tar::Header::new_gnu();
    header.set_size(0);
    header.set_mode(0o600);
    archive.append_data(&mut header, END_MARK, io::empty())?;
    archive.into_inner()?.flush()
}

pub fn fetch(connection: &Connection, plan: &ForwarderPlan, copy: &Path) -> Result<(), Failure> {
    let script = |text| Script::new(text).with("key", &plan.job.key);
    let listing = connection.call(
        script(LIST),
        WITH_FILES,
        |_| Ok(()),
        |output| {
            let mut bytes = Vec::new();
            output.read_to_end(&mut bytes).map(|_| bytes)
        },
    )?;
    let here = entries(copy, plan)?;
    let mut gone: BTreeMap<&Path, &fs::Metadata> = here
        .iter()
        .map(|(name, metadata)| (name.as_path(), metadata))
        .collect();

    let mut wanted = Vec::new();
    for entry in Vec::from_iter(listing.split(|&byte| byte == 0)).chunks_exact(2) {
        let [kind, time, name] = Vec::from_iter(entry[0].splitn(3, |&byte| byte == b' '))[..]
        else {
            continue;
        };
        let path = Path::new(OsStr::from_bytes(name));
        let is_same = gone.remove(path).is_some_and(|own| match kind {
            b"d" => own.is_dir(),
            b"l" => {
                fs::read_link(copy.join(path)).is_ok_and(|to| to.as_os_str().as_bytes() == entry[1])
            }
            _ => {
                own.is_file() && time.starts_with(format!("{}:{UNTOUCHED}.", own.len()).as_bytes())
            }
        });
        if !is_same && !is_log(path, plan) {
            wanted.extend([b"./", name, b"\0"].concat());
        }
    }
    let unpack = |output: &mut dyn Read| carried::unpack(output, copy);
    connection.call(
        script(SEND),
        WITH_FILES,
        |input| input.write_all(&wanted),
        unpack,
    )?;
    for (name, metadata) in gone.iter().rev() {
        // What the job has put in a folder's place may lead anywhere.
        if !name
            .ancestors()
            .skip(1)
            .any(|up| copy.join(up).is_symlink())
        {
            // A folder stays if it has a log.
            _ = match metadata.is_dir() {
                true => fs::remove_dir(copy.join(name)),
                false => fs::remove_file(copy.join(name)),
            };
        }
    }
    Ok(())
}
