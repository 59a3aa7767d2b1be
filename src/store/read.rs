//! Looking up single jobs and what belongs to them, and loading the cluster.

use super::{
    Result, Store,
    rows::{ATTEMPT_COLUMNS, Columns, JOB, Json, select_tasks},
};
use crate::model::{
    Attempt, AttemptId, Event, EventKind, IndexSet, Job, JobId, Ledger, Node, Payer,
    RecentResources, State, StateCounts, Step, StoredState, Task, TaskId,
};
use rusqlite::params;
use std::collections::BTreeMap;

impl Store {
    pub fn stored_state(&self) -> Result<StoredState> {
        let mut recent_resources = RecentResources::default();
        let mut jobs = self.all(&format!("{JOB} WHERE ended_at IS NULL"), [], |row| {
            let mut job = Columns::of(row).job()?;
            job.share_resources(&mut recent_resources);
            Ok(job)
        })?;
        jobs.sort_unstable_by_key(|job| job.id);
        let unfinished = format!(
            "{} WHERE t.job IN (SELECT id FROM jobs WHERE ended_at IS NULL) AND t.state IN (SELECT value FROM json_each(?))",
            select_tasks()
        );
        let mut tasks = self.all(&unfinished, [Json(State::UNFINISHED)], |row| {
            let job: JobId = row.get(0)?;
            let at = jobs
                .binary_search_by_key(&job, |job| job.id)
                .map_err(|_| rusqlite::Error::QueryReturnedNoRows)?;
            Columns::of(row).task(&jobs[at])
        })?;
        tasks.sort_unstable_by_key(|task| task.id);
        let mut steps = Vec::new();
        for id in tasks
            .iter()
            .filter_map(|task| Some(task.attempt.as_ref()?.id))
        {
            let running =
                "task = ? AND attempt = ? AND number >= 0 AND ended_at IS NULL ORDER BY number";
            steps.extend(self.steps_where(running, params![id.task, id.number])?);
        }
        let nodes = self.all(
            "SELECT name, inventory, incarnation, withdrawal, drained_gpus FROM nodes ORDER BY name",
            [],
            |row| {
                let mut c = Columns::of(row);
                Ok(Node {
                    name: c.get()?,
                    inventory: c.json()?,
                    incarnation: c.get()?,
                    withdrawal: c.optional_json()?,
                    drained_gpus: c.json()?,
                })
            },
        )?;
        let last_id = self
            .all(
                "SELECT seq FROM sqlite_sequence WHERE name = 'tasks'",
                [],
                |row| row.get(0),
            )?
            .pop();
        let mut ledgers: Vec<(Payer, Ledger)> =
            self.all("SELECT payer, ledger FROM ledgers", [], |row| {
                let mut c = Columns::of(row);
                Ok((c.json()?, c.json()?))
            })?;
        ledgers.sort_by(|a, b| a.0.cmp(&b.0));
        let reservations = self.all(
            "SELECT reservation FROM reservations ORDER BY name",
            [],
            |row| Columns::of(row).json(),
        )?;
        let temporary_rules = self.all(
            "SELECT rule FROM temporary_rules ORDER BY user, kind",
            [],
            |row| Columns::of(row).json(),
        )?;
        let restored_at = self
            .all("SELECT max(at) FROM restores", [], |row| row.get(0))?
            .pop()
            .flatten();
        Ok(StoredState {
            last_id: last_id.unwrap_or(0),
            restored_at,
            nodes,
            jobs,
            tasks,
            steps,
            ledgers,
            reservations,
            temporary_rules,
            surveys: self.surveys()?.into_iter().collect(),
        })
    }

    pub fn find_job(&self, id: JobId) -> Result<Option<Job>> {
        Ok(self
            .all(&format!("{JOB} WHERE id = ?"), [id], |row| {
                Columns::of(row).job()
            })?
            .pop())
    }

    pub fn find_task(&self, id: TaskId) -> Result<Option<(Job, Task)>> {
        let sql = format!("{JOB} WHERE id = (SELECT job FROM tasks WHERE id = ?)");
        let Some(job) = self.all(&sql, [id], |row| Columns::of(row).job())?.pop() else {
            return Ok(None);
        };
        let task = self.tasks_where(&job, "t.id = ?", [id])?.pop();
        Ok(task.map(|task| (job, task)))
    }

    fn tasks_where(
        &self,
        job: &Job,
        condition: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<Task>> {
        self.all(
            &format!("{} WHERE {condition}", select_tasks()),
            parameters,
            |row| Columns::of(row).task(job),
        )
    }

    pub fn tasks_in_states(&self, job: &Job, states: &[State]) -> Result<Vec<Task>> {
        self.tasks_where(
            job,
            "t.job = ? AND t.state IN (SELECT value FROM json_each(?))",
            params![job.id, Json(states)],
        )
    }

    pub fn tasks_among(&self, job: &Job, indices: &IndexSet) -> Result<Vec<Task>> {
        let condition = "t.job = ? AND t.first_index <= ? AND t.last_index >= ?";
        let mut tasks = self.tasks_where(
            job,
            condition,
            params![job.id, indices.last(), indices.first()],
        )?;
        tasks.retain(|task| task.is_among(Some(indices)));
        Ok(tasks)
    }

    /// The task that best stands for the job: one in its state, and of those the one with the worst exit status.
    pub fn typical_task(&self, job: &Job) -> Result<Option<Task>> {
        let state = job.counts.summary();
        let order = if state.is_failure() {
            "a.exit_status DESC, t.id"
        } else {
            "t.id"
        };
        let condition = format!("t.job = ? AND t.state = ? ORDER BY {order} LIMIT 1");
        Ok(self
            .tasks_where(job, &condition, params![job.id, state])?
            .pop())
    }

    /// Whether all of the job's tasks that are in this one's state have ended for its cause.
    pub fn all_ended_like(&self, task: &Task) -> Result<bool> {
        let sql = "SELECT 1 FROM tasks WHERE job = ? AND state = ? \
                   AND cause IS NOT (SELECT cause FROM tasks WHERE id = ?) LIMIT 1";
        let others = self.all(sql, params![task.job, task.state, task.id], |_| Ok(()))?;
        Ok(others.is_empty())
    }

    /// The first `limit` of them.
    pub fn tasks_that_failed(&self, job: &Job, limit: u32) -> Result<Vec<Task>> {
        let condition = "t.job = ? AND t.state IN (SELECT value FROM json_each(?)) ORDER BY t.first_index LIMIT ?";
        self.tasks_where(
            job,
            condition,
            params![job.id, Json(State::all_where(State::is_failure)), limit],
        )
    }

    /// The tasks of all unfinished jobs together.
    pub fn queue_counts(&self) -> Result<StateCounts> {
        let sql = "SELECT key, sum(value) FROM jobs, json_each(jobs.tally) WHERE ended_at IS NULL GROUP BY key";
        Ok(BTreeMap::from_iter(self.all(sql, [], |row| row.try_into())?).into())
    }

    /// Oldest first.
    pub fn attempts(&self, task: TaskId) -> Result<Vec<Attempt>> {
        let sql =
            format!("SELECT {ATTEMPT_COLUMNS} FROM attempts a WHERE a.task = ? ORDER BY a.number");
        self.all(&sql, [task], |row| Columns::of(row).attempt())
    }

    pub fn steps(&self, attempt: AttemptId) -> Result<Vec<Step>> {
        self.steps_where(
            "task = ? AND attempt = ? ORDER BY number",
            params![attempt.task, attempt.number],
        )
    }

    /// Without a number, the one that was started last.
    pub fn step(&self, attempt: AttemptId, number: Option<u32>) -> Result<Option<Step>> {
        let condition =
            "task = ? AND attempt = ? AND number BETWEEN ? AND ? ORDER BY number DESC LIMIT 1";
        let least = number.unwrap_or(0);
        let most = number.unwrap_or(u32::MAX);
        Ok(self
            .steps_where(
                condition,
                params![attempt.task, attempt.number, least, most],
            )?
            .pop())
    }

    fn steps_where(&self, condition: &str, parameters: impl rusqlite::Params) -> Result<Vec<Step>> {
        let columns = "task, attempt, number, name, state, layout, started_at, ended_at, exit_status, exit_signal, usage, plan";
        self.all(
            &format!("SELECT {columns} FROM steps WHERE {condition}"),
            parameters,
            |row| {
                let mut c = Columns::of(row);
                Ok(Step {
                    attempt: AttemptId {
                        task: c.get()?,
                        number: c.get()?,
                    },
                    number: u32::try_from(c.get::<i64>()?).ok(),
                    name: c.get()?,
                    state: c.get()?,
                    layout: c.json()?,
                    started_at: c.get()?,
                    ended_at: c.get()?,
                    exit: c.exit()?,
                    usage: c.json()?,
                    plan: c.optional_json()?,
                })
            },
        )
    }

    /// The last `limit` events of the job, or of one task and the job's submission. Oldest first.
    pub fn events(&self, job: JobId, task: Option<TaskId>, limit: u32) -> Result<Vec<Event>> {
        let sql = "SELECT at, task, label, actor, data, kind, detail FROM events \
                   WHERE job = ?1 AND (?2 IS NULL OR task = ?2 OR kind = 'submitted') ORDER BY id DESC LIMIT ?3";
        let mut events = self.all(sql, params![job, task, limit], |row| {
            let mut c = Columns::of(row);
            Ok(Event {
                job,
                at: c.get()?,
                task: c.get()?,
                label: c.get()?,
                by: c.get()?,
                kind: match c.optional_json()? {
                    Some(kind) => kind,
                    None => EventKind::Text {
                        name: c.get()?,
                        detail: c.get()?,
                    },
                },
            })
        })?;
        events.reverse();
        Ok(events)
    }
}
