//! `labq logs`: prints or follows a job's output. It reads by offset, so following outlasts a restart of the head or
//! the worker.

use crate::{
    api::LogQuery,
    client::{Client, CommandResult, Error, Format, LogChunk, Patience, Purpose},
    model::{Code, Selector, State},
    terminal,
};
use std::{ops::ControlFlow, time::Duration};

/// How far back `--tail` looks, for each line that it wants.
const TAIL_BYTES_PER_LINE: u64 = 4096;

#[derive(clap::Args)]
pub struct Flags {
    /// A job, or one task of an array: 12 or 12_3. Also the name of a job of yours, or `last`
    #[arg(value_name = "JOB")]
    job: String,
    /// Keep printing until the job has ended
    #[arg(short, long, conflicts_with = "json")]
    follow: bool,
    /// Only the last N lines
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<u32>,
    /// Read the file named by --error
    #[arg(long)]
    stderr: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    let id = client.find_job(&flags.job, Purpose::Look).await?;
    let mut query = LogQuery {
        stderr: Some(flags.stderr),
        ..LogQuery::default()
    };
    let job = client.job(&id).await?;
    if let Some(lines) = flags.tail
        && job.starts > 0
    {
        query.offset = Some(start_of_tail(client, &id, &query, lines).await?);
    }
    if flags.format.json {
        let (bytes, next_offset) = fetch(client, &id, &query).await?;
        return flags.format.print(
            &serde_json::json!({ "text": String::from_utf8_lossy(&bytes), "next_offset": next_offset }),
            |_| (),
        );
    }
    if flags.follow {
        if let Some(reason) = job.reason
            && job.state == State::Pending
        {
            terminal::eprintln(&format!(
                "labq: job {} has not started: {}",
                job.label, reason.text
            ));
        }
        follow(&client.with_patience(Patience::Endless), &id, &mut query).await?;
    }
    // After following, this fetches what a stream that broke off at the very end left out.
    print(client, &id, &mut query).await?;
    Ok(0)
}

/// Moves the query's offset past what it printed.
async fn print(client: &Client, id: &Selector, query: &mut LogQuery) -> Result<(), Error> {
    let asked = query.clone();
    let take = |LogChunk { bytes, next_offset }| {
        if next_offset - bytes.len() as u64 > query.offset.unwrap_or(0).unsigned_abs() {
            terminal::eprintln(
                "labq: the job's node is unreachable, so this is only the end of its output",
            );
        }
        terminal::write(&bytes);
        query.offset = i64::try_from(next_offset).ok();
        ControlFlow::Continue(())
    };
    client.log(id, &asked, take).await
}

/// Outlasts restarts of the head and the worker, and requeues.
async fn follow(client: &Client, id: &Selector, query: &mut LogQuery) -> Result<(), Error> {
    query.follow = Some(true);
    loop {
        match print(client, id, query).await {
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
