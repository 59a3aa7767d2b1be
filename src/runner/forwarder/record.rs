//! Reads a job's line from squeue or sacct. `poll.sh` asks both for the same fields.

use crate::model::{Exit, RemoteEnd, RemoteRun, RemoteStatus, Time, units};

const FINAL_STATES: [&str; 9] = [
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "BOOT_FAIL",
    "PREEMPTED",
    "DEADLINE",
];

/// Adds what the line says to the status, and returns the job's end if it has one.
pub fn read(line: &str, status: &mut RemoteStatus) -> Option<RemoteEnd> {
    let fields = Vec::from_iter(line.split('|').map(str::trim));
    let [_, state, start, elapsed, exit, tres, nodes, reason, ..] = fields[..] else {
        return None;
    };
    // sacct says "CANCELLED by 1000".
    let state = state.split(' ').next().unwrap_or_default();
    let is_queued = state == "PENDING" || state.starts_with("REQUEUE") || state.ends_with("_HOLD");
    status.waits_for = (is_queued && reason != "None").then(|| reason.to_string());
    let has_nodes = !nodes.is_empty() && !nodes.starts_with("None");
    if let (false, true, Ok(start)) = (is_queued, has_nodes, start.parse::<u32>()) {
        let amount = |name: &str| {
            let mut pairs = tres.split(',').filter_map(|pair| pair.split_once('='));
            pairs
                .find(|(key, _)| *key == name)
                .map_or("", |(_, amount)| amount)
        };
        status.run = Some(RemoteRun {
            started_at: Time(i64::from(start) * 1000),
            nodes: nodes.chars().take(200).collect(),
            cpus: amount("cpu").parse().unwrap_or(0),
            gpus: amount("gres/gpu").parse().unwrap_or(0),
            memory_mib: units::parse_size(amount("mem")).unwrap_or(0),
        });
    }
    FINAL_STATES.contains(&state).then(|| RemoteEnd::Finished {
        state: state.to_string(),
        exit: read_exit(exit).filter(|_| status.run.is_some()),
        seconds: read_seconds(elapsed),
    })
}

/// `CODE:SIGNAL`, or from an older squeue the status that `wait` gives.
fn read_exit(text: &str) -> Option<Exit> {
    let (code, signal): (i32, i32) = match text.split_once(':') {
        Some((code, signal)) => (code.parse().ok()?, signal.parse().ok()?),
        None => text
            .parse()
            .ok()
            .map(|status: i32| ((status >> 8) & 0xff, status & 0x7f))?,
    };
    // Slurm uses higher numbers for ends of its own.
    Some(match signal {
        0 => Exit::Code(code),
        1..=64 => Exit::Signal(signal),
        _ => Exit::Signal(libc::SIGKILL),
    })
}

/// `[DAYS-][HOURS:]MINUTES:SECONDS`.
fn read_seconds(text: &str) -> u64 {
    let parts = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    parts
        .map(|(part, unit)| u64::from(part.parse::<u32>().unwrap_or(0)) * unit)
        .sum()
}
