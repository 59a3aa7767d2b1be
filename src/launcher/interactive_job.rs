//! Submits an interactive job, waits for its start, and keeps telling the head that it has a client. A job whose wait
//! is interrupted is cancelled.

use super::{
    Context,
    waiting::{self, RETRY_PAUSE},
};
use crate::{
    api::{ActionQuery, Allocation, NewJob},
    client::{Client, Error, JobAction, Patience},
    model::{Selector, TaskId},
};
use tokio::task::JoinHandle;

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
    /// It needs no client, so only Ctrl-C cancels it while it waits.
    stays: bool,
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
            stays: job.keep.is_some() || job.notebook,
            _keepalive: Keepalive::new(&context.client, id, None),
        })
    }

    /// Waits for the job to start, and prints why it waits. The inner error is the exit status for a signal that
    /// ended the wait.
    pub async fn await_start(&self, context: &Context) -> Result<Result<Allocation, u8>, Error> {
        let started = context
            .signals
            .unless_interrupted(waiting::until_started(context, &self.id, self.immediate))
            .await;
        if self.stays && matches!(started, Err(status) if status != 128 + libc::SIGINT as u8) {
            context.inform(&format!("job {} stays in the queue", self.id));
        } else if !matches!(started, Ok(Ok(_))) && self.cancel(context).await {
            context.inform(&format!("job {} is cancelled", self.id));
        }
        match started {
            Ok(result) => Ok(Ok(result?)),
            Err(status) => Ok(Err(status)),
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
}
