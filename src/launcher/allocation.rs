//! Making an interactive job, waiting for it, and holding it.

use super::Context;
use crate::{
    api::{ActionQuery, Allocation, JobView, NewJob},
    client::{Client, Error, Patience},
    model::{Code, Selector, State, TaskId},
};
use std::time::Duration;
use tokio::{task::JoinHandle, time::Instant};

/// A job that starts within this time is not said to have waited.
const MOMENT_SECONDS: f64 = 0.3;
/// How often the reason for a wait is asked for.
const REASON_SECONDS: f64 = 2.0;
const PAUSE: Duration = Duration::from_millis(200);

/// Tells the head, for as long as it lives, that a job or step has its client.
pub struct Attending(JoinHandle<()>);

impl Attending {
    pub fn new(client: &Client, task: TaskId, step: Option<u32>) -> Attending {
        let client = client.with_patience(Patience::None);
        Attending(tokio::spawn(async move {
            loop {
                _ = client.attend(task, step).await;
                tokio::time::sleep(PAUSE).await;
            }
        }))
    }
}

impl Drop for Attending {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// An interactive job of this command's.
pub struct Held {
    pub id: Selector,
    /// Seconds after which to give up waiting.
    immediate: Option<u32>,
    _attending: Attending,
}

impl Held {
    pub async fn submit(
        context: &Context,
        job: &NewJob,
        immediate: Option<u32>,
    ) -> Result<Held, Error> {
        let submitted = context.client.submit(job).await?;
        for notice in submitted.notices.iter() {
            context.inform(&format!("note: {notice}"));
        }
        let id = submitted.job.id;
        Ok(Held {
            id: id.into(),
            immediate,
            _attending: Attending::new(&context.client, id, None),
        })
    }

    /// Says why it waits while it does. The inner error is the exit status for a signal that ended the wait.
    pub async fn await_start(&self, context: &Context) -> Result<Result<Allocation, u8>, Error> {
        let started = context.signals.unless_ended(self.watch(context)).await;
        if !matches!(started, Ok(Ok(_))) && self.cancel(context).await {
            context.inform(&format!("job {} is cancelled", self.id));
        }
        started.map_or_else(|status| Ok(Err(status)), |started| started.map(Ok))
    }

    async fn watch(&self, context: &Context) -> Result<Allocation, Error> {
        let client = context.client.with_patience(Patience::Endless);
        let id = &self.id;
        let began = Instant::now();
        let mut told = None;
        loop {
            let left = self.immediate.map_or(f64::MAX, |seconds| {
                f64::from(seconds) - began.elapsed().as_secs_f64()
            });
            let seconds = if told.is_none() {
                MOMENT_SECONDS
            } else {
                REASON_SECONDS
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
                    told.inspect(|_| {
                        context.inform(&format!("job {id} has been allocated resources"))
                    });
                    return Ok(allocation);
                }
                State::Pending if left <= 0.0 => {
                    return Err(Code::Unavailable
                        .because(format!("job {id} cannot start at once: {why}"))
                        .into());
                }
                State::Pending if told.as_ref() != Some(&code) => {
                    if told.replace(code).is_none() {
                        context.inform(&format!("job {id} queued and waiting for resources"));
                    }
                    context.inform(&format!("job {id} waits: {why}"));
                }
                State::Pending => {}
                state if state.is_final() => {
                    return Err(Code::AlreadyEnded.because(ending(&allocation.job)).into());
                }
                // A node could not launch it, and it may yet go to another.
                _ => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// Whether that was still to do. If the head cannot be told, the grace period ends the job.
    pub async fn cancel(&self, context: &Context) -> bool {
        context
            .client
            .act(&self.id, "cancel", &ActionQuery::default())
            .await
            .is_ok()
    }

    /// Whether the job is in the queue again after this attempt, which never ran anything.
    pub async fn is_tried_again(&self, context: &Context, attempt: u32) -> Result<bool, Error> {
        loop {
            let job = context
                .client
                .with_patience(Patience::Endless)
                .job(&self.id)
                .await?;
            match job.state {
                State::Completing => tokio::time::sleep(PAUSE).await,
                state => {
                    return Ok(
                        state == State::Pending || state == State::Running && job.starts > attempt
                    );
                }
            }
        }
    }
}

/// For a job that has ended otherwise than by its command.
pub fn ending(job: &JobView) -> String {
    let why = job
        .reason
        .as_ref()
        .map(|reason| format!(": {}", reason.text))
        .unwrap_or_default();
    format!("job {} is {}{why}", job.label, job.state)
}
