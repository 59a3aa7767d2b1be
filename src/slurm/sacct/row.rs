//! The rows of sacct and sstat. A job has one for each of its runs, and each run has one for each of its steps.

use crate::slurm::job::Job;
use crate::{
    api::{AttemptView, JobView, StepView},
    model::node_list,
};

/// One run of a job, or one of that run's steps.
pub struct Row {
    pub job: Job,
    pub step: Option<StepView>,
}

/// The job as it stands, after its earlier runs if they are wanted, each with its steps.
pub fn runs(job: Job, with_earlier: bool) -> Vec<(Job, Vec<StepView>)> {
    let (earlier, latest) = job
        .attempts
        .split_at(job.attempts.len().min(job.restarts() as usize));
    let mut runs = Vec::new();
    if with_earlier {
        for attempt in earlier {
            runs.push((as_of(&job, attempt), attempt.steps.clone()));
        }
    }
    let steps = latest.first().map(|attempt| attempt.steps.clone());
    runs.push((job, steps.unwrap_or_default()));
    runs
}

/// The job as it was in an earlier attempt.
fn as_of(job: &Job, attempt: &AttemptView) -> Job {
    let run = &attempt.run;
    let earlier = attempt.request.as_ref().filter(|_| job.part.is_none());
    let request = earlier.unwrap_or(&job.request).clone();
    job.with_view(JobView {
        name: earlier.map_or(&job.name, |request| &request.name).clone(),
        request,
        stdout: attempt.stdout.clone(),
        stderr: attempt.stderr.clone(),
        gpus: run
            .allocation
            .iter()
            .map(|share| share.gpus.len() as u32)
            .sum(),
        memory_mib: Some(run.allocation.iter().map(|share| share.memory_mib).sum()),
        state: run.state,
        reason: None,
        hold: None,
        exit_code: run.exit_code,
        signal: run.signal,
        partition: attempt.partition.clone(),
        nodes: node_list(&run.allocation),
        cpus: run.allocation.iter().map(|share| share.cpus).sum(),
        allocation: run.allocation.clone(),
        time_limit: attempt.time_limit,
        queued_at: attempt.queued_at,
        started_at: Some(run.started_at),
        ended_at: run.ended_at,
        elapsed: Some(run.elapsed),
        starts: attempt.number,
        ended_by: attempt.ended_by.clone(),
        usage: run.usage.clone(),
        ..JobView::clone(job)
    })
}
