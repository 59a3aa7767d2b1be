//! Writes the cluster's changes as rows, within the caller's transaction.

use super::{Result, Store, rows::Json};
use crate::model::{Attempt, Change, Exit, IndexSet, Task, is_default};
use rusqlite::params;

impl Store {
    pub fn write(&self, changes: &[Change]) -> Result<()> {
        changes
            .iter()
            .try_for_each(|change| self.write_one(change).map(drop))
    }

    fn write_one(&self, change: &Change) -> Result<usize> {
        match change {
            Change::Job(job) => self.execute(
                "REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    job.id,
                    job.user,
                    job.request.name,
                    Json(&job.request),
                    job.script,
                    job.environment,
                    job.counts.summary(),
                    Json(&job.counts),
                    job.submitted_at,
                    job.started_at,
                    job.ended_at,
                    (job.first_request != job.request).then_some(Json(&job.first_request)),
                    job.failures.as_ref().map(Json)
                ],
            ),
            Change::Blob(blob) => self.put_blob(blob),
            Change::Sweep(job, sweep) => self.write_sweep(*job, sweep),
            Change::SubmissionKey { user, key, job, at } => self.execute(
                "INSERT INTO submission_keys VALUES (?, ?, ?, ?, ?)",
                params![user, key.key, key.fingerprint, job, at],
            ),
            Change::StorageAlert(_) => Ok(0),
            Change::LogEnd(attempt, end, at) => self.write_log_end(*attempt, end, *at),
            Change::Survey(path, survey) => self.write_survey(path, survey),
            Change::Task { task, own_request } => self.write_task(task, *own_request),
            Change::TermStatus(task, position, status) => self.execute(
                "REPLACE INTO term_statuses VALUES (?, ?, ?)",
                params![task, position, Json(status)],
            ),
            Change::Attempt(attempt) => self.write_attempt(attempt),
            Change::Step(step) => self.execute(
                "REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    step.attempt.task,
                    step.attempt.number,
                    step.number.map_or(-1, i64::from),
                    step.name,
                    step.state,
                    Json(&step.layout),
                    step.started_at,
                    step.ended_at,
                    step.exit.map(Exit::status),
                    step.exit.and_then(Exit::signal),
                    Json(&step.usage),
                    step.plan.as_ref().map(Json),
                    step.plan.as_ref().and_then(|plan| plan.key.as_ref())
                ],
            ),
            Change::Capacity(spell) => self.write_capacity(spell),
            Change::Charge(charge) => self.write_charge(charge),
            Change::Series {
                attempt,
                node,
                series,
                at,
            } => self.write_series(*attempt, node, series, *at),
            Change::Event(event) => self.execute(
                "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, '', ?)",
                params![
                    event.job,
                    event.task,
                    event.at,
                    event.label,
                    event.kind.name(),
                    event.by,
                    Json(&event.kind)
                ],
            ),
            Change::Node(node) => self.execute(
                "REPLACE INTO nodes VALUES (?, ?, ?, ?, ?)",
                params![
                    node.name,
                    Json(&node.inventory),
                    node.incarnation,
                    node.withdrawal.as_ref().map(Json),
                    Json(&node.drained_gpus)
                ],
            ),
            Change::Ledger(payer, ledger) => self.execute(
                "REPLACE INTO ledgers VALUES (?, ?)",
                params![Json(payer), Json(ledger)],
            ),
            Change::Reservation(reservation) => self.execute(
                "REPLACE INTO reservations VALUES (?, ?)",
                params![reservation.name, Json(reservation)],
            ),
            Change::ReservationRemoved(name) => {
                self.execute("DELETE FROM reservations WHERE name = ?", [name])
            }
            Change::TemporaryRule(rule) => self.execute(
                "REPLACE INTO temporary_rules VALUES (?, ?, ?)",
                params![rule.user, rule.kind.to_string(), Json(rule)],
            ),
            Change::TemporaryRuleRemoved(user, kind) => self.execute(
                "DELETE FROM temporary_rules WHERE user = ? AND kind = ?",
                params![user, kind.to_string()],
            ),
            Change::NodeRemoved(name) => self.execute("DELETE FROM nodes WHERE name = ?", [name]),
        }
    }

    fn write_task(&self, task: &Task, own_request: bool) -> Result<usize> {
        task.attempt
            .as_ref()
            .map(|attempt| self.write_attempt(attempt))
            .transpose()?;
        self.execute("DELETE FROM term_statuses WHERE task = ?", [task.id])?;
        let indices = task.indices.as_ref();
        let end = task.end.as_ref();
        self.execute(
            "REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                task.id,
                task.job,
                indices,
                indices.and_then(IndexSet::first).map_or(-1, i64::from),
                indices.and_then(IndexSet::last).map_or(-1, i64::from),
                own_request.then_some(Json(&task.request)),
                task.state,
                task.hold.as_ref().map(Json),
                task.dependency.as_ref().map(Json),
                task.queued_at,
                task.attempts,
                task.node_failures,
                Json(&task.avoided),
                task.attempt.as_ref().map(|attempt| attempt.id.number),
                end.map(|end| end.at),
                end.map(|end| Json(&end.cause)),
                end.and_then(|end| end.by.as_ref()),
                task.updated_alone,
                task.backoff.map(Json),
                (!is_default(&task.reruns)).then_some(Json(task.reruns))
            ],
        )
    }

    fn write_attempt(&self, attempt: &Attempt) -> Result<usize> {
        self.execute(
            "REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                attempt.id.task,
                attempt.id.number,
                attempt.state,
                attempt.partition,
                Json(&attempt.allocation),
                attempt.time_limit,
                attempt.queued_at,
                attempt.started_at,
                attempt.ended_at,
                attempt.verdict.as_ref().map(Json),
                attempt.exit.map(Exit::status),
                attempt.exit.and_then(Exit::signal),
                Json(&attempt.usage),
                attempt.request.as_ref().map(Json),
                attempt.stop.as_ref().map(Json),
                Json(&attempt.signals)
            ],
        )
    }
}
