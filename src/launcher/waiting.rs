//! Waits for a job to start, through any outage of the head, and says why it waits.

use super::Context;
use crate::{
    api::{Allocation, JobView},
    client::{Error, Patience},
    model::{Code, Selector, State},
};
use std::time::Duration;
use tokio::time::Instant;

/// A job that starts within this time is not said to have waited.
const SILENT_WAIT_SECONDS: f64 = 0.3;
/// How often the reason for a wait is asked for.
const REASON_POLL_SECONDS: f64 = 2.0;
pub const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// With `immediate`, it gives up after that many seconds. The error for a job that has ended is `AlreadyEnded`.
pub async fn until_started(
    context: &Context,
    id: &Selector,
    immediate: Option<u32>,
) -> Result<Allocation, Error> {
    let client = context.client.with_patience(Patience::Endless);
    let began = Instant::now();
    let mut printed_reason = None;
    loop {
        let left = immediate.map_or(f64::MAX, |seconds| {
            f64::from(seconds) - began.elapsed().as_secs_f64()
        });
        let seconds = if printed_reason.is_none() {
            SILENT_WAIT_SECONDS
        } else {
            REASON_POLL_SECONDS
        };
        let allocation = client
            .allocation(id, Some(seconds.min(left.max(0.0))))
            .await?;
        let (code, why) = allocation
            .job
            .reason
            .clone()
            .map(|reason| (reason.code, reason.text))
            .unwrap_or_default();
        match allocation.job.state {
            State::Running if !allocation.variables.is_empty() => {
                if printed_reason.is_some() {
                    context.inform(&format!("job {id} has been allocated resources"));
                }
                return Ok(allocation);
            }
            State::Pending if left <= 0.0 => {
                return Err(Code::Unavailable
                    .because(format!("job {id} cannot start at once: {why}"))
                    .into());
            }
            State::Pending if printed_reason.as_ref() != Some(&code) => {
                if printed_reason.replace(code).is_none() {
                    context.inform(&format!("job {id} queued and waiting for resources"));
                }
                context.inform(&format!("job {id} waits: {why}"));
            }
            State::Pending => {}
            state if state.is_final() => {
                return Err(Code::AlreadyEnded
                    .because(describe_end(&allocation.job))
                    .into());
            }
            // A node could not launch it, and it may yet go to another.
            _ => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

/// Whether the job is in the queue again after this attempt, which never ran anything.
pub async fn is_requeued(context: &Context, id: &Selector, attempt: u32) -> Result<bool, Error> {
    loop {
        let job = context
            .client
            .with_patience(Patience::Endless)
            .job(id)
            .await?;
        match job.state {
            State::Completing => tokio::time::sleep(RETRY_PAUSE).await,
            state => {
                return Ok(
                    state == State::Pending || state == State::Running && job.starts > attempt
                );
            }
        }
    }
}

/// Such as "job 12 is TIMEOUT: ...", for a job that something other than its command has ended.
pub fn describe_end(job: &JobView) -> String {
    let why = job
        .reason
        .as_ref()
        .map(|reason| format!(": {}", reason.text))
        .unwrap_or_default();
    format!("job {} is {}{why}", job.label, job.state)
}
