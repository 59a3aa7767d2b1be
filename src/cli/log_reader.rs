//! Reads one task's output for `labq logs`. It reads by offset, so following outlasts a restart of the head or the worker.

use crate::{
    api::LogQuery,
    client::{Client, Error, LogChunk, Patience},
    model::{Code, Selector},
    terminal,
};
use std::{ops::ControlFlow, time::Duration};

/// How far back `--tail` looks, for each line that it wants.
const TAIL_BYTES_PER_LINE: u64 = 4096;

#[derive(Clone, Copy, clap::Args)]
pub struct Options {
    /// Keep printing until the job has ended
    #[arg(short, long, conflicts_with = "json")]
    pub follow: bool,
    /// Print only the last N lines of each task's output
    #[arg(short = 'n', long, value_name = "N")]
    pub tail: Option<u32>,
    /// Print the job's error file (set with --error) instead of its output
    #[arg(long)]
    pub stderr: bool,
}

/// Hands the output to `write`, piece by piece, and returns the offset that follows it.
pub async fn read(
    client: &Client,
    id: &Selector,
    options: Options,
    write: &mut impl FnMut(&[u8]),
) -> Result<u64, Error> {
    let mut query = LogQuery {
        stderr: Some(options.stderr),
        ..LogQuery::default()
    };
    if let Some(lines) = options.tail {
        query.offset = Some(start_of_tail(client, id, &query, lines).await?);
    }
    if options.follow {
        follow(
            &client.with_patience(Patience::Endless),
            id,
            &mut query,
            write,
        )
        .await?;
    }
    // After following, this fetches what a stream that broke off at the very end left out.
    copy(client, id, &mut query, write).await?;
    Ok(query.offset.unwrap_or(0).unsigned_abs())
}

/// Moves the query's offset past what it has read.
async fn copy(
    client: &Client,
    id: &Selector,
    query: &mut LogQuery,
    write: &mut impl FnMut(&[u8]),
) -> Result<(), Error> {
    let asked = query.clone();
    let take = |LogChunk { bytes, next_offset }| {
        if next_offset - bytes.len() as u64 > query.offset.unwrap_or(0).unsigned_abs() {
            terminal::eprintln(
                "labq: the job's node is unreachable, so this is only the end of its output",
            );
        }
        write(&bytes);
        query.offset = i64::try_from(next_offset).ok();
        ControlFlow::Continue(())
    };
    client.log(id, &asked, take).await
}

/// Outlasts restarts of the head and the worker, and requeues.
async fn follow(
    client: &Client,
    id: &Selector,
    query: &mut LogQuery,
    write: &mut impl FnMut(&[u8]),
) -> Result<(), Error> {
    query.follow = Some(true);
    loop {
        match copy(client, id, query, write).await {
            Err(error)
                if ![Code::HeadUnreachable, Code::Unavailable, Code::NotFound]
                    .contains(&error.code()) =>
            {
                return Err(error);
            }
            _ if client.job(id).await?.state.is_final() => break,
            _ => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
    query.follow = None;
    Ok(())
}

async fn fetch(client: &Client, id: &Selector, query: &LogQuery) -> Result<(Vec<u8>, u64), Error> {
    let mut all = Vec::new();
    let mut end = 0;
    let take = |LogChunk { bytes, next_offset }| {
        all.extend(bytes);
        end = next_offset;
        ControlFlow::Continue(())
    };
    client.log(id, query, take).await?;
    Ok((all, end))
}

async fn start_of_tail(
    client: &Client,
    id: &Selector,
    query: &LogQuery,
    lines: u32,
) -> Result<i64, Error> {
    let window = (u64::from(lines) + 16) * TAIL_BYTES_PER_LINE;
    let (bytes, end) = fetch(
        client,
        id,
        &LogQuery {
            offset: Some(-window.cast_signed()),
            ..query.clone()
        },
    )
    .await?;
    let kept: usize = bytes
        .split_inclusive(|&byte| byte == b'\n')
        .rev()
        .take(lines as usize)
        .map(<[u8]>::len)
        .sum();
    Ok((end - kept as u64).cast_signed())
}
