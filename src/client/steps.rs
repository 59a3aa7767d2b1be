//! The API's routes for steps, interactive jobs and links, one method each.

use super::{Client, Error, Stream, calls::segment, own_job};
use crate::{
    api::{
        Affected, Allocation, AttendQuery, Finish, ForwardLink, ForwardQuery, SignalQuery,
        StepDetail, StepQuery, StreamQuery, WaitQuery,
    },
    model::{Exit, Selector, StepRequest, TaskId},
    wire::link::{RAW_STREAM, SILENCE},
};
use http_body_util::BodyExt;
use hyper::Method;

impl Client {
    /// With `wait`, it returns once the task has started, or after that many seconds.
    pub async fn allocation(&self, id: &Selector, wait: Option<f64>) -> Result<Allocation, Error> {
        self.call(
            Method::GET,
            &format!("jobs/{}/allocation", segment(id)),
            &WaitQuery { wait },
        )
        .await
    }

    /// Tells the head that the job or step has a client, until the connection breaks.
    pub async fn attend(&self, task: TaskId, step: Option<u32>) -> Result<(), Error> {
        let request = self.request(
            Method::GET,
            &format!("jobs/{task}/attend"),
            &AttendQuery { step },
        )?;
        let mut heartbeats = self.open(&request).await?.into_body();
        while let Ok(Some(Ok(_))) = tokio::time::timeout(SILENCE, heartbeats.frame()).await {}
        Ok(())
    }

    pub async fn finish(&self, id: &Selector, exit: Exit) -> Result<Affected, Error> {
        self.send_json(
            Method::POST,
            &format!("jobs/{}/finish", segment(id)),
            &Finish { exit },
            true,
        )
        .await
    }

    /// Waits up to `seconds` for room. However often it is called with one key, one step starts.
    pub async fn start_step(
        &self,
        task: TaskId,
        step: &StepRequest,
        key: &str,
        seconds: f64,
    ) -> Result<StepDetail, Error> {
        let request = self.request(
            Method::POST,
            &format!("jobs/{task}/steps"),
            &WaitQuery {
                wait: Some(seconds),
            },
        )?;
        self.send_with_key(request, step, Some(key)).await
    }

    pub async fn step(
        &self,
        id: &Selector,
        number: u32,
        attempt: Option<u32>,
        wait: Option<f64>,
    ) -> Result<StepDetail, Error> {
        self.call(
            Method::GET,
            &format!("jobs/{}/steps/{number}", segment(id)),
            &StepQuery { attempt, wait },
        )
        .await
    }

    /// Without a signal, it cancels the step.
    pub async fn signal_step(
        &self,
        id: &Selector,
        number: u32,
        signal: Option<i32>,
    ) -> Result<Affected, Error> {
        own_job::survive_signal(signal.unwrap_or(libc::SIGTERM), id);
        let path = format!("jobs/{}/steps/{number}", segment(id));
        match signal.map(|signal| SignalQuery {
            signal: signal.to_string(),
        }) {
            Some(query) => {
                self.call(Method::POST, &format!("{path}/signal"), &query)
                    .await
            }
            None => self.call(Method::DELETE, &path, &()).await,
        }
    }

    pub async fn forward(&self, id: &Selector, query: &ForwardQuery) -> Result<ForwardLink, Error> {
        self.call(
            Method::POST,
            &format!("jobs/{}/forward", segment(id)),
            query,
        )
        .await
    }

    pub async fn step_stream(&self, step: &StepDetail, node: &str) -> Result<Stream, Error> {
        let query = StreamQuery {
            node: node.to_string(),
            attempt: Some(step.attempt),
        };
        let path = format!("jobs/{}/steps/{}/stream", step.task, step.number);
        self.upgrade(self.request(Method::GET, &path, &query)?, RAW_STREAM)
            .await
    }
}
