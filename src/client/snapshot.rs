//! Packs the working folder for `--snapshot`, and uploads it unless the head has it already. The same content always
//! gives the same archive, whose digest is its id.

use super::{Client, Error};
use crate::{
    api::{NewJob, SnapshotView},
    client::local,
    model::{Code, Refusal, limits},
    options::Draft,
    sys::archive,
};
use flate2::{Compression, write::GzEncoder};
use futures_util::TryStreamExt;
use http_body_util::StreamBody;
use hyper::{Method, body::Frame};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};
use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File, Metadata},
    io::{self, BufWriter, Read, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use tokio_util::io::ReaderStream;

/// Draws itself only on a terminal.
pub fn progress_bar(what: &'static str, bytes: u64, quiet: bool) -> ProgressBar {
    let bar = if quiet {
        ProgressBar::hidden()
    } else {
        ProgressBar::new(bytes)
    };
    let style =
        ProgressStyle::with_template("{msg} {bar:30} {bytes}/{total_bytes} {bytes_per_sec}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style)
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}

/// `None` if there is no git, or the folder is in no repository.
fn git(folder: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let mut command = Command::new("git");
    let output = command
        .arg("--no-optional-locks")
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}

fn commit(folder: &Path) -> Option<String> {
    let head = String::from_utf8(git(folder, &["rev-parse", "HEAD"])?).ok()?;
    let is_changed = !git(
        folder,
        &["status", "--porcelain", "--untracked-files=normal", "."],
    )?
    .is_empty();
    Some(format!(
        "{}{}",
        head.trim(),
        if is_changed {
            " with uncommitted changes"
        } else {
            ""
        }
    ))
}

/// What git would not ignore, by its path within the folder.
fn select(folder: &Path) -> io::Result<BTreeMap<PathBuf, Metadata>> {
    let in_repository = folder.ancestors().any(|above| above.join(".git").exists());
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false)
        .ignore(false)
        .parents(in_repository)
        .require_git(in_repository)
        .current_dir(folder);
    walk.add_custom_ignore_filename(".labqignore")
        .filter_entry(|entry| entry.file_name() != ".git");
    let walked = walk.build().skip(1).map(|entry| {
        entry
            .map(ignore::DirEntry::into_path)
            .map_err(io::Error::other)
    });
    // A file that is tracked is not ignored, whatever the patterns say.
    let tracked = git(
        folder,
        &[
            "ls-files",
            "-z",
            "--cached",
            "--ignored",
            "--exclude-standard",
        ],
    )
    .unwrap_or_default();
    let tracked = tracked
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    let mut selected = BTreeMap::new();
    for path in walked
        .chain(tracked.map(|name| Ok(folder.join(OsStr::from_bytes(name)))))
        .take(2 * limits::SNAPSHOT_FILES + 1)
    {
        let path = path?;
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_file() || found.is_dir() || found.is_symlink() => {
                selected.insert(
                    path.strip_prefix(folder).unwrap_or(&path).to_path_buf(),
                    found,
                );
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(error_at(&path, &error));
            }
            _ => {}
        }
    }
    Ok(selected)
}

fn error_at(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

/// Times and owners are left out, so that the same content gives the same archive.
fn pack(
    folder: &Path,
    selected: &BTreeMap<PathBuf, Metadata>,
    bar: &ProgressBar,
) -> io::Result<File> {
    let mut builder = tar::Builder::new(GzEncoder::new(
        BufWriter::new(tempfile::tempfile()?),
        Compression::fast(),
    ));
    for (name, metadata) in selected {
        let path = folder.join(name);
        let mut header = tar::Header::new_gnu();
        header.set_metadata_in_mode(metadata, tar::HeaderMode::Deterministic);
        let mut add = || {
            if metadata.is_symlink() {
                return builder.append_link(&mut header, name, fs::read_link(&path)?);
            } else if metadata.is_dir() {
                return builder.append_data(&mut header, name, io::empty());
            }
            let mut content = File::open(&path)?.take(metadata.len());
            builder.append_data(&mut header, name, bar.wrap_read(&mut content))?;
            if content.limit() == 0 {
                Ok(())
            } else {
                Err(io::Error::other("it shrank while it was read"))
            }
        };
        add().map_err(|error| error_at(name, &error))?;
    }
    Ok(builder.into_inner()?.finish()?.into_inner()?)
}

struct Hashing(Sha256);

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Leaves the file at its start.
fn digest_and_length(file: &mut File) -> io::Result<(String, u64)> {
    let mut hash = Hashing(Sha256::new());
    let length = file.rewind().and_then(|()| io::copy(file, &mut hash))?;
    file.rewind()?;
    Ok((archive::hexadecimal(hash.0), length))
}

/// Does what a bare `--snapshot` asks for, and adds the outcome to the job's options.
pub async fn attach(client: &Client, job: &mut NewJob, draft: &Draft) -> Result<(), Error> {
    if !draft
        .request
        .snapshot
        .as_ref()
        .is_some_and(|snapshot| snapshot.id.is_empty())
    {
        return Ok(());
    }
    let folder = PathBuf::from(local::working_folder(draft)?);
    let quiet = draft.command.quiet;
    let failed = |error: io::Error| {
        let folder = folder.display();
        Refusal::invalid(format!(
            "cannot take a snapshot of {folder}: {error}; mend that, or list it in .labqignore"
        ))
    };
    let max_mib = client.cluster().await?.settings.snapshot_limit_mib;
    let selected = select(&folder).map_err(failed)?;
    let files = selected
        .iter()
        .filter(|(_, found)| !found.is_dir())
        .map(|(name, found)| (found.len(), name.clone()));
    let content = archive::check_size(files.collect(), max_mib)?;
    if content.files == 0 {
        let folder = folder.display();
        return Err(Refusal::invalid(format!(
            "{folder} has no file that git would not ignore; cd to the code"
        ))
        .into());
    }
    if draft.test_only {
        job.options.push("--snapshot=no".to_string());
        return Ok(());
    }
    let mut file = pack(
        &folder,
        &selected,
        &progress_bar("Packing", content.bytes, quiet),
    )
    .map_err(failed)?;
    let (id, length) = digest_and_length(&mut file).map_err(failed)?;
    match client
        .call::<SnapshotView>(Method::GET, &format!("snapshots/{id}"), &())
        .await
    {
        Err(error) if error.code() == Code::NotFound => {
            let bar = progress_bar("Sending", length, quiet);
            let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 64 << 10);
            let body = StreamBody::new(
                chunks
                    .inspect_ok(move |chunk| bar.inc(chunk.len() as u64))
                    .map_ok(Frame::data),
            );
            client
                .call_without_timeout::<SnapshotView>(
                    client
                        .request(Method::POST, "snapshots", &())?
                        .map(|_| body),
                )
                .await?
        }
        known => known?,
    };
    job.options.push(format!("--snapshot={id}"));
    if draft.request.commit.is_none()
        && let Some(commit) = commit(&folder)
    {
        job.options.push(format!("--commit={commit}"));
    }
    Ok(())
}
