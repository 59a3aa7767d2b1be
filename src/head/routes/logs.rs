//! A job's output, fetched from the node that wrote it.

use super::extract::{Path, Query, Shared};
use crate::{
    api::{LOG_OFFSET, LOG_SIZE, LogQuery},
    head::{
        Head,
        auth::Caller,
        fair_queue,
        streams::{BUFFER_BYTES, read_header},
        views,
        waiting::until,
    },
    model::{Actor, AttemptId, Code, Refusal, Selector, State},
    store::Store,
    wire::link::{LogHeader, LogRequest, StreamRequest},
};
use axum::{
    body::{Body, Bytes},
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use std::{io, sync::Arc, time::Duration};
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader};

/// For a node to open the file. A hung mount must not hang the caller.
const OPEN_TIMEOUT: Duration = Duration::from_secs(20);

struct Source {
    node: String,
    attempt: AttemptId,
    /// Why the attempt ended, which may be why it has no output.
    cause: Option<String>,
    request: LogRequest,
}

/// `None` while a task that is to be followed has yet to start.
fn find_source(
    store: &Store,
    actor: &Actor,
    id: &Selector,
    query: &LogQuery,
) -> Result<Option<Source>, Refusal> {
    let (job, tasks) = views::find(store, id)?;
    if !actor.may_control(&job.user) {
        return Err(Refusal::not_owner(id, &job.user));
    }
    let one = tasks.as_ref().map_or(job.counts.count(|_| true), |tasks| {
        tasks.iter().map(|task| task.count()).sum()
    }) == 1;
    let Some(task) = tasks
        .map_or_else(|| store.typical_task(&job), |mut tasks| Ok(tasks.pop()))?
        .filter(|_| one)
    else {
        let first = job
            .request
            .array
            .as_ref()
            .and_then(|indices| indices.first())
            .unwrap_or_default();
        return Err(Refusal::invalid(format!(
            "each task of array {0} has a log of its own; name one, such as {0}_{first}",
            job.id
        )));
    };
    if task.request.interactive {
        let detail = format!(
            "job {id} is interactive, so its output went to its client; `labq attach {id}` joins it"
        );
        return Err(Code::Conflict.because(detail));
    }
    let follow = query.follow == Some(true);
    if follow && task.state == State::Pending {
        return Ok(None);
    }
    let not_started = || {
        Code::Conflict.because(format!(
            "job {id} is {} and has not started, so it has no output",
            task.state
        ))
    };
    let attempt = store.attempts(task.id)?.pop().ok_or_else(not_started)?;
    let names = views::names(
        &job,
        &task,
        Some(&attempt),
        store.parameters(&job, task.index())?,
    );
    let named = match query.stderr {
        Some(true) => names.stderr(),
        _ => names.stdout(),
    };
    let (chdir, path) = attempt.log_place(task.request_of(&attempt).chdir.as_deref(), &named);
    let request = LogRequest {
        user: job.user.clone(),
        chdir: chdir.map(String::from),
        copy_of: task.request.snapshot.as_ref().map(|_| task.id),
        path: path.to_string(),
        offset: query.offset.unwrap_or(0),
        limit: query.limit,
        follow: follow && attempt.state.holds_allocation(),
    };
    let node = attempt.allocation[0].node.clone();
    Ok(Some(Source {
        node,
        attempt: attempt.id,
        cause: attempt.cause().map(ToString::to_string),
        request,
    }))
}

/// A task's output. For its owner and admins.
///
/// The header `labq-log-offset` says where in the file the body begins, and `labq-log-size` how long the file was.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/log", params(("id" = String, Path), LogQuery),
    responses((status = 200, description = "The file's bytes", body = String)))]
pub async fn log(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<LogQuery>,
) -> Result<Response, Refusal> {
    let Source {
        node,
        attempt,
        cause,
        request,
    } = until(&head.event_loop, || {
        let actor = caller.actor.clone();
        let id = id.clone();
        let query = query.clone();
        head.readers
            .read(move |store| find_source(store, &actor, &id, &query))
    })
    .await?;
    let follow = request.follow;
    let permit = fair_queue::to_open_a_log()?;
    let path = request.path.clone();
    let stream = match head
        .streams
        .open(&node, |stream| StreamRequest::Log { stream, request })
        .await
    {
        Ok(stream) => stream,
        Err(unreachable) => {
            return kept_end(&head, attempt, path, &query)
                .await?
                .ok_or(unreachable);
        }
    };
    let (reader, writer) = tokio::io::split(stream);
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, reader);
    let finisher = AbortOnDrop(tokio::spawn(finish_with(
        head.0.clone(),
        attempt,
        follow,
        writer,
    )));
    let header = tokio::time::timeout(OPEN_TIMEOUT, read_header(&mut reader)).await;
    let (offset, size) = match header.ok().flatten() {
        Some(LogHeader::Found { offset, size }) => (offset, size),
        Some(LogHeader::Missing(path)) => {
            let cause = cause.map(|cause| format!("; {cause}")).unwrap_or_default();
            return Err(Code::NotFound
                .because(format!("job {id} has no output at {path} on {node}{cause}")));
        }
        Some(LogHeader::Refused(why)) => {
            return Err(Code::Conflict.because(format!("{node} cannot read the output: {why}")));
        }
        None => {
            let late = Code::Unavailable
                .because(format!("{node} did not open the output in time; try again"));
            return kept_end(&head, attempt, path, &query).await?.ok_or(late);
        }
    };
    let chunks = futures_util::stream::try_unfold(
        (reader, (finisher, permit)),
        async |(mut reader, kept)| {
            let chunk = Bytes::copy_from_slice(reader.fill_buf().await?);
            reader.consume(chunk.len());
            Ok::<_, io::Error>((!chunk.is_empty()).then_some((chunk, (reader, kept))))
        },
    );
    let mut response = (
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8")],
        Body::from_stream(chunks),
    )
        .into_response();
    let headers = response.headers_mut();
    headers.insert(LOG_OFFSET, offset.into());
    headers.insert(LOG_SIZE, size.into());
    if !follow {
        // With a length, a client can tell a log that broke off from one that ended.
        headers.insert(
            header::CONTENT_LENGTH,
            HeaderValue::from(
                size.saturating_sub(offset)
                    .min(query.limit.unwrap_or(u64::MAX)),
            ),
        );
    }
    Ok(response)
}

/// As much of what was asked for as the head has itself.
async fn kept_end(
    head: &Head,
    attempt: AttemptId,
    path: String,
    query: &LogQuery,
) -> Result<Option<Response>, Refusal> {
    let Some(end) = head
        .readers
        .read(move |store| Ok(store.log_end(attempt, &path)?))
        .await?
    else {
        return Ok(None);
    };
    let size = end.offset.saturating_add(end.bytes.len() as u64);
    let asked = query.offset.unwrap_or(0);
    let offset = u64::try_from(asked).unwrap_or_else(|_| size.saturating_sub(asked.unsigned_abs()));
    // Whoever asks for a certain range must not get another.
    if offset < end.offset && query.limit.is_some() {
        return Ok(None);
    }
    let offset = offset.max(end.offset);
    let wanted = end
        .bytes
        .iter()
        .skip((offset - end.offset) as usize)
        .take(query.limit.unwrap_or(u64::MAX) as usize);
    let text = [(header::CONTENT_TYPE, "text/plain; charset=utf-8")];
    Ok(Some(
        (
            text,
            [(LOG_OFFSET, offset), (LOG_SIZE, size)],
            wanted.copied().collect::<Vec<u8>>(),
        )
            .into_response(),
    ))
}

/// Tells the node's reader when the attempt has ended, so that it sends the rest and stops.
async fn finish_with(
    head: Arc<Head>,
    attempt: AttemptId,
    follow: bool,
    mut writer: impl AsyncWrite + Unpin,
) {
    let ended = until(&head.event_loop, || async {
        let cluster = head.event_loop.cluster().await?;
        let has_ended = cluster
            .attempt(attempt.task)
            .is_none_or(|running| running.id != attempt);
        Ok(has_ended.then_some(()))
    });
    if follow {
        _ = ended.await;
        _ = writer.write_all(b"\n").await;
        _ = writer.flush().await;
    }
}

struct AbortOnDrop(tokio::task::JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
