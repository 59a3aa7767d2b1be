//! Formats what a job used, the advice on it and its failures, as sections of `labq show`.

use super::text;
use crate::{
    api::{FailureGroup, JobView, TaskSpread, UsageView},
    model::{Efficiency, Spread, Usage, units},
};

const FAILURES_SHOWN: usize = 10;
const UNKNOWN: &str = "unknown";

fn percent(part: f64) -> String {
    format!("{:.0}%", part * 100.0)
}

fn bytes(count: u64) -> String {
    if count < 1 << 20 {
        format!("{}K", count.div_ceil(1024))
    } else {
        units::size(count >> 20)
    }
}

fn task_rows(job: &JobView, efficiency: &Efficiency) -> Vec<(String, Option<String>)> {
    let Usage {
        read_bytes,
        written_bytes,
        gpus,
        ..
    } = &job.usage;
    let cpu = job
        .usage
        .cpu_ms()
        .zip(efficiency.cpu)
        .map(|(millis, part)| {
            let time = if millis < 10_000 {
                format!("{:.2}s", millis as f64 / 1000.0)
            } else {
                units::duration(millis / 1000)
            };
            format!(
                "{time} of CPU time, {} of {}",
                percent(part),
                units::counted(efficiency.cpus, "CPU")
            )
        });
    let memory = efficiency.peak_memory_mib.map(|mib| {
        format!(
            "{} of {} at the peak",
            units::size(mib),
            units::size(efficiency.memory_mib)
        )
    });
    let disk = read_bytes
        .zip(*written_bytes)
        .map(|(read, written)| format!("{} read, {} written", bytes(read), bytes(written)));
    let mut rows = vec![
        ("CPU".to_string(), cpu),
        ("Memory".to_string(), memory),
        ("Storage".to_string(), disk),
    ];
    for (share, index) in job
        .allocation
        .iter()
        .flat_map(|share| share.gpus.iter().map(move |index| (share, index)))
    {
        let text = gpus
            .iter()
            .find(|gpu| gpu.node == share.node && gpu.index == *index)
            .map(|gpu| {
                let busy = gpu
                    .utilization()
                    .map_or("utilisation unknown".to_string(), |part| {
                        percent(part) + " busy"
                    });
                let memory = gpu
                    .peak_memory_mib
                    .map_or("memory unknown".to_string(), |mib| {
                        units::size(mib) + " at the peak"
                    });
                let energy = gpu
                    .energy_millijoules
                    .map_or("energy unknown".to_string(), |used| {
                        format!("{:.1} Wh", used as f64 / 3.6e6)
                    });
                format!("{busy}, {memory}, {energy}")
            });
        rows.push((format!("GPU {index} on {}", share.node), text));
    }
    rows
}

fn array_rows(spread: &TaskSpread, efficiency: &Efficiency) -> Vec<(String, Option<String>)> {
    let row = |name: &str, spread: Option<Spread>, text: fn(f64) -> String| {
        let range =
            |Spread {
                 least,
                 median,
                 most,
             }| format!("{} to {}, median {}", text(least), text(most), text(median));
        (name.to_string(), spread.map(range))
    };
    let mut rows = vec![
        row("Run time", spread.seconds, |seconds| {
            units::duration(seconds as u64)
        }),
        row("CPU", spread.cpu, percent),
        row("Memory", spread.peak_memory_mib, |mib| {
            units::size(mib as u64)
        }),
    ];
    if efficiency.gpus > 0 {
        rows.push(row("GPU", spread.gpu, percent));
    }
    rows
}

fn failure(group: &FailureGroup) -> Vec<String> {
    let tasks = group.indices.as_ref().map(|indices| {
        let indices = text::truncate(&indices.to_string(), 60);
        format!(
            "{} {} ({indices}), such as {}: {}",
            units::counted(group.tasks, "task"),
            group.state,
            group.example,
            group.cause
        )
    });
    let lines = group
        .last_lines
        .iter()
        .map(|line| format!("  | {}", text::truncate(&line.replace('\t', "    "), 300)));
    tasks
        .into_iter()
        .chain(lines)
        .chain(group.diagnosis.clone())
        .collect()
}

/// Each with its heading, and a blank line before that.
pub fn sections(job: &JobView, view: &UsageView) -> String {
    let (heading, rows) = match (&view.efficiency, &view.spread) {
        (Some(efficiency), Some(spread)) => (
            format!(
                "Used, over {}",
                units::counted(spread.tasks as u64, "ended task")
            ),
            array_rows(spread, efficiency),
        ),
        (Some(efficiency), None) => (
            if job.state.is_final() {
                "Used"
            } else {
                "Used so far"
            }
            .to_string(),
            task_rows(job, efficiency),
        ),
        (None, _) => Default::default(),
    };
    let rows: Vec<_> = rows
        .into_iter()
        .map(|(name, text)| vec![format!("  {name}"), text.unwrap_or(UNKNOWN.into())])
        .collect();
    let indented = |lines: &[String]| {
        lines
            .iter()
            .map(|line| format!("  {}\n", text::sanitize(line)))
            .collect::<String>()
    };
    let (shown, rare) = view
        .failures
        .split_at(view.failures.len().min(FAILURES_SHOWN));
    let mut failures: Vec<String> = shown.iter().flat_map(failure).collect();
    if !rare.is_empty() {
        let tasks = units::counted(
            rare.iter().map(|group| group.tasks).sum::<u64>(),
            "more task",
        );
        failures.push(format!("{tasks} failed in other ways; --json has them all"));
    }
    let failure_heading = if job.array.is_some() {
        "Failures"
    } else {
        "Last output"
    };
    let all = [
        (&heading[..], text::columns(&rows)),
        ("Advice", indented(&view.advice)),
        (failure_heading, indented(&failures)),
    ];
    all.iter()
        .filter(|(_, body)| !body.is_empty())
        .map(|(heading, body)| format!("\n{heading}\n{body}"))
        .collect()
}
