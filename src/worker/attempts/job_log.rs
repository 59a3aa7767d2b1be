//! The lines in a worker's log about the jobs on its box: one when each starts, and one when it ends.

use crate::{
    model::{Ending, Outcome, units},
    runner::spool::Claim,
    wire::link::Launch,
};

/// The job as its owner knows it: 12, or 12_3 in an array.
pub fn label(launch: &Launch) -> String {
    match ["LABQ_ARRAY_JOB_ID", "LABQ_ARRAY_INDEX"].map(|name| launch.variables.get(name)) {
        [Some(job), Some(index)] => format!("{job}_{index}"),
        _ => launch.attempt.task.to_string(),
    }
}

pub fn note_start(launch: &Launch) {
    let Launch { user, share, .. } = launch;
    if let Some(remote) = &share.remote {
        let job = label(launch);
        return tracing::info!("job {job} of {user} is followed on {}", remote.cluster);
    }
    let cpus = units::counted(share.cpus, "CPU");
    let memory = units::size(share.memory_mib);
    let cards: String = share
        .gpus
        .iter()
        .map(|index| format!(", GPU {index}"))
        .collect();
    tracing::info!(
        "job {} of {user} starts with {cpus}, {memory}{cards}",
        label(launch)
    );
}

/// Without a `known_label`, it is read from the spool.
pub fn note_end(outcome: &Outcome, claim: &Claim, known_label: Option<String>) {
    let job = known_label.or_else(|| Some(label(&claim.spec().ok()?.launch)));
    let job = job.unwrap_or_else(|| outcome.attempt.task.to_string());
    match (&outcome.ending, outcome.exit) {
        (Ending::Exited, Some(exit)) => {
            tracing::info!("job {job} ended with status {}", exit.status())
        }
        (Ending::Exited | Ending::Stopped, _) => tracing::info!("job {job} was stopped"),
        (Ending::Remote(_), _) => tracing::info!("job {job} has ended on another cluster"),
        (Ending::TimedOut, _) => tracing::info!("job {job} ran out of time"),
        (Ending::OutOfMemory { .. }, _) => tracing::info!("job {job} ran out of memory"),
        (Ending::OutOfGpuMemory { .. }, _) => {
            tracing::info!("job {job} went over its part of a GPU")
        }
        (Ending::OutOfScratch { .. }, _) => {
            tracing::info!("job {job} took more of the scratch disk than it had asked for")
        }
        (Ending::NoFolder(path), _) => {
            tracing::info!("job {job} did not start: there is no folder {path:?}")
        }
        (Ending::BadJob(why) | Ending::Declined(why), _) => {
            tracing::info!("job {job} did not start: {why}")
        }
        (Ending::BadNode(why) | Ending::NoAccount(why), _) => {
            tracing::warn!("this node cannot run job {job}: {why}")
        }
        (Ending::GpuFailed(why) | Ending::Lost(why), _) => {
            tracing::warn!("job {job} is lost: {why}")
        }
    }
    for why in claim.warnings().lines() {
        tracing::warn!("after job {job}, {why}");
    }
}
