//! Filtered pages of jobs and tasks.

use super::{
    Result, Store,
    rows::{Columns, JOB, Json, select_tasks},
};
use crate::model::{IndexSet, Job, JobId, Selector, State, Task, Time};
use rusqlite::{ToSql, params_from_iter};
use std::sync::Arc;

/// A filter that matches nothing must not read through years of history for the latest jobs to end.
const RECENT: usize = 1000;
const MAX_SEARCH_WORDS: usize = 16;
const MAX_WORD_CHARS: usize = 1000;

/// Each list that is not empty must match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub ids: Vec<Selector>,
    pub users: Vec<String>,
    pub names: Vec<String>,
    /// Words, each of which is the job's id, or part of its name or its user's.
    pub search: Option<String>,
    pub states: Vec<State>,
    /// Some task of the job is in one of these.
    pub task_states: Vec<State>,
    pub partitions: Vec<String>,
    pub nodes: Vec<String>,
    pub accounts: Vec<String>,
    /// Unfinished, or ended at this time or later.
    pub since: Option<Time>,
    /// Submitted at this time or earlier.
    pub until: Option<Time>,
}

pub struct TaskRow {
    pub job: Arc<Job>,
    pub task: Task,
}

/// Enough of a job to count and sort it, and cheap to read for a whole queue.
pub struct JobSummary {
    pub id: JobId,
    pub user: String,
    pub name: String,
    pub state: State,
    pub started_at: Option<Time>,
}

#[derive(Default)]
struct Conditions<'a> {
    sql: String,
    parameters: Vec<Box<dyn ToSql + 'a>>,
}

impl<'a> Conditions<'a> {
    fn add(&mut self, condition: &str, parameter: impl ToSql + 'a) {
        self.parameters.push(Box::new(parameter));
        self.sql += &format!(
            " AND {}",
            condition.replace('?', &format!("?{}", self.parameters.len()))
        );
    }

    fn add_any_of<T: serde::Serialize + 'a>(&mut self, condition: &str, values: Vec<T>) {
        if !values.is_empty() {
            self.add(
                &condition.replace('?', "(SELECT value FROM json_each(?))"),
                Json(values),
            );
        }
    }
}

/// A pattern for GLOB that finds the word. SQLite itself knows the case of ASCII letters only.
fn in_any_case(word: &str) -> String {
    let class = |c: char| match c {
        '*' | '?' | '[' => format!("[{c}]"),
        _ if c.is_alphabetic() => format!("[{c}{}{}]", c.to_lowercase(), c.to_uppercase()),
        _ => c.to_string(),
    };
    format!(
        "*{}*",
        String::from_iter(word.chars().take(MAX_WORD_CHARS).map(class))
    )
}

fn any_of<T: PartialEq>(
    wanted: &[T],
    mut has: impl Iterator<Item = impl std::borrow::Borrow<T>>,
) -> bool {
    wanted.is_empty() || has.any(|item| wanted.contains(item.borrow()))
}

impl Filter {
    /// What can be said of the job `j` alone, written so that an index finds it.
    fn conditions(&self) -> Conditions<'_> {
        let mut conditions = Conditions::default();
        let ids = self.ids.iter().map(|selector| selector.id).collect();
        conditions.add_any_of("j.id IN (SELECT job FROM tasks WHERE id IN ?)", ids);
        conditions.add_any_of("j.user IN ?", self.users.iter().collect());
        let words = self.search.iter().flat_map(|text| text.split_whitespace());
        for word in words.take(MAX_SEARCH_WORDS) {
            let id = word.trim_start_matches('#').split('_').next();
            let id: JobId = id.and_then(|id| id.parse::<u32>().ok()).unwrap_or(0).into();
            conditions.add(
                &format!("(j.name || ' ' || j.user GLOB ? OR j.id IN (SELECT job FROM tasks WHERE id = {id}))"),
                in_any_case(word),
            );
        }
        conditions.add_any_of(
            "EXISTS (SELECT 1 FROM tasks WHERE job = j.id AND state IN ?)",
            self.task_states.clone(),
        );
        let only_unfinished =
            !self.states.is_empty() && !self.states.iter().any(|state| state.is_final());
        if let Some(since) = only_unfinished
            .then_some(Time(i64::MAX))
            .or(self.since)
            .filter(|_| self.ids.is_empty())
        {
            let recent = "SELECT id FROM jobs WHERE ended_at IS NULL UNION ALL SELECT id FROM jobs WHERE ended_at >= ?";
            conditions.add(&format!("j.id IN ({recent})"), since);
        }
        if let Some(until) = self.until {
            conditions.add("j.submitted_at <= ?", until);
        }
        conditions
    }

    fn admits(&self, task: &Task) -> bool {
        let request = &task.request;
        let attempt = task.attempt.as_ref();
        let only_cluster = request
            .remote
            .as_ref()
            .filter(|remote| !remote.waits_in_lab());
        let partitions = match (attempt, only_cluster) {
            (Some(attempt), _) => std::slice::from_ref(&attempt.partition),
            (_, Some(remote)) => std::slice::from_ref(&remote.cluster),
            _ => &request.resources.partitions,
        };
        any_of(&self.names, [&request.name].into_iter())
            && any_of(&self.accounts, request.account.iter())
            && any_of(&self.partitions, partitions.iter())
            && any_of(
                &self.nodes,
                attempt
                    .iter()
                    .flat_map(|attempt| attempt.shown_allocation())
                    .map(|share| share.node),
            )
            && self
                .since
                .zip(task.end.as_ref())
                .is_none_or(|(since, end)| end.at >= since)
    }

    /// Cuts a record down to the indices that were asked for. False if none is left.
    fn narrow(&self, task: &mut Task) -> bool {
        let names_all = |selector: &Selector| {
            selector.indices.is_none() && [task.job, task.id].contains(&selector.id)
        };
        if self.ids.is_empty() || self.ids.iter().any(names_all) {
            return true;
        }
        let Some(own) = &task.indices else {
            return false;
        };
        let named = self
            .ids
            .iter()
            .filter(|selector| selector.id == task.job)
            .filter_map(|s| s.indices.as_ref());
        let kept: IndexSet = named
            .flat_map(|wanted| own.intersection(wanted).iter().collect::<Vec<_>>())
            .collect();
        !task.indices.insert(kept).is_empty()
    }
}

impl Store {
    pub fn unfinished_summaries(&self, filter: &Filter) -> Result<Vec<JobSummary>> {
        self.summaries(filter, "j.ended_at IS NULL")
    }

    pub fn latest_ended_summaries(&self, filter: &Filter, limit: usize) -> Result<Vec<JobSummary>> {
        let recent = format!(
            "SELECT id FROM jobs WHERE ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT {RECENT}"
        );
        self.summaries(
            filter,
            &format!("j.id IN ({recent}) ORDER BY j.ended_at DESC LIMIT {limit}"),
        )
    }

    fn summaries(&self, filter: &Filter, last_condition: &str) -> Result<Vec<JobSummary>> {
        let Conditions { sql, parameters } = filter.conditions();
        let sql = format!(
            "SELECT id, user, name, state, started_at FROM jobs j WHERE 1 {sql} AND {last_condition}"
        );
        self.all(&sql, params_from_iter(&parameters), |row| {
            let mut c = Columns::of(row);
            Ok(JobSummary {
                id: c.get()?,
                user: c.get()?,
                name: c.get()?,
                state: c.get()?,
                started_at: c.get()?,
            })
        })
    }

    /// Newest first, each with its typical task. The states are those of whole jobs.
    pub fn list_jobs(
        &self,
        filter: &Filter,
        before: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let mut conditions = filter.conditions();
        conditions.add_any_of("j.state IN ?", filter.states.clone());
        conditions.add_any_of("j.name IN ?", filter.names.iter().collect());
        if let Some(before) = before {
            conditions.add("j.id < ?", before);
        }
        let mut statement = self.connection.prepare_cached(&format!(
            "{JOB} WHERE 1 {} ORDER BY j.id DESC",
            conditions.sql
        ))?;
        let mut rows = statement.query(params_from_iter(&conditions.parameters))?;
        let mut found = Vec::new();
        let for_whole = Filter {
            since: None,
            ..filter.clone()
        };
        while found.len() < limit
            && let Some(row) = rows.next()?
        {
            let job = Columns::of(row).job()?;
            let Some(task) = self.typical_task(&job)? else {
                continue;
            };
            // An array is on a node or in a partition if any of its tasks is.
            let spread = job.request.array.is_some()
                && !(filter.nodes.is_empty() && filter.partitions.is_empty());
            let states = if job.ended_at.is_some() {
                &State::ALL[..]
            } else {
                &State::UNFINISHED
            };
            if for_whole.admits(&task)
                || (spread
                    && self
                        .tasks_in_states(&job, states)?
                        .iter()
                        .any(|t| for_whole.admits(t)))
            {
                found.push(TaskRow {
                    job: job.into(),
                    task,
                });
            }
        }
        Ok(found)
    }

    /// The job's records that have indices both up to `index` and beyond it.
    pub fn tasks_spanning(&self, job: &Job, index: u32, filter: &Filter) -> Result<Vec<Task>> {
        let sql = format!(
            "{} WHERE t.job = ?1 AND t.first_index <= ?2 AND t.last_index > ?2",
            select_tasks()
        );
        let mut tasks = self.all(&sql, rusqlite::params![job.id, index], |row| {
            Columns::of(row).task(job)
        })?;
        tasks.retain_mut(|task| {
            any_of(&filter.states, [task.state].into_iter()) && filter.narrow(task)
        });
        Ok(tasks)
    }

    /// By job and then by index, starting after the given ones.
    pub fn list_tasks(
        &self,
        filter: &Filter,
        after: Option<(JobId, i64)>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let (first_job, after_index) = after.unwrap_or((0, -1));
        let mut conditions = filter.conditions();
        conditions.add("j.id >= ?", first_job);
        let mut jobs = self
            .connection
            .prepare_cached(&format!("{JOB} WHERE 1 {} ORDER BY j.id", conditions.sql))?;
        let mut jobs = jobs.query(params_from_iter(&conditions.parameters))?;
        let mut found = Vec::new();
        while found.len() < limit
            && let Some(row) = jobs.next()?
        {
            let job = Arc::new(Columns::of(row).job()?);
            let mut conditions = Conditions::default();
            conditions.add("t.job = ?", job.id);
            // The few unfinished tasks of a large array are best found by state, and all else in index order.
            let few = !filter.states.is_empty() && !filter.states.contains(&State::Completed);
            let column = if few {
                "+t.first_index"
            } else {
                "t.first_index"
            };
            conditions.add(
                &format!("{column} > ?"),
                if job.id == first_job { after_index } else { -2 },
            );
            conditions.add_any_of("t.state IN ?", filter.states.clone());
            let sql = format!(
                "{} WHERE 1 {} ORDER BY {column}",
                select_tasks(),
                conditions.sql
            );
            let mut tasks = self.connection.prepare_cached(&sql)?;
            let mut tasks = tasks.query(params_from_iter(&conditions.parameters))?;
            while found.len() < limit
                && let Some(row) = tasks.next()?
            {
                let mut task = Columns::of(row).task(&job)?;
                if filter.admits(&task) && filter.narrow(&mut task) {
                    found.push(TaskRow {
                        job: job.clone(),
                        task,
                    });
                }
            }
        }
        Ok(found)
    }
}
