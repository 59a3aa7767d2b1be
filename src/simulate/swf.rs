//! Reading a log in the Standard Workload Format, plain or gzipped.

use super::Arrival;
use crate::model::{Request, ResourceRequest, Time};
use anyhow::{Context, Result, bail, ensure};
use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

const MAX_BYTES: u64 = 1 << 30;
const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Three centuries: any larger number is a mistake, and would not fit the clock.
const LARGEST_NUMBER: f64 = 1e10;

pub struct Log {
    pub jobs: Vec<Arrival>,
    /// Those without a size, a run time or a limit.
    pub incomplete: u64,
    /// From the header.
    pub processors: Option<u32>,
}

pub fn read(path: &Path) -> Result<Log> {
    let mut file = BufReader::new(File::open(path)?);
    let source: Box<dyn Read> = if file.fill_buf()?.starts_with(&GZIP) {
        Box::new(flate2::bufread::MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "it is larger than 1 GiB; replay a part of it"
    );
    parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
}

fn parse(text: &str) -> Result<Log> {
    let mut log = Log {
        jobs: Vec::new(),
        incomplete: 0,
        processors: None,
    };
    for (at, line) in text
        .lines()
        .map(str::trim)
        .enumerate()
        .filter(|(_, line)| !line.is_empty())
    {
        if let Some(comment) = line.strip_prefix(';') {
            log.processors = log.processors.or(comment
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
    Ok(log)
}

fn job(line: &str) -> Result<Option<Arrival>> {
    let number = |word: &str| {
        let parsed = word
            .parse::<f64>()
            .ok()
            .filter(|number| number.abs() < LARGEST_NUMBER);
        parsed.with_context(|| {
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
