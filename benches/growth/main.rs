//! A real head at one, ten and a hundred times a lab's size: `cargo bench --bench growth [-- SCALE...]`.
//!
//! `LABQ` names another executable to measure, such as a package's.

mod users;
mod workers;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use hyper::Method;
use labq::{client::Client, store::Store};
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use users::{SHAPES, User};

const OWN_LABQ: &str = env!("CARGO_BIN_EXE_labq");
const USERS: usize = 50;
const CONNECTIONS: usize = 64;
const CHURN: Duration = Duration::from_secs(20);

struct Head(Child);

impl Head {
    fn start(dir: &Path) -> Result<Head> {
        let http = format!("http://{}", users::ADDRESS);
        let flags = [
            "--head",
            "--listen",
            &http,
            "--listen",
            "https://127.0.0.1:17471",
            "--state-dir",
        ];
        let mut head = Head(
            Command::new(std::env::var("LABQ").unwrap_or(OWN_LABQ.into()))
                .args(flags)
                .arg(dir)
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()?,
        );
        let mut greeting = BufReader::new(head.0.stdout.as_mut().context("no pipe")?).lines();
        greeting.next().context("the head did not start")??;
        Ok(head)
    }

    fn mib(&self) -> Result<u64> {
        // sysinfo does not give a process's peak of memory.
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib = peak.context("no peak of memory")?.trim_end_matches("kB");
        Ok(kib.trim().parse::<u64>()? >> 10)
    }
}

impl Drop for Head {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

/// Finished jobs, each with its task, attempt and events.
fn make_history(dir: &Path, jobs: usize) -> Result<()> {
    let path = dir.join("labq.db");
    drop(Store::open(&path)?);
    let request = serde_json::to_string(&labq::model::Request::default())?;
    let now = labq::sys::now().0;
    Ok(rusqlite::Connection::open(path)?.execute_batch(&format!(
        "BEGIN;
         CREATE TEMP TABLE old AS WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {jobs})
           SELECT id, {now} - 86400000 - ({jobs} - id) * 1000 AS at FROM n;
         INSERT INTO jobs (id, user, name, request, script, state, tally, submitted_at, started_at, ended_at)
           SELECT id, 'user' || id % {USERS}, 'job', '{request}', '', 'COMPLETED', '{{\"COMPLETED\":1}}', at, at, at FROM old;
         INSERT INTO tasks (id, job, first_index, last_index, state, queued_at, attempts, node_failures, avoided, attempt, ended_at, cause)
           SELECT id, id, -1, -1, 'COMPLETED', at, 1, 0, '[]', 1, at, 'it exited with status 0' FROM old;
         INSERT INTO attempts (task, number, state, partition, allocation, queued_at, started_at, ended_at, usage)
           SELECT id, 1, 'COMPLETED', 'main', '[]', at, at, at, '{{}}' FROM old;
         INSERT INTO events (job, task, at, label, kind, detail)
           SELECT id, id, at, id, column1, '' FROM old CROSS JOIN (VALUES ('submitted'), ('started'), ('ended'));
         COMMIT"
    ))?)
}

/// One at a time, each user in turn.
async fn median_submit_ms(tokens: &[String]) -> Result<f64> {
    let mut times = Vec::new();
    for number in 0..USERS * SHAPES.len() {
        let mut user = User::connect(&tokens[number % USERS], number / USERS).await?;
        let began = Instant::now();
        user.submit().await?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64() * 1000.0)
}

/// The bounds in seconds, and how many passes took no longer than each.
async fn passes(admin: &Client) -> Result<Vec<(f64, f64)>> {
    let text = String::from_utf8(
        admin
            .fetch(&hyper::Request::get("/metrics").body(Default::default())?)
            .await?
            .into(),
    )?;
    let bucket = |line: &str| {
        let (bound, count) = line
            .strip_prefix("labq_scheduling_pass_seconds_bucket{le=\"")?
            .split_once("\"} ")?;
        Some((bound.parse().ok()?, count.parse().ok()?))
    };
    Ok(text.lines().filter_map(bucket).collect())
}

async fn measure(scale: usize) -> Result<String> {
    let history = 10_000 * scale;
    let pending = 1000 * scale;
    let nodes = 2 * scale;
    let dir = tempfile::tempdir_in("/var/tmp")?;
    make_history(dir.path(), history)?;
    let head = Head::start(dir.path())?;
    let admin = Client::new(
        &[format!("unix:{}", dir.path().join("labq.sock").display())],
        None,
        None,
    )?;
    let token = async |request: Value| -> Result<String> {
        let made: Value = admin
            .send_json(Method::POST, "tokens", &request, false)
            .await?;
        Ok(made["token"].as_str().context("no token")?.to_string())
    };
    workers::ARE_JOBS_ENDING.store(false, Relaxed);
    let mut tokens = Vec::new();
    for number in 0..CONNECTIONS {
        tokens.push(
            token(json!({"kind": "personal", "user": format!("user{}", number % USERS)})).await?,
        );
    }
    let mut fleet = tokio::task::JoinSet::new();
    for node in 0..nodes {
        let worker = workers::run(format!("n{node}"), token(json!({"kind": "join"})).await?);
        fleet.spawn(async {
            worker
                .await
                .inspect_err(|error| eprintln!("a worker failed: {error:#}"))
        });
    }
    while admin.nodes().await?.len() < nodes {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    let at_first = median_submit_ms(&tokens).await?;
    let users = try_join_all(tokens.iter().map(|token| User::connect(token, 0))).await?;
    let each = pending.div_ceil(CONNECTIONS);
    let began = Instant::now();
    let flood = async |mut user: User| -> Result<()> {
        for _ in 0..each {
            user.submit().await?;
        }
        Ok(())
    };
    try_join_all(users.into_iter().map(flood)).await?;
    let rate = (each * CONNECTIONS) as f64 / began.elapsed().as_secs_f64();
    let when_full = median_submit_ms(&tokens).await?;

    let before = passes(&admin).await?;
    let launched = workers::LAUNCHES.load(Relaxed);
    workers::ARE_JOBS_ENDING.store(true, Relaxed);
    tokio::time::sleep(CHURN).await;
    let starts = (workers::LAUNCHES.load(Relaxed) - launched) / CHURN.as_secs();
    let during: Vec<_> = passes(&admin)
        .await?
        .iter()
        .zip(before)
        .map(|(now, then)| (now.0, now.1 - then.1))
        .collect();
    let all = during.last().context("the head reports no passes")?.1;
    let within = |part: f64| {
        during
            .iter()
            .find(|(_, count)| *count >= all * part)
            .map_or(f64::NAN, |(bound, _)| bound * 1000.0)
    };

    let mib = head.mib()?;
    drop((head, fleet));
    let began = Instant::now();
    let _head = Head::start(dir.path())?;
    User::connect(&tokens[0], 0).await?.submit().await?;
    let restart = began.elapsed().as_secs_f64();
    Ok(format!(
        "| {history}, {pending}, {nodes} | {at_first:.2} | {when_full:.2} | {rate:.0} | {starts} | {}, {} | {mib} | {restart:.2} |",
        within(0.5),
        within(0.99)
    ))
}

fn main() -> Result<()> {
    let named: Vec<usize> = std::env::args()
        .filter_map(|word| word.parse().ok())
        .collect();
    println!(
        "| History, pending, workers | Submit, empty queue (ms) | Submit, full queue (ms) | Submissions a second | Starts a second \
         | Pass: median, 99% (at most, ms) | Head's peak RSS (MiB) | Restart (s) |\n|---|---|---|---|---|---|---|---|"
    );
    for scale in if named.is_empty() {
        vec![1, 10, 100]
    } else {
        named
    } {
        println!("{}", labq::client::block_on(measure(scale))?);
    }
    Ok(())
}
