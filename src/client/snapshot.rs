//! Packs the working folder for `--snapshot`, and uploads it unless the head has it already. The same content always
//! gives the same archive, whose digest is its id.

use super::{
    Client, Error,
    snapshot_files::{self, Links, Selected, error_at, git},
};
use crate::{
    api::{NewJob, SnapshotView},
    client::local,
    model::{Code, Refusal},
    options::Draft,
    sys::archive,
    sys::copies::{self, KEEP},
};
use flate2::{Compression, write::GzEncoder};
use futures_util::TryStreamExt;
use http_body_util::StreamBody;
use hyper::{Method, body::Frame};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};
use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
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

/// Times and owners are left out, so that the same content gives the same archive.
fn pack(folder: &Path, selected: &Selected, links: &Links, bar: &ProgressBar) -> io::Result<File> {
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
    for (name, target) in links {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_mode(0o777);
        header.set_size(0);
        header.set_mtime(0);
        builder.append_link(&mut header, name, target)?;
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

/// A job that is submitted from a copy, to run in that very folder, needs the code there after the copy's job has ended.
fn keep_copy_whole(folder: &Path) {
    if let Some((_, task_dir)) = copies::copy_around(folder) {
        _ = File::create_new(task_dir.join(KEEP));
    }
}

/// Does what a bare `--snapshot` asks for, and adds the outcome to the job's options and the draft's notices.
pub async fn attach(client: &Client, job: &mut NewJob, draft: &mut Draft) -> Result<(), Error> {
    let snapshot = draft.request.snapshot.as_ref();
    if snapshot.is_none_or(|snapshot| !snapshot.id.is_empty()) {
        if !draft.command.snapshot_links.is_empty() {
            let notice = "--snapshot-link has no effect: it needs a --snapshot without a value";
            draft.notices.push(notice.to_string());
        }
        if let (None, Ok(folder)) = (snapshot, local::working_folder(draft)) {
            keep_copy_whole(Path::new(&folder));
        }
        return Ok(());
    }
    let folder = PathBuf::from(local::working_folder(draft)?);
    let quiet = draft.command.quiet;
    let failed = |error: io::Error| {
        let folder = folder.display();
        Refusal::invalid(format!(
            "cannot take a snapshot of {folder}: {error}; fix that, or list the file in .labqignore"
        ))
    };
    let max_mib = client.cluster().await?.settings.snapshot_limit_mib;
    let links = snapshot_files::links(&folder, &draft.command.snapshot_links, &mut draft.notices)?;
    let selected = snapshot_files::select(&folder, &links).map_err(failed)?;
    let left_out = snapshot_files::left_out_notice(&folder, &selected, &links);
    draft.notices.extend(left_out);
    draft
        .notices
        .extend(snapshot_files::environment_notice(&selected));
    let files = selected
        .iter()
        .filter(|(_, found)| !found.is_dir())
        .map(|(name, found)| (found.len(), name.clone()));
    let content = archive::check_size(files.collect(), max_mib)?;
    if content.files == 0 {
        let folder = folder.display();
        return Err(Refusal::invalid(format!(
            "{folder} has no files to copy, apart from ignored ones; cd to the folder with your code"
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
        &links,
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
