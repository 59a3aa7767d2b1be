//! One job as `labq show` prints it: its request, state, use and events.

use super::{job_table, job_usage, text};
use crate::{
    api::{JobEvent, JobView, TaskTable, TaskTableRow, UsageView},
    model::{NodeAllocation, units},
};

const EVENT_ROWS: usize = 20;
/// Of a sweep, in text.
pub const TASK_ROWS: u32 = 200;

/// `tasks` is for a sweep, and a caller who may see its parameters.
pub fn details(
    job: &JobView,
    used: &UsageView,
    events: &[JobEvent],
    tasks: Option<&TaskTable>,
) -> String {
    let title = format!(
        "Job {} ({}) of {}",
        text::truncate(&job.label.to_string(), 60),
        job.name,
        job.user
    );
    let left_out = events.len().saturating_sub(EVENT_ROWS);
    let rows: Vec<_> = events[left_out..]
        .iter()
        .map(|event| event_row(job, event))
        .collect();
    let heading = if left_out > 0 {
        "Latest events"
    } else {
        "Events"
    };
    format!(
        "{}\n{}{}{}\n{heading}\n{}",
        text::sanitize(&title),
        text::columns(&facts(job)),
        tasks.map(task_section).unwrap_or_default(),
        job_usage::sections(job, used),
        text::columns(&rows)
    )
}

fn task_section(table: &TaskTable) -> String {
    let names = table.parameters.iter().cloned();
    let header = ["  TASK".to_string()]
        .into_iter()
        .chain(names)
        .chain(["STATE", "TIME", "LAST LINE"].map(String::from));
    let row = |task: &TaskTableRow| {
        let mut cells = vec![format!("  {}", task.label)];
        let values = table
            .parameters
            .iter()
            .filter_map(|name| task.parameters.get(name));
        cells.extend(values.map(|value| text::truncate(value, 40)));
        cells.push(task.state.to_string());
        cells.push(task.elapsed.map_or("-".to_string(), units::duration));
        cells.extend(
            task.last_line
                .as_ref()
                .map(|line| text::truncate(&line.replace('\t', " "), 100)),
        );
        cells
    };
    let rows: Vec<Vec<String>> = [header.collect()]
        .into_iter()
        .chain(table.tasks.iter().map(row))
        .collect();
    let more = table
        .next
        .map(|_| "  These are the first; `labq show --csv` lists all.\n");
    format!(
        "\nTasks\n{}{}",
        text::columns(&rows),
        more.unwrap_or_default()
    )
}

fn facts(job: &JobView) -> Vec<Vec<String>> {
    let request = &job.request;
    let reason = job
        .reason
        .as_ref()
        .map(|reason| format!(": {}", reason.text))
        .unwrap_or_default();
    let array = job
        .array
        .as_ref()
        .filter(|array| array.tasks > 1)
        .map(|array| {
            let throttle = array
                .throttle
                .map(|most| format!(", at most {most} at once"))
                .unwrap_or_default();
            format!(
                "{}{throttle}: {}",
                text::truncate(&array.indices.to_string(), 60),
                job_table::counts(&array.states)
            )
        });
    let mut resources = vec![units::counted(job.cpus, "CPU")];
    if let Some(mib @ 1..) = job.memory_mib {
        resources.push(format!("{} of memory", units::size(mib)));
    }
    let has_whole_card = job
        .allocation
        .iter()
        .any(|share| share.gpu_memory_mib.is_none());
    if let Some(mib) = request.resources.gpu_slice().filter(|_| !has_whole_card) {
        resources.push(format!("{} of a shared GPU", units::size(mib)));
    } else if job.gpus > 0 {
        resources.push(units::counted(job.gpus, "GPU"));
    }
    let tmp_mib = request.resources.tmp_mib;
    if tmp_mib > 0 {
        resources.push(format!("{} of scratch", units::size(tmp_mib)));
    }
    if let Some(limit) = job.time_limit {
        resources.push(format!("for up to {}", units::duration(limit)));
    }
    let in_home = |path: &str| {
        if path.starts_with(['/', '~']) {
            path.to_string()
        } else if request.snapshot.is_some() {
            format!("{path}, in the copy")
        } else {
            format!("~/{path}")
        }
    };
    let copy = request.snapshot.as_ref().map(|snapshot| {
        let origin = request
            .chdir
            .as_ref()
            .map(|folder| format!(" of {folder}"))
            .unwrap_or_default();
        format!("a copy of snapshot {:.12}{origin}", snapshot.id)
    });
    let elapsed = job
        .elapsed
        .map(|seconds| format!(" (ran {})", units::duration(seconds)))
        .unwrap_or_default();
    let facts = [
        ("State", Some(format!("{}{reason}", job.state))),
        ("Exit code", job.exit_code.map(|code| code.to_string())),
        ("Tasks", array),
        (
            if job.started_at.is_some() {
                "Given"
            } else {
                "Asks for"
            },
            Some(resources.join(", ")),
        ),
        (
            "Idle GPU",
            job.gpu_idle_for
                .map(|seconds| format!("for {}", units::duration(seconds))),
        ),
        (
            "Warning",
            Some(job.warnings.join("; ")).filter(|text| !text.is_empty()),
        ),
        (
            "Cluster",
            job.remote
                .as_ref()
                .map(|remote| format!("{remote}, followed from {}", remote.through)),
        ),
        (
            "Nodes",
            match &job.remote {
                Some(remote) => remote.nodes.clone(),
                None => Some(job.nodes.clone()).filter(|nodes| !nodes.is_empty()),
            },
        ),
        ("GPUs", Some(cards(job)).filter(|cards| !cards.is_empty())),
        (
            "Partition",
            job.remote.is_none().then(|| job.partition.clone()),
        ),
        ("Dependency", request.dependency.clone()),
        ("Submitted", Some(text::local_time(job.submitted_at))),
        (
            "Started",
            job.started_at.map(|time| text::local_time(time) + &elapsed),
        ),
        ("Ended", job.ended_at.map(text::local_time)),
        ("Starts", (job.starts > 1).then(|| job.starts.to_string())),
        (
            if request.interactive || request.command.is_none() {
                "Command"
            } else {
                "Script"
            },
            match &request.command {
                Some(path) => Some(format!("{path} {}", request.args.join(" "))),
                None => Some(request.args.join(" "))
                    .filter(|words| request.sweep.is_some() && !words.is_empty()),
            },
        ),
        (
            "Folder",
            copy.or_else(|| Some(in_home(request.chdir.as_deref().unwrap_or("~")))),
        ),
        (
            "Container",
            request
                .container
                .as_ref()
                .map(|container| container.image.clone()),
        ),
        ("Commit", request.commit.clone()),
        ("Results", results(job)),
        (
            "Output",
            (!request.interactive).then(|| in_home(&job.stdout)),
        ),
        (
            "Errors",
            (job.stderr != job.stdout && !request.interactive).then(|| in_home(&job.stderr)),
        ),
        ("Account", request.account.clone()),
        ("Comment", request.comment.clone()),
    ];
    facts
        .into_iter()
        .filter_map(|(name, value)| Some(vec![format!("  {name}"), value?]))
        .collect()
}

fn results(job: &JobView) -> Option<String> {
    let keep = job.request.snapshot.as_ref()?.keep_results;
    let fetch = format!("`labq pull {}` fetches them", job.label);
    Some(match job.results_kept_until {
        None => format!(
            "kept for {} after the job ends; {fetch}",
            units::duration(keep)
        ),
        Some(until) if until < crate::sys::now() => {
            format!("expired at {}", text::local_time(until))
        }
        Some(until) => format!("kept until {}; {fetch}", text::local_time(until)),
    })
}

fn cards(job: &JobView) -> String {
    let on_node = |share: &NodeAllocation| {
        format!(
            "{} on {}",
            share
                .gpus
                .iter()
                .map(u32::to_string)
                .collect::<Vec<_>>()
                .join(","),
            share.node
        )
    };
    job.allocation
        .iter()
        .filter(|share| !share.gpus.is_empty())
        .map(on_node)
        .collect::<Vec<_>>()
        .join("; ")
}

fn event_row(job: &JobView, event: &JobEvent) -> Vec<String> {
    let by = event
        .by
        .as_ref()
        .map(|user| format!("by {user}"))
        .filter(|by| !event.detail.ends_with(by));
    // A detail goes on from the kind ("started" "on n1"), unless it is a cause.
    let is_cause = matches!(
        event.kind.as_str(),
        "stopping" | "warned" | "idle_gpu" | "idle_warning" | "time_warning"
    ) || (event.kind == "requeued" && !event.detail.starts_with("by "));
    let kind = format!(
        "{}{}",
        event.kind,
        if is_cause && !event.detail.is_empty() {
            ":"
        } else {
            ""
        }
    );
    let parts = [
        Some(kind),
        by,
        Some(event.detail.clone()).filter(|detail| !detail.is_empty()),
    ];
    let label = job.array.as_ref().map(|_| text::truncate(&event.label, 30));
    let mut row = vec![format!("  {}", text::local_time(event.at))];
    row.extend(
        label
            .into_iter()
            .chain([parts.into_iter().flatten().collect::<Vec<_>>().join(" ")]),
    );
    row
}
