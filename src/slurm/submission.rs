//! What sbatch, srun and salloc share: Slurm's words for a refused submission, and the answer to `--test-only`.

use super::{
    failure::{self, CommandResult, Failure},
    format,
};
use crate::{
    api::{NewJob, TestSubmission},
    client::{Client, Error},
    model::node_list,
    terminal,
};

/// Slurm's exit status for a command line that it cannot read, unless a plain number is at fault.
pub const BAD_OPTIONS: u8 = 255;

/// Adds Slurm's phrase for the error after `prefix`, if Slurm has one.
pub fn refused(error: Error, prefix: &str) -> Failure {
    let Some(phrase) = failure::phrase(error.code()) else {
        return error.into();
    };
    Failure::from(error).with_phrase(format!("{prefix}: {phrase}"))
}

/// `--test-only`, for the commands that stay with their job.
pub async fn test_submission(command: &str, client: &Client, job: &NewJob) -> CommandResult {
    let test = client
        .test_submission(job)
        .await
        .map_err(|error| refused(error, "allocation failure"))?;
    terminal::eprintln(&format!("{command}: {}", forecast(&test)));
    Ok(0)
}

/// A test takes no id, so the job is number 0.
pub fn forecast(
    TestSubmission {
        partition,
        allocation,
        start,
        ..
    }: &TestSubmission,
) -> String {
    let start = start
        .expected_start
        .map_or("Unknown".to_string(), format::timestamp);
    let cpus = allocation.iter().map(|share| share.cpus).sum::<u32>();
    let nodes = node_list(allocation);
    format!(
        "Job 0 to start at {start} using {cpus} processors on nodes {nodes} in partition {partition}"
    )
}
