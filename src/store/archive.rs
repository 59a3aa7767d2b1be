//! The cluster's lookups of what it does not keep in memory.

use super::Store;
use crate::model::{
    Archive, AttemptId, IndexSet, Job, JobId, Refusal, State, StepId, Task, TaskId,
};
use rusqlite::params;

impl Archive for Store {
    fn job(&self, id: JobId) -> Result<Option<Job>, Refusal> {
        Ok(self.find_job(id)?)
    }

    fn task(&self, id: TaskId) -> Result<Option<Task>, Refusal> {
        Ok(self.find_task(id)?.map(|(_, task)| task))
    }

    fn tasks(
        &self,
        job: JobId,
        indices: Option<&IndexSet>,
        states: &[State],
    ) -> Result<Vec<Task>, Refusal> {
        let Some(job) = self.find_job(job)? else {
            return Ok(Vec::new());
        };
        let mut tasks = match indices {
            Some(indices) => self.tasks_among(&job, indices)?,
            None => self.tasks_in_states(&job, states)?,
        };
        tasks.retain(|task| states.contains(&task.state));
        Ok(tasks)
    }

    fn has_attempt(&self, id: AttemptId) -> Result<bool, Refusal> {
        Ok(self.exists(
            "SELECT 1 FROM attempts WHERE task = ? AND number = ?",
            params![id.task, id.number],
        )?)
    }

    fn has_blob(&self, digest: &str) -> Result<bool, Refusal> {
        Ok(self.exists("SELECT 1 FROM blobs WHERE digest = ?", [digest])?)
    }

    fn has_snapshot(&self, digest: &str, user: &str) -> Result<bool, Refusal> {
        Ok(self.upload(digest, user)?.is_some())
    }

    fn submission_with_key(
        &self,
        user: &str,
        key: &str,
    ) -> Result<Option<(JobId, String)>, Refusal> {
        let sql = "SELECT job, fingerprint FROM submission_keys WHERE user = ? AND key = ?";
        Ok(self.all(sql, [user, key], |row| row.try_into())?.pop())
    }

    fn step_with_key(&self, task: TaskId, key: &str) -> Result<Option<StepId>, Refusal> {
        let sql = "SELECT attempt, number FROM steps WHERE task = ? AND key = ?";
        let mut steps = self.all(sql, params![task, key], |row| {
            Ok(StepId {
                attempt: AttemptId {
                    task,
                    number: row.get(0)?,
                },
                number: row.get(1)?,
            })
        })?;
        Ok(steps.pop())
    }

    fn last_step_number(&self, attempt: AttemptId) -> Result<Option<u32>, Refusal> {
        let sql = "SELECT max(number) FROM steps WHERE task = ? AND attempt = ? AND number >= 0";
        Ok(self
            .all(sql, params![attempt.task, attempt.number], |row| row.get(0))?
            .pop()
            .flatten())
    }
}
