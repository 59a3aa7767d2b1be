//! Snapshots on their way from people to nodes, and results on their way back.

use super::extract::{self, Answer, Path, Query, Shared};
use crate::{
    api::{RESULTS_BYTES, ResultsQuery, SnapshotView},
    cluster::Cluster,
    explain,
    head::{
        auth::{Caller, Worker},
        commands::{StoreSnapshot, not_stored, over_cap},
        fair_queue, views,
    },
    model::{Actor, Code, CodeSnapshot, DiskUsage, Refusal, Selector, Task, TaskId, units},
    store::Store,
    sys::{self, archive, patterns},
    wire::storage::{ResultsPart, StorageRequest},
};
use axum::{
    Json,
    body::{Body, Bytes},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use sha2::{Digest, Sha256};
use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    time::Duration,
};
use tempfile::NamedTempFile;
use tokio::{io::AsyncRead, task::block_in_place};
use tokio_util::io::ReaderStream;

const LONGEST_STALL: Duration = Duration::from_secs(60);
/// Uploads must not take the room that the queue needs.
const KEPT_FREE_BYTES: u64 = 256 << 20;
/// For tar's headers, which a limit on the files' sizes leaves out.
const PACKAGING_BYTES: u64 = 128 << 20;

const MAX_PATTERN_BYTES: usize = 4096;
/// What a file takes of a disk, however little is in it.
const LEAST_ARCHIVE_BYTES: u64 = 4096;

/// Returns the digest, or `None` if the body went on beyond `most_bytes`.
async fn receive(
    body: Body,
    draft: &mut NamedTempFile,
    most_bytes: u64,
    mut is_within_cap: impl FnMut(usize) -> Result<(), Refusal>,
) -> Result<Option<String>, Refusal> {
    let broke = || Refusal::invalid("the snapshot's upload broke off; send it again");
    let disk =
        nix::sys::statvfs::fstatvfs(draft.as_file()).map_err(|error| not_stored(error.into()))?;
    let room = (disk.blocks_available() * disk.fragment_size()).saturating_sub(KEPT_FREE_BYTES);
    let mut chunks = body.into_data_stream();
    let mut hash = Sha256::new();
    let mut length = 0;
    while let Some(chunk) = tokio::time::timeout(LONGEST_STALL, chunks.next())
        .await
        .map_err(|_| broke())?
    {
        let chunk: Bytes = chunk.map_err(|_| broke())?;
        length += chunk.len() as u64;
        if length > most_bytes {
            return Ok(None);
        } else if length > room {
            return Err(not_stored(io::ErrorKind::StorageFull.into()));
        }
        is_within_cap(chunk.len())?;
        hash.update(&chunk);
        block_in_place(|| draft.write_all(&chunk)).map_err(not_stored)?;
    }
    Ok(Some(archive::hexadecimal(hash)))
}

/// Stores a tar archive, plain or gzipped, for the caller's jobs to run in.
#[utoipa::path(post, path = "/api/v1/snapshots",
    request_body(content((String = "application/x-tar"), (String = "application/octet-stream"))),
    responses((status = 201, description = "The snapshot is on disk", body = SnapshotView)))]
pub async fn upload_snapshot(
    head: Shared,
    caller: Caller,
    body: Body,
) -> Result<Response, Refusal> {
    let dir = head.snapshots_dir();
    let most_mib = head.config.borrow().settings.snapshot_limit_mib;
    let cap_bytes = head.config.borrow().settings.snapshots_per_user_mib << 20;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&dir)
        .map_err(not_stored)?;
    let mut draft = NamedTempFile::new_in(&dir).map_err(not_stored)?;
    let mut arriving = fair_queue::Arriving::begin();
    let is_within_cap = |bytes| {
        if arriving.add(bytes) <= cap_bytes {
            Ok(())
        } else {
            Err(over_cap(cap_bytes))
        }
    };
    let digest = receive(
        body,
        &mut draft,
        (most_mib << 20) + PACKAGING_BYTES,
        is_within_cap,
    )
    .await?;

    let (draft, view, archive_bytes) = fair_queue::compute(move || {
        // Even of an archive that was cut short, this can name the largest files.
        let content = archive::inspect(draft.reopen().map_err(not_stored)?, most_mib)?;
        let too_large = || {
            Code::TooLarge.because(format!(
                "the snapshot is over {}; send less",
                units::size(most_mib)
            ))
        };
        let id = digest.ok_or_else(too_large)?;
        let synced = draft
            .as_file()
            .sync_all()
            .and_then(|()| draft.as_file().metadata())
            .map_err(not_stored)?;
        Ok((
            draft,
            SnapshotView { id, content },
            synced.len().max(LEAST_ARCHIVE_BYTES),
        ))
    })
    .await?;

    let command = StoreSnapshot {
        user: caller.actor.user,
        snapshot: view,
        archive: draft,
        archive_bytes,
        folder: dir,
        cap_bytes,
    };
    Ok((
        StatusCode::CREATED,
        Json(head.event_loop.send(command).await?),
    )
        .into_response())
}

/// One of the caller's snapshots, by its archive's SHA-256. If it is found, it need not be sent again.
#[utoipa::path(get, path = "/api/v1/snapshots/{id}", params(("id" = String, Path)),
    responses((status = 200, description = "The snapshot", body = SnapshotView)))]
pub async fn show_snapshot(
    head: Shared,
    caller: Caller,
    Path(id): Path<String>,
) -> Answer<SnapshotView> {
    let find = move |store: &Store| {
        let user = &caller.actor.user;
        let content = store
            .upload(&id, user)?
            .ok_or_else(|| explain::unknown_snapshot(user, &id))?;
        Ok(SnapshotView { id, content })
    };
    head.readers.read(find).await.map(Json)
}

pub fn streamed(source: impl AsyncRead + Send + 'static) -> Body {
    Body::from_stream(ReaderStream::with_capacity(source, 64 << 10))
}

#[derive(serde::Deserialize)]
pub struct OfTask {
    pub task: TaskId,
}

/// A node gets only the code and the files of what it is to run.
pub fn booked_task<'a>(
    cluster: &'a Cluster,
    node: &str,
    id: TaskId,
) -> Result<(&'a Task, &'a CodeSnapshot), Refusal> {
    let mut booked = cluster.node(node)?.shares.keys();
    let task = cluster
        .task(id)
        .filter(|_| booked.any(|attempt| attempt.task == id));
    task.and_then(|task| Some((task, task.request.snapshot.as_ref()?)))
        .ok_or_else(|| Refusal::no_job(id))
}

pub async fn fetch(
    head: Shared,
    Worker(node): Worker,
    Query(OfTask { task }): Query<OfTask>,
) -> Result<Response, Refusal> {
    let cluster = head.event_loop.cluster().await?;
    let digest = &booked_task(&cluster, &node, task)?.1.id;
    let gone = |error| {
        Code::NotFound.because(format!(
            "its snapshot has expired ({error}); submit it again"
        ))
    };
    let file = tokio::fs::File::open(head.snapshots_dir().join(digest))
        .await
        .map_err(gone)?;
    let length = file.metadata().await.map_err(gone)?.len();
    Ok(([(header::CONTENT_LENGTH, length)], streamed(file)).into_response())
}

/// Those of a node's copies whose time is over.
pub async fn expired(head: Shared, _: Worker, body: Body) -> Answer<Vec<TaskId>> {
    let tasks: Vec<TaskId> = serde_json::from_slice(&extract::bytes(body).await?)
        .map_err(|error| Refusal::invalid(error.to_string()))?;
    let select = move |store: &Store| {
        let mut expired = Vec::new();
        for id in tasks {
            // A job that is unknown may be newer than the backup that this head was restored from.
            let until = store
                .find_task(id)?
                .and_then(|(job, _)| job.results_kept_until());
            expired.extend(until.is_some_and(|until| until < sys::now()).then_some(id));
        }
        Ok(expired)
    };
    head.readers.read(select).await.map(Json)
}

fn results_part(only: Option<String>) -> Result<ResultsPart, Refusal> {
    let Some(only) = only else {
        return Ok(ResultsPart::All);
    };
    let lines: Vec<String> = only.lines().map(String::from).collect();
    let compiled = match only.len() {
        ..=MAX_PATTERN_BYTES => patterns::compile(&lines),
        _ => Err(format!("they have over {MAX_PATTERN_BYTES} bytes")),
    };
    compiled.map_err(|why| {
        Refusal::invalid(format!(
            "--only: {why}; give patterns such as '*.csv' or 'checkpoints/last*'"
        ))
    })?;
    Ok(ResultsPart::Matching(lines))
}

/// The node to ask, and what for.
fn locate(
    store: &Store,
    actor: &Actor,
    id: &Selector,
    ResultsQuery { node, only }: ResultsQuery,
) -> Result<(String, StorageRequest), Refusal> {
    let (job, tasks) = views::find(store, id)?;
    if !actor.may_control(&job.user) {
        return Err(Refusal::not_owner(id, &job.user));
    }
    if job.request.snapshot.is_none() {
        return Err(Code::Conflict.because(format!(
            "job {id} has no --snapshot, so its files are in its own folder"
        )));
    }
    if let Some(until) = job.results_kept_until().filter(|&until| until < sys::now()) {
        return Err(Code::NotFound.because(format!(
            "the results of job {id} were kept until {until}; submit it again"
        )));
    }
    let task = match tasks {
        Some(mut tasks) => tasks
            .pop()
            .filter(|task| tasks.is_empty() && task.count() == 1),
        None => store
            .typical_task(&job)?
            .filter(|_| job.counts.count(|_| true) == 1),
    };
    let task = task.ok_or_else(|| {
        Refusal::invalid(format!(
            "each task of {id} has results of its own; name one"
        ))
    })?;
    let attempts = store.attempts(task.id)?;
    let mut ran = attempts
        .iter()
        .rev()
        .filter(|attempt| !attempt.was_turned_away())
        .flat_map(|attempt| &attempt.allocation);
    let there = node
        .as_ref()
        .map(|node| format!(" on {node:.64}"))
        .unwrap_or_default();
    let share = ran.find(|share| node.as_ref().is_none_or(|node| *node == share.node));
    let share = share.ok_or_else(|| {
        Code::Conflict.because(format!("job {id} has not run{there}, so it has no results"))
    })?;
    Ok((
        share.node.clone(),
        StorageRequest::Results {
            user: job.user,
            task: task.id,
            part: results_part(only)?,
        },
    ))
}

/// What a task wrote in its copy of a snapshot. For its owner and admins.
///
/// The header `labq-results-bytes` has the files' size.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/results", params(("id" = String, Path), ResultsQuery),
    responses((status = 200, description = "A tar archive", content_type = "application/x-tar", body = String)))]
pub async fn results(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<ResultsQuery>,
) -> Result<Response, Refusal> {
    let permit = fair_queue::to_open_a_log()?;
    let label = id.to_string();
    let (node, request) = head
        .readers
        .read(move |store| locate(store, &caller.actor, &id, query))
        .await?;
    let (total, rest) = head
        .streams
        .ask_about_storage::<DiskUsage>(&node, request)
        .await
        .map_err(|refusal| {
            refusal
                .code
                .because(format!("cannot read the results of job {label}: {refusal}"))
        })?;
    // The permit is held for as long as the body is.
    let body = Body::from_stream(
        streamed(rest)
            .into_data_stream()
            .inspect(move |_| _ = &permit),
    );
    Ok((
        [(header::CONTENT_TYPE, "application/x-tar")],
        [(RESULTS_BYTES, total.bytes)],
        body,
    )
        .into_response())
}
