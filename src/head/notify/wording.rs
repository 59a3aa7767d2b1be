//! The text of notices about jobs.

use crate::{
    cluster::Cluster,
    model::{Exit, Job, JobConcerned, Notice, NoticeKind, StateCounts, Task, units},
};

pub const FAILURES_NAMED: u32 = 5;
const LONGEST_NAME: usize = 80;
const LONGEST_LINE: usize = 600;

/// Names and causes are users' text, which must not start a header, a line or an escape sequence of its own.
pub fn one_line(text: &str) -> String {
    let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    text.chars()
        .take(LONGEST_LINE)
        .map(|c| if breaks(c) { ' ' } else { c })
        .collect()
}

/// `8 COMPLETED, 2 FAILED`.
pub fn counts(counts: &StateCounts) -> String {
    counts
        .iter()
        .map(|(state, count)| format!("{count} {state}"))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn notice(cluster: &Cluster, event: NoticeKind, summary: &str, details: &[String]) -> Notice {
    Notice {
        event,
        at: cluster.now(),
        cluster: cluster.settings().cluster_name.clone(),
        summary: one_line(summary),
        details: details.iter().map(|line| one_line(line)).collect(),
        job: None,
        node: None,
    }
}

fn of_job(
    cluster: &Cluster,
    event: NoticeKind,
    job: JobConcerned,
    what: &str,
    mut details: Vec<String>,
) -> Notice {
    let noun = if job.tasks.is_some() { "Array" } else { "Job" };
    let summary = format!(
        "{noun} {:.LONGEST_NAME$} ({:.LONGEST_NAME$}) {what}",
        job.label, job.name
    );
    details.insert(0, format!("User: {}", job.user));
    // A label such as 12_[4-9] would need quoting in a shell.
    let plain = if job.label.contains('[') {
        job.id.to_string()
    } else {
        job.label.clone()
    };
    details.push(format!("More: labq show {plain}"));
    Notice {
        job: Some(job),
        ..notice(cluster, event, &summary, &details)
    }
}

pub fn of_task(cluster: &Cluster, job: &Job, task: &Task, event: NoticeKind, what: &str) -> Notice {
    let mut details = Vec::new();
    if let Some(attempt) = &task.attempt {
        details.push(match crate::api::RemoteView::of(attempt) {
            Some(remote) => format!("Cluster: {remote}"),
            None => format!("Nodes: {}", attempt.node_list()),
        });
        details.push(format!(
            "Waited: {}",
            units::duration(attempt.started_at.seconds_since(attempt.queued_at))
        ));
        let ran = attempt
            .ended_at
            .unwrap_or(cluster.now())
            .seconds_since(attempt.started_at);
        details
            .extend((event != NoticeKind::Begin).then(|| format!("Ran: {}", units::duration(ran))));
        details.extend(
            attempt
                .time_limit
                .map(|limit| format!("Time limit: {}", units::duration(limit))),
        );
    }
    let concerned = JobConcerned {
        id: job.id,
        label: task.label().to_string(),
        name: task.request.name.clone(),
        user: job.user.clone(),
        state: task.state,
        exit_code: task
            .attempt
            .as_ref()
            .and_then(|attempt| attempt.exit)
            .map(Exit::status),
        tasks: None,
    };
    of_job(cluster, event, concerned, what, details)
}

/// `failures` are some of its tasks that failed.
pub fn of_array(
    cluster: &Cluster,
    job: &Job,
    event: NoticeKind,
    what: &str,
    failures: &[Task],
) -> Notice {
    let took = job
        .started_at
        .zip(job.ended_at)
        .map(|(start, end)| units::duration(end.seconds_since(start)));
    let mut details: Vec<String> = took
        .map(|took| format!("Ran: {took}"))
        .into_iter()
        .collect();
    details.extend(
        failures
            .iter()
            .filter_map(|task| Some(format!("{}: {}", task.label(), task.end.as_ref()?.cause))),
    );
    let unnamed = job
        .counts
        .count(|state| state.is_failure())
        .saturating_sub(failures.iter().map(Task::count).sum());
    details.extend(
        (unnamed > 0).then(|| format!("{} failed too", units::counted(unnamed, "other task"))),
    );
    let concerned = JobConcerned {
        id: job.id,
        label: job.id.to_string(),
        name: job.request.name.clone(),
        user: job.user.clone(),
        state: job.counts.summary(),
        exit_code: None,
        tasks: Some(job.counts.clone()),
    };
    of_job(cluster, event, concerned, what, details)
}
