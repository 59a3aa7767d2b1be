//! Reading a log in the Standard Workload Format.

use super::{Arrival, Log, log};
use crate::model::{Request, ResourceRequest, Time};
use anyhow::{Context, Result, bail, ensure};

/// Also gives the number of processors, if the header has it.
pub fn parse(bytes: &[u8]) -> Result<(Log, Option<u32>)> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut log = Log::default();
    let mut processors = None;
    for (at, line) in text
        .lines()
        .map(str::trim)
        .enumerate()
        .filter(|(_, line)| !line.is_empty())
    {
        if let Some(comment) = line.strip_prefix(';') {
            processors = processors.or(comment
                .trim()
                .strip_prefix("MaxProcs:")
                .and_then(|count| count.trim().parse().ok()));
            continue;
        }
        match job(line).with_context(|| format!("line {}", at + 1))? {
            Some(job) => log.jobs.push(job),
            None => log.incomplete += 1,
        }
    }
    ensure!(
        !log.jobs.is_empty(),
        "it has no job with a size, a run time and a time limit (columns 8 or 5, 4 and 9)"
    );
    log.jobs.sort_by_key(|job| job.at);
    Ok((log, processors))
}

fn job(line: &str) -> Result<Option<Arrival>> {
    let number = |word: &str| {
        log::number(word).with_context(|| {
            format!(
                "{:?} is not a number of the Standard Workload Format; comments begin with ;",
                format!("{word:.40}")
            )
        })
    };
    let columns: Vec<f64> = line
        .split_whitespace()
        .take(12)
        .map(number)
        .collect::<Result<_>>()?;
    let [_, submitted, _, ran, given, _, _, asked, limit, _, _, user] = columns[..] else {
        bail!(
            "it has {} columns, and the Standard Workload Format has 18",
            columns.len()
        );
    };
    let cpus = if asked > 0.0 { asked } else { given };
    let resources = ResourceRequest {
        cpus_per_rank: Some(cpus.ceil() as u32),
        time_limit: Some(limit.ceil() as u64),
        ..ResourceRequest::default()
    };
    Ok(
        (cpus > 0.0 && ran > 0.0 && limit > 0.0 && submitted >= 0.0).then(|| Arrival {
            at: Time::default().plus_seconds(submitted as u64),
            user: format!("user{user}"),
            request: Request {
                resources: resources.into(),
                ..Request::default()
            },
            seconds: vec![ran.ceil() as u64],
        }),
    )
}
