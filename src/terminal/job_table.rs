//! Jobs as `labq queue` lists them, one line each, and what commands say of a job that they have made or changed.

use super::text;
use crate::{
    api::{ArrayView, JobView},
    model::{Selector, State, StateCounts, units},
};

const HEADER: [&str; 9] = [
    "JOB", "NAME", "USER", "STATE", "TIME", "CPUS", "MEMORY", "GPUS", "DETAIL",
];

pub fn table(jobs: &[JobView]) -> String {
    let rows = [HEADER.map(String::from)]
        .into_iter()
        .chain(jobs.iter().map(row));
    text::columns(&Vec::from_iter(rows.map(Vec::from)))
}

pub fn submitted(job: &JobView) -> String {
    let tasks = job
        .array
        .as_ref()
        .map(|array| format!(" ({})", units::counted(array.tasks, "task")));
    format!("Submitted job {}{}", job.id, tasks.unwrap_or_default())
}

/// `done` is such as "Cancelled".
pub fn changed(done: &str, id: &Selector, tasks: u64) -> String {
    let count = (tasks > 1).then(|| format!(" ({})", units::counted(tasks, "task")));
    format!("{done} job {id}{}", count.unwrap_or_default())
}

fn row(job: &JobView) -> [String; 9] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_string());
    let limit = match job.time_limit {
        Some(limit) if !job.state.is_final() => format!("/{}", units::duration(limit)),
        _ => String::new(),
    };
    [
        text::truncate(&job.label.to_string(), 30),
        text::truncate(&job.name, 30),
        job.user.clone(),
        job.state.to_string(),
        or_dash(job.elapsed.map(units::duration)) + &limit,
        job.cpus.to_string(),
        or_dash(job.memory_mib.map(|mib| {
            if mib == 0 {
                "all".to_string()
            } else {
                units::size(mib)
            }
        })),
        or_dash((job.gpus > 0).then(|| job.gpus.to_string())),
        detail(job),
    ]
}

pub fn counts(states: &StateCounts) -> String {
    let counts = states
        .iter()
        .map(|(state, count)| format!("{count} {}", state.word().to_lowercase().replace('_', " ")));
    counts.collect::<Vec<_>>().join(", ")
}

fn progress(ArrayView { states, tasks, .. }: &ArrayView) -> String {
    let done = states.of(State::Completed);
    let failed = states.count(State::is_failure);
    let running = states.count(State::holds_allocation);
    let cancelled = match states.of(State::Cancelled) {
        0 => String::new(),
        count => format!("{count} cancelled, "),
    };
    format!("{done} done, {failed} failed, {cancelled}{running} running of {tasks}")
}

/// How far an array is, where a job runs, and why it waits or ended.
pub fn detail(job: &JobView) -> String {
    let array = job.array.as_ref().filter(|array| array.tasks > 1);
    let mut parts = Vec::new();
    if let Some(array) = array {
        parts.push(progress(array));
    }
    if let Some(remote) = job.remote.as_ref().filter(|_| job.state != State::Pending) {
        parts.push(format!("on {remote}"));
    } else if !job.nodes.is_empty() && !job.state.is_final() {
        parts.push(format!("on {}", job.nodes));
    }
    if let Some(reason) = &job.reason
        && (array.is_none() || job.state != State::Completed)
    {
        parts.push(reason.text.clone());
    }
    if let Some(seconds) = job.gpu_idle_for {
        parts.push(format!("GPU idle for {}", units::duration(seconds)));
    }
    parts.join("; ")
}
