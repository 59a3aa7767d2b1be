//! Converts between the model's types and SQLite's columns.

use crate::model::{
    Attempt, AttemptId, Dependency, End, Exit, IndexSet, Job, Request, State, Task, TermStatus,
    Time, TokenKind,
};
use rusqlite::{
    Row,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef},
};
use serde::{Serialize, de::DeserializeOwned};
use std::sync::Arc;

pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?)
            .map(Json)
            .map_err(FromSqlError::other)
    }
}

impl ToSql for Time {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(column)
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Time)
    }
}

macro_rules! store_as_text {
    ($($name:ty),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
                self.to_string().to_sql(column)
            }
        }
        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|why: String| FromSqlError::Other(why.into()))
            }
        }
    )*};
}

store_as_text!(State, IndexSet, TokenKind);

/// Reads a row's columns one after another.
pub struct Columns<'a> {
    row: &'a Row<'a>,
    at: usize,
}

pub const JOB: &str = "SELECT request, first_request, id, user, script, environment, submitted_at, started_at, ended_at, tally, failures FROM jobs j";

pub const ATTEMPT_COLUMNS: &str = "a.task, a.number, a.state, a.partition, a.allocation, a.time_limit, a.queued_at, \
    a.started_at, a.ended_at, a.verdict, a.exit_status, a.exit_signal, a.usage, a.request, a.stop, a.signals";

const CHANGED_TERMS: &str = "iif(t.dependency IS NULL, NULL, \
    (SELECT json_group_array(json_array(position, json(status))) FROM term_statuses WHERE task = t.id))";

pub fn select_tasks() -> String {
    format!(
        "SELECT t.job, t.id, t.indices, t.request, t.state, t.hold, t.dependency, {CHANGED_TERMS}, t.queued_at, t.attempts, \
         t.node_failures, t.avoided, t.backoff, t.reruns, t.updated_alone, t.ended_at, t.cause, t.ended_by, {ATTEMPT_COLUMNS} \
         FROM tasks t LEFT JOIN attempts a ON a.task = t.id AND a.number = t.attempt"
    )
}

impl<'a> Columns<'a> {
    pub fn of(row: &'a Row<'a>) -> Columns<'a> {
        Columns { row, at: 0 }
    }

    pub fn get<T: FromSql>(&mut self) -> rusqlite::Result<T> {
        self.at += 1;
        self.row.get(self.at - 1)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> rusqlite::Result<T> {
        self.get().map(|Json(value)| value)
    }

    pub fn optional_json<T: DeserializeOwned>(&mut self) -> rusqlite::Result<Option<T>> {
        self.get()
            .map(|value: Option<Json<T>>| value.map(|Json(value)| value))
    }

    pub fn exit(&mut self) -> rusqlite::Result<Option<Exit>> {
        let status: Option<i32> = self.get()?;
        let signal: Option<i32> = self.get()?;
        Ok(signal.map(Exit::Signal).or(status.map(Exit::Code)))
    }

    fn dependency(&mut self) -> rusqlite::Result<Option<Dependency>> {
        let mut dependency: Option<Dependency> = self.optional_json()?;
        let changed: Option<Vec<(usize, TermStatus)>> = self.optional_json()?;
        for (position, status) in changed.into_iter().flatten() {
            if let Some(term) = dependency
                .as_mut()
                .and_then(|all| all.terms.get_mut(position))
            {
                term.status = status;
            }
        }
        Ok(dependency)
    }

    pub fn job(&mut self) -> rusqlite::Result<Job> {
        let request: Arc<Request> = self.json()?;
        Ok(Job {
            first_request: self.optional_json()?.unwrap_or_else(|| request.clone()),
            request,
            id: self.get()?,
            user: self.get()?,
            script: self.get()?,
            environment: self.get()?,
            submitted_at: self.get()?,
            started_at: self.get()?,
            ended_at: self.get()?,
            counts: self.json()?,
            failures: self.optional_json()?,
        })
    }

    pub fn task(&mut self, job: &Job) -> rusqlite::Result<Task> {
        Ok(Task {
            job: self.get()?,
            id: self.get()?,
            indices: self.get()?,
            request: self
                .optional_json()?
                .unwrap_or_else(|| job.first_request.clone()),
            state: self.get()?,
            hold: self.optional_json()?,
            dependency: self.dependency()?,
            queued_at: self.get()?,
            attempts: self.get()?,
            node_failures: self.get()?,
            avoided: self.json()?,
            backoff: self.optional_json()?,
            reruns: self.optional_json()?.unwrap_or_default(),
            updated_alone: self.get()?,
            end: match (self.get()?, self.get()?, self.get()?) {
                (Some(at), Some(Json(cause)), by) => Some(End { at, cause, by }.into()),
                _ => None,
            },
            attempt: if self.row.get_ref(self.at)? == ValueRef::Null {
                None
            } else {
                Some(self.attempt()?.into())
            },
        })
    }

    pub fn attempt(&mut self) -> rusqlite::Result<Attempt> {
        Ok(Attempt {
            id: AttemptId {
                task: self.get()?,
                number: self.get()?,
            },
            state: self.get()?,
            partition: self.get()?,
            allocation: self.json()?,
            time_limit: self.get()?,
            queued_at: self.get()?,
            started_at: self.get()?,
            ended_at: self.get()?,
            verdict: self.optional_json()?,
            exit: self.exit()?,
            usage: self.json()?,
            request: self.optional_json()?,
            stop: self.optional_json()?,
            signals: self.json()?,
        })
    }
}
