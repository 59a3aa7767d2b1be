//! Submits an interactive job, waits for its start, and keeps telling the head that it has a client. A job whose wait
//! is interrupted is cancelled.

use super::Context;
use crate::{
    api::{ActionQuery, Allocation, JobView, NewJob},
    client::{Client, Error, JobAction, Patience},
    model::{Code, Selector, State, TaskId},
};
use std::time::Duration;
use tokio::{task::JoinHandle, time::Instant};

/// A job that starts within this time is not said to have waited.
const SILENT_WAIT_SECONDS: f64 = 0.3;
/// How often the reason for a wait is asked for.
const REASON_POLL_SECONDS: f64 = 2.0;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Tells the head, for as long as it lives, that a job or step has its client.
pub struct Keepalive(JoinHandle<()>);

impl Keepalive {
    pub fn new(client: &Client, task: TaskId, step: Option<u32>) -> Keepalive {
        let client = client.with_patience(Patience::None);
        Keepalive(tokio::spawn(async move {
            loop {
                _ = client.attend(task, step).await;
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }))
    }
}

impl Drop for Keepalive {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// An interactive job that this command has submitted. The head cancels it some time after this is dropped.
pub struct InteractiveJob {
    pub id: Selector,
    /// Seconds after which to give up waiting.
    immediate: Option<u32>,
    _keepalive: Keepalive,
}

impl InteractiveJob {
    pub async fn submit(
        context: &Context,
        job: &NewJob,
        immediate: Option<u32>,
    ) -> Result<InteractiveJob, Error> {
        let submitted = context.client.submit(job).await?;
        for notice in submitted.notices.iter() {
            context.inform(&format!("note: {notice}"));
        }
        let id = submitted.job.id;
        Ok(InteractiveJob {
            id: id.into(),
            immediate,
            _keepalive: Keepalive::new(&context.client, id, None),
        })
    }

    /// Waits for the job to start, and prints why it waits. The inner error is the exit status for a signal that
    /// ended the wait.
    pub async fn await_start(&self, context: &Context) -> Result<Result<Allocation, u8>, Error> {
        let started = context
            .signals
            .unless_interrupted(self.poll_until_started(context))
            .await;
        if !matches!(started, Ok(Ok(_))) && self.cancel(context).await {
            context.inform(&format!("job {} is cancelled", self.id));
        }
        match started {
            Ok(result) => Ok(Ok(result?)),
            Err(status) => Ok(Err(status)),
        }
    }

    async fn poll_until_started(&self, context: &Context) -> Result<Allocation, Error> {
        let client = context.client.with_patience(Patience::Endless);
        let id = &self.id;
        let began = Instant::now();
        let mut printed_reason = None;
        loop {
            let left = self.immediate.map_or(f64::MAX, |seconds| {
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

    /// Returns whether this call cancelled it. If the head cannot be told, the grace period ends the job.
    pub async fn cancel(&self, context: &Context) -> bool {
        context
            .client
            .act(&self.id, JobAction::Cancel, &ActionQuery::default())
            .await
            .is_ok()
    }

    /// Whether the job is in the queue again after this attempt, which never ran anything.
    pub async fn is_requeued(&self, context: &Context, attempt: u32) -> Result<bool, Error> {
        loop {
            let job = context
                .client
                .with_patience(Patience::Endless)
                .job(&self.id)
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
