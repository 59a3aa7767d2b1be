//! The API's routes for jobs, nodes, scheduling and tokens, one method each. Listings follow their pages, so callers
//! get whole lists.

use super::{Client, Error, Patience, own_job};
use crate::{
    api::{
        ActionQuery, Affected, ClusterView, CreatedToken, FairShares, GpuList, GpuView, JobEvent,
        JobView, LOG_OFFSET, ListQuery, LogQuery, MadeReservation, MadeRule, NewJob,
        NewReservation, NewRule, NewToken, NodeQuery, NodeView, Nodes, Page, QueuePosition,
        Reloaded, Report, ReportQuery, ShowQuery, Submitted, TaskTable, TaskTableQuery,
        TestSubmission, UsageView, Why,
    },
    model::{Reservation, RuleKind, Selector, TemporaryRule, Token, limits, signals},
};
use http_body_util::BodyExt;
use hyper::{Method, body::Bytes};
use std::{collections::BTreeMap, ops::ControlFlow};

/// Bytes of a log, and the offset that follows them.
pub struct LogChunk {
    pub bytes: Bytes,
    pub next_offset: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobAction {
    Cancel,
    Hold,
    Release,
    Requeue,
    Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeAction {
    Drain,
    Down,
    Resume,
}

/// Encodes a name for use in a URL's path.
pub(super) fn segment(name: &impl ToString) -> String {
    form_urlencoded::byte_serialize(name.to_string().as_bytes()).collect()
}

impl Client {
    pub async fn cluster(&self) -> Result<ClusterView, Error> {
        self.call(Method::GET, "cluster", &()).await
    }

    pub async fn submit(&self, job: &NewJob) -> Result<Submitted, Error> {
        self.send_json(Method::POST, "jobs", job, true).await
    }

    /// The job must have the option `--test-only`.
    pub async fn test_submission(&self, job: &NewJob) -> Result<TestSubmission, Error> {
        self.send_json(Method::POST, "jobs", job, true).await
    }

    /// The answer is a [`Submitted`] or, with `--test-only`, a [`TestSubmission`].
    pub async fn resubmit<T: serde::de::DeserializeOwned>(
        &self,
        id: &Selector,
        changes: &NewJob,
    ) -> Result<T, Error> {
        self.send_json(
            Method::POST,
            &format!("jobs/{}/resubmit", segment(id)),
            changes,
            true,
        )
        .await
    }

    /// With `most`, only so many of the tasks; otherwise every page.
    pub async fn task_table(&self, id: &Selector, most: Option<u32>) -> Result<TaskTable, Error> {
        let path = format!("jobs/{}/tasks", segment(id));
        let mut query = TaskTableQuery {
            limit: most.or(Some(limits::PAGE_ROWS)),
            ..TaskTableQuery::default()
        };
        let mut table: TaskTable = self.call(Method::GET, &path, &query).await?;
        while most.is_none() && table.next.is_some() {
            query.after = table.next;
            let page: TaskTable = self.call(Method::GET, &path, &query).await?;
            table.tasks.extend(page.tasks);
            table.next = page.next;
        }
        Ok(table)
    }

    /// One row a job, newest first. With a `limit`, only that many; otherwise every page.
    pub async fn jobs(&self, query: ListQuery) -> Result<Vec<JobView>, Error> {
        self.pages("jobs", query).await
    }

    /// One row for each task that has started, and one for each range that has not. Oldest first.
    pub async fn tasks(&self, query: ListQuery) -> Result<Vec<JobView>, Error> {
        self.pages("tasks", query).await
    }

    async fn pages(&self, path: &str, mut query: ListQuery) -> Result<Vec<JobView>, Error> {
        let wanted = query.limit.unwrap_or(u32::MAX);
        let mut rows = Vec::new();
        loop {
            query.limit = Some((wanted - rows.len() as u32).min(limits::PAGE_ROWS));
            let page: Page = self.call(Method::GET, path, &query).await?;
            rows.extend(page.jobs);
            query.after = page.next;
            if query.after.is_none() || rows.len() >= wanted as usize {
                return Ok(rows);
            }
        }
    }

    pub async fn job(&self, id: &Selector) -> Result<JobView, Error> {
        self.call(Method::GET, &format!("jobs/{}", segment(id)), &())
            .await
    }

    /// Waits for the job to end, through any outage, and shows `progress` the job about every `seconds`.
    pub async fn wait(
        &self,
        id: &Selector,
        seconds: f64,
        mut progress: impl FnMut(&JobView),
    ) -> Result<JobView, Error> {
        let client = self.with_patience(Patience::Endless);
        let path = format!("jobs/{}", segment(id));
        loop {
            let job: JobView = client
                .call(
                    Method::GET,
                    &path,
                    &ShowQuery {
                        wait: Some(seconds),
                    },
                )
                .await?;
            progress(&job);
            if job.state.is_final() {
                return Ok(job);
            }
        }
    }

    pub async fn events(&self, id: &Selector) -> Result<Vec<JobEvent>, Error> {
        self.call(Method::GET, &format!("jobs/{}/events", segment(id)), &())
            .await
    }

    pub async fn script(&self, id: &Selector) -> Result<Bytes, Error> {
        self.fetch(&self.request(Method::GET, &format!("jobs/{}/script", segment(id)), &())?)
            .await
    }

    pub async fn environment(&self, id: &Selector) -> Result<BTreeMap<String, String>, Error> {
        self.call(
            Method::GET,
            &format!("jobs/{}/environment", segment(id)),
            &(),
        )
        .await
    }

    pub async fn act(
        &self,
        id: &Selector,
        action: JobAction,
        query: &ActionQuery,
    ) -> Result<Affected, Error> {
        let signal = match action {
            JobAction::Cancel | JobAction::Requeue => Some(libc::SIGTERM),
            _ => query
                .signal
                .as_deref()
                .and_then(|name| signals::parse(name).ok()),
        };
        if let Some(signal) = signal {
            own_job::survive_signal(signal, id);
        }
        let (method, suffix) = match action {
            JobAction::Cancel => (Method::DELETE, ""),
            JobAction::Hold => (Method::POST, "/hold"),
            JobAction::Release => (Method::POST, "/release"),
            JobAction::Requeue => (Method::POST, "/requeue"),
            JobAction::Signal => (Method::POST, "/signal"),
        };
        self.call(method, &format!("jobs/{}{suffix}", segment(id)), query)
            .await
    }

    /// `fields` are job options by their long names.
    pub async fn update(
        &self,
        id: &Selector,
        fields: &serde_json::Map<String, serde_json::Value>,
    ) -> Result<Affected, Error> {
        self.send_json(
            Method::PATCH,
            &format!("jobs/{}", segment(id)),
            fields,
            false,
        )
        .await
    }

    /// Hands each piece of the log to `take`, until the stream ends or `take` breaks off.
    pub async fn log(
        &self,
        id: &Selector,
        query: &LogQuery,
        mut take: impl FnMut(LogChunk) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let response = self
            .open(&self.request(Method::GET, &format!("jobs/{}/log", segment(id)), query)?)
            .await?;
        let offset = response
            .headers()
            .get(LOG_OFFSET)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let mut next_offset = offset.unwrap_or(0);
        let mut body = response.into_body();
        let mut bytes = Bytes::new();
        while take(LogChunk { bytes, next_offset }).is_continue()
            && let Some(frame) = body.frame().await
        {
            let frame = frame
                .map_err(|error| Error::Unreachable(format!("the log broke off ({error})")))?;
            bytes = frame.into_data().unwrap_or_default();
            next_offset += bytes.len() as u64;
        }
        Ok(())
    }

    pub async fn node(&self, name: &str) -> Result<NodeView, Error> {
        self.call(Method::GET, &format!("nodes/{}", segment(&name)), &())
            .await
    }

    pub async fn why(&self, id: &Selector) -> Result<Why, Error> {
        self.call(Method::GET, &format!("jobs/{}/why", segment(id)), &())
            .await
    }

    pub async fn usage(&self, id: &Selector) -> Result<UsageView, Error> {
        self.call(Method::GET, &format!("jobs/{}/usage", segment(id)), &())
            .await
    }

    pub async fn report(&self, query: &ReportQuery) -> Result<Report, Error> {
        self.call(Method::GET, "report", query).await
    }

    /// The ids and names of unfinished jobs, in groups that a usual listing shows alike in all else.
    pub async fn outline(&self, user: Option<String>) -> Result<Vec<Vec<(u64, String)>>, Error> {
        self.call(Method::GET, "outline", &crate::api::OutlineQuery { user })
            .await
    }

    pub async fn queue_positions(&self) -> Result<Vec<QueuePosition>, Error> {
        self.call(Method::GET, "standings", &()).await
    }

    pub async fn shares(&self) -> Result<FairShares, Error> {
        self.call(Method::GET, "shares", &()).await
    }

    pub async fn reservations(&self) -> Result<Vec<Reservation>, Error> {
        self.call(Method::GET, "reservations", &()).await
    }

    pub async fn reserve(
        &self,
        name: &str,
        new: &NewReservation,
    ) -> Result<MadeReservation, Error> {
        self.send_json(
            Method::PUT,
            &format!("reservations/{}", segment(&name)),
            new,
            false,
        )
        .await
    }

    pub async fn unreserve(&self, name: &str) -> Result<Reservation, Error> {
        self.call(
            Method::DELETE,
            &format!("reservations/{}", segment(&name)),
            &(),
        )
        .await
    }

    pub async fn set_rule(
        &self,
        user: &str,
        kind: RuleKind,
        new: &NewRule,
    ) -> Result<MadeRule, Error> {
        let path = format!("rules/{}/{kind}", segment(&user));
        self.send_json(Method::PUT, &path, new, false).await
    }

    pub async fn end_rule(&self, user: &str, kind: RuleKind) -> Result<TemporaryRule, Error> {
        let path = format!("rules/{}/{kind}", segment(&user));
        self.call(Method::DELETE, &path, &()).await
    }

    pub async fn reload(&self) -> Result<Reloaded, Error> {
        self.call(Method::POST, "reload", &()).await
    }

    pub async fn gpus(&self) -> Result<Vec<GpuView>, Error> {
        self.call(Method::GET, "gpus", &())
            .await
            .map(|list: GpuList| list.gpus)
    }

    pub async fn nodes(&self) -> Result<Vec<NodeView>, Error> {
        self.call(Method::GET, "nodes", &())
            .await
            .map(|list: Nodes| list.nodes)
    }

    pub async fn act_on_node(
        &self,
        name: &str,
        action: NodeAction,
        query: &NodeQuery,
    ) -> Result<NodeView, Error> {
        let verb = match action {
            NodeAction::Drain => "drain",
            NodeAction::Down => "down",
            NodeAction::Resume => "resume",
        };
        self.call(
            Method::POST,
            &format!("nodes/{}/{verb}", segment(&name)),
            query,
        )
        .await
    }

    pub async fn remove_node(&self, name: &str) -> Result<NodeView, Error> {
        self.call(Method::DELETE, &format!("nodes/{}", segment(&name)), &())
            .await
    }

    pub async fn create_token(&self, token: &NewToken) -> Result<CreatedToken, Error> {
        self.send_json(Method::POST, "tokens", token, false).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>, Error> {
        self.call(Method::GET, "tokens", &()).await
    }

    pub async fn revoke_token(&self, id: u64) -> Result<Token, Error> {
        self.call(Method::DELETE, &format!("tokens/{id}"), &())
            .await
    }
}
