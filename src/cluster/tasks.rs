//! The one way in which tasks change, which keeps every index and tally true.

use super::Cluster;
use crate::model::{
    Change, End, IndexSet, Job, JobEvent, JobId, State, Task, TaskId, TermStatus, Time,
};

impl Cluster {
    pub(super) fn insert_job(&mut self, job: Job) {
        self.waiting.note_job(&job);
        *self.job_counts.entry(job.user.clone()).or_default() +=
            usize::from(!self.jobs.contains_key(&job.id));
        self.jobs.insert(job.id, job.into());
    }

    pub(super) fn remove_job(&mut self, id: JobId) {
        if let Some(job) = self.jobs.remove(&id) {
            self.job_counts
                .entry(job.user)
                .and_modify(|count| *count -= 1);
        }
    }

    pub fn unfinished_jobs_of(&self, user: &str) -> usize {
        self.job_counts.get(user).copied().unwrap_or(0)
    }

    /// The task must already be counted in its job's tally.
    pub(super) fn insert_task(&mut self, task: Task) {
        self.index(&task);
        self.tasks_by_job.insert((task.job, task.id));
        self.tasks.insert(task.id, task.into());
    }

    pub(super) fn tasks_of(&self, job: JobId) -> impl Iterator<Item = &Task> {
        self.tasks_by_job
            .range((job, 0)..=(job, TaskId::MAX))
            .map(|(_, id)| &*self.tasks[id])
    }

    pub(super) fn edit<T: Default>(
        &mut self,
        id: TaskId,
        change: impl FnOnce(&mut Task) -> T,
    ) -> T {
        let Some(mut task) = self.tasks.remove(&id) else {
            return T::default();
        };
        let before = task.state;
        self.unindex(&task);
        let result = change(&mut task);
        self.index(&task);
        if task.state != before {
            self.recount(&task, before);
        }
        self.tasks.insert(id, task);
        self.changed_tasks.insert(id);
        self.may_schedule = true;
        result
    }

    fn recount(&mut self, task: &Task, before: State) {
        let Some(job) = self.jobs.get_mut(&task.job) else {
            return;
        };
        let tally_before = job.counts.clone();
        job.counts.remove(before, task.count());
        job.counts.add(task.state, task.count());
        job.started_at = job
            .started_at
            .or(task.attempt.as_ref().map(|attempt| attempt.started_at));
        job.ended_at = task
            .end
            .as_ref()
            .map(|end| end.at)
            .filter(|_| job.counts.summary().is_final());
        self.waiting.note_change(job, &tally_before, task);
        self.changed_jobs.insert(task.job);
    }

    /// Gives those of `wanted` that the task has a record of their own, and returns its id.
    pub(super) fn isolate(&mut self, id: TaskId, wanted: Option<&IndexSet>) -> Option<TaskId> {
        let task = self.tasks.get(&id)?;
        let Some(wanted) = wanted else {
            return Some(id);
        };
        let part = task.indices.as_ref()?.intersection(wanted);
        if part.is_empty() || part.len() == task.count() {
            return Some(id).filter(|_| !part.is_empty());
        }
        self.last_id += 1;
        let split = Task {
            id: self.last_id,
            indices: Some(part.clone()),
            ..Task::clone(task)
        };
        self.edit(id, |task| {
            task.indices
                .iter_mut()
                .for_each(|indices| indices.remove_all(&part))
        });
        self.changed_tasks.insert(split.id);
        self.insert_task(split);
        Some(self.last_id)
    }

    /// Ends a task that holds no allocation.
    pub(super) fn end_task(&mut self, id: TaskId, state: State, end: End) {
        self.log(
            id,
            "ended",
            end.by.as_deref(),
            format!("{state}: {}", end.cause),
        );
        self.edit(id, |task| {
            (task.state, task.end, task.hold) = (state, Some(end.into()), None)
        });
    }

    pub(super) fn log(
        &mut self,
        id: TaskId,
        kind: &str,
        by: Option<&str>,
        detail: impl Into<String>,
    ) {
        let Some(task) = self.tasks.get(&id) else {
            return;
        };
        self.changes.push(Change::Event(JobEvent {
            at: self.now,
            job: task.job,
            task: id,
            label: task.label().to_string(),
            kind: kind.to_string(),
            by: by.map(str::to_string),
            detail: detail.into(),
        }));
    }

    /// A pending task's timer has run out.
    pub(super) fn wake(&mut self, id: TaskId) {
        if self
            .task(id)
            .and_then(last_chance)
            .is_some_and(|last| last <= self.now)
        {
            let cause = "it could no longer end before its deadline".to_string();
            self.end_task(
                id,
                State::Deadline,
                End {
                    at: self.now,
                    cause,
                    by: None,
                },
            );
        } else {
            self.edit(id, |_| ());
        }
    }

    fn index(&mut self, task: &Task) {
        for (attempt, share) in task
            .attempt
            .iter()
            .flat_map(|a| a.allocation.iter().map(|share| (a.id, share)))
        {
            if let Some(node) = self.nodes.get_mut(&share.node).filter(|_| !share.released) {
                node.shares.insert(attempt, share.clone());
            }
        }
        if let Some(attempt) = task
            .attempt
            .as_ref()
            .filter(|_| task.state.holds_allocation())
        {
            self.open_books(task, attempt);
        }
        if task.request.interactive
            && !task.request.unattended
            && matches!(task.state, State::Pending | State::Running)
        {
            self.needing_a_client.insert(task.id);
        }
        // A job that it depends on may be requeued while it runs, and then it may be too.
        if !task.state.is_final() {
            self.waiting.insert(task);
        }
        if task.state != State::Pending {
            return;
        }
        let eligible = eligible_at(task);
        if let Some(since) = eligible.filter(|&time| time <= self.now) {
            self.queue.insert(
                task,
                &self.jobs[&task.job],
                since.max(task.queued_at),
                self.now,
            );
        }
        let changes = task
            .avoided
            .iter()
            .filter_map(|avoided| avoided.until)
            .chain(eligible);
        if let Some(time) = changes
            .filter(|&time| time > self.now)
            .chain(last_chance(task))
            .min()
        {
            self.timers.insert(task.id, time);
            self.timers_in_order.insert((time, task.id));
        }
    }

    fn unindex(&mut self, task: &Task) {
        for (attempt, share) in task
            .attempt
            .iter()
            .flat_map(|a| a.allocation.iter().map(|share| (a.id, share)))
        {
            if let Some(node) = self.nodes.get_mut(&share.node) {
                node.shares.remove(&attempt);
            }
        }
        self.needing_a_client.remove(&task.id);
        self.books.close(task.id);
        self.waiting.remove(task);
        self.queue.remove(task.id);
        if let Some(time) = self.timers.remove(&task.id) {
            self.timers_in_order.remove(&(time, task.id));
        }
    }
}

/// From when a pending task may start; `None` while it waits for a person or for another job.
pub(super) fn eligible_at(task: &Task) -> Option<Time> {
    let begin = task
        .request
        .begin
        .max(task.backoff.map(|backoff| backoff.until))
        .unwrap_or_default();
    match task
        .dependency
        .as_ref()
        .map(|dependency| dependency.status())
    {
        _ if task.hold.is_some() => None,
        None => Some(begin),
        Some(TermStatus::Met(time)) => Some(begin.max(time)),
        Some(TermStatus::Open | TermStatus::Failed) => None,
    }
}

/// The moment from which a task can no longer end by its deadline.
fn last_chance(task: &Task) -> Option<Time> {
    Some(
        task.request
            .deadline?
            .minus_seconds(task.request.resources.time_limit.unwrap_or(0)),
    )
}
