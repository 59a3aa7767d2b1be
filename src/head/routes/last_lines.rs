//! The last lines that an attempt printed. They are never those of another attempt, task or job that had the same file.

use super::{
    extract::{Path, Query, Shared},
    logs,
};
use crate::{
    api::LogQuery,
    head::{auth::Caller, views},
    model::{
        Job, Selector, Task, limits,
        output::{ATTEMPT_DIVIDER, is_for_one_job, is_shared_by_tasks},
    },
    store::{self, Store},
};
use futures_util::StreamExt;
use std::time::Duration;

/// Each read from a node is a process there, so one call makes few, and waits little for them.
const READS_AT_ONCE: usize = 16;
const TIME_FOR_READS: Duration = Duration::from_secs(3);

pub enum LastLines {
    Known(Vec<String>),
    /// The head has not kept them. With `stderr`, they are in the file of `--error`.
    OnNode {
        task: Selector,
        stderr: bool,
    },
}

impl LastLines {
    pub fn lines(&self) -> &[String] {
        match self {
            LastLines::Known(lines) => lines,
            LastLines::OnNode { .. } => &[],
        }
    }
}

/// From the file that `stderr` picks, or from the other if that is known to have none.
pub fn find(store: &Store, job: &Job, task: &Task, stderr: bool) -> store::Result<LastLines> {
    match in_file(store, job, task, stderr)? {
        LastLines::Known(lines) if lines.is_empty() && task.request.error.is_some() => {
            in_file(store, job, task, !stderr)
        }
        found => Ok(found),
    }
}

fn in_file(store: &Store, job: &Job, task: &Task, stderr: bool) -> store::Result<LastLines> {
    let none = Ok(LastLines::Known(Vec::new()));
    let request = &task.request;
    let Some(attempt) = task.attempt.as_deref().filter(|_| !request.interactive) else {
        return none;
    };
    let pattern = request
        .error
        .as_ref()
        .filter(|_| stderr)
        .or(request.output.as_ref());
    let is_for_one_job = pattern.is_none_or(|pattern| is_for_one_job(request, pattern));
    let may_follow_another_job =
        !is_for_one_job && request.append == Some(true) && task.attempts == 1;
    if may_follow_another_job
        || pattern
            .is_some_and(|pattern| pattern == "/dev/null" || is_shared_by_tasks(request, pattern))
    {
        return none;
    }
    let names = views::names(
        job,
        task,
        Some(attempt),
        store.parameters(job, task.index())?,
    );
    let path = if stderr {
        names.stderr()
    } else {
        names.stdout()
    };
    match store.log_end(attempt.id, &path)? {
        Some(end) => Ok(LastLines::Known(own_lines(&end.bytes))),
        None if is_for_one_job || task.state.holds_allocation() => Ok(LastLines::OnNode {
            task: task.label(),
            stderr,
        }),
        None => none,
    }
}

/// Reads as many of them from their nodes as there is time for.
pub async fn fetch(head: &Shared, caller: &Caller, all: Vec<&mut LastLines>) {
    let read = async |found: &mut LastLines| {
        if let LastLines::OnNode { task, stderr } = found
            && let Some(lines) = from_node(head, caller, task.clone(), *stderr).await
        {
            *found = LastLines::Known(lines);
        }
    };
    let reads: Vec<_> = all
        .into_iter()
        .filter(|found| matches!(found, LastLines::OnNode { .. }))
        .map(read)
        .collect();
    let reading = futures_util::stream::iter(reads)
        .buffer_unordered(READS_AT_ONCE)
        .count();
    _ = tokio::time::timeout(TIME_FOR_READS, reading).await;
}

async fn from_node(
    head: &Shared,
    caller: &Caller,
    task: Selector,
    stderr: bool,
) -> Option<Vec<String>> {
    let query = LogQuery {
        stderr: Some(stderr),
        offset: Some(-limits::LOG_END_BYTES.cast_signed()),
        limit: Some(limits::LOG_END_BYTES),
        ..LogQuery::default()
    };
    let response = logs::log(head.clone(), caller.clone(), Path(task), Query(query))
        .await
        .ok()?;
    let bytes = axum::body::to_bytes(response.into_body(), limits::LOG_END_BYTES as usize)
        .await
        .ok()?;
    Some(own_lines(&bytes))
}

/// As a terminal would show them, without colours and without empty lines.
fn own_lines(bytes: &[u8]) -> Vec<String> {
    const LINES_KEPT: usize = 200;
    let text = String::from_utf8_lossy(bytes);
    let latest = text
        .lines()
        .rev()
        .take_while(|line| !line.starts_with(ATTEMPT_DIVIDER));
    // A progress bar writes over itself.
    let visible = |line: &str| {
        let mut versions = line
            .rsplit('\r')
            .map(|part| anstream::adapter::strip_str(part).to_string());
        versions.find(|part| !part.trim().is_empty())
    };
    let mut lines: Vec<String> = latest.filter_map(visible).take(LINES_KEPT).collect();
    lines.reverse();
    lines
}
