//! The unfinished jobs and tasks, and those that have finished since changes were last taken.
//!
//! Each task's job is here, each job's counts and times agree with its tasks, and no id is given out twice. Whatever
//! changes is handed to the store by [`Tasks::take_changes`], and finished work leaves memory then.

use crate::{
    model::{
        ArrayFailures, Change, Job, JobId, RecentResources, Request, Task, TaskId, TermStatus,
    },
    scheduler::{JobMap, TaskMap},
};
use imbl::{OrdMap, OrdSet};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

#[derive(Clone, Default)]
pub struct Tasks {
    last_id: TaskId,
    jobs: JobMap,
    tasks: TaskMap,
    /// Only those that were split off an array. Every job's first task has the job's own id.
    split_tasks: OrdSet<(JobId, TaskId)>,
    jobs_by_user: OrdMap<String, usize>,
    recent_resources: RecentResources,
    changed_jobs: BTreeSet<JobId>,
    changed_tasks: BTreeSet<TaskId>,
    changed_terms: BTreeMap<(TaskId, usize), TermStatus>,
}

impl Tasks {
    pub fn starting_after(last_id: TaskId) -> Tasks {
        Tasks {
            last_id,
            ..Tasks::default()
        }
    }

    pub fn last_id(&self) -> TaskId {
        self.last_id
    }

    pub fn jobs(&self) -> &JobMap {
        &self.jobs
    }

    pub fn tasks(&self) -> &TaskMap {
        &self.tasks
    }

    pub fn of_job(&self, job: JobId) -> impl Iterator<Item = &Task> {
        let split = self
            .split_tasks
            .range((job, 0)..=(job, TaskId::MAX))
            .map(|(_, id)| id);
        self.tasks
            .get(&job)
            .into_iter()
            .chain(split.map(|id| &self.tasks[id]))
            .map(Arc::as_ref)
    }

    pub fn job_count_of(&self, user: &str) -> usize {
        self.jobs_by_user.get(user).copied().unwrap_or(0)
    }

    /// For a job that is stored as it is, and is not here yet.
    pub fn load_job(&mut self, job: Job) {
        *self.jobs_by_user.entry(job.user.clone()).or_default() += 1;
        self.jobs.insert(job.id, job.into());
    }

    /// For a task that is stored as it is. Its job counts it already.
    pub fn load_task(&mut self, task: Task) {
        if task.id != task.job {
            self.split_tasks.insert((task.job, task.id));
        }
        self.tasks.insert(task.id, task.into());
    }

    /// For a new job, which has the next id. It gets its first task.
    pub fn add_job(&mut self, mut job: Job) {
        job.share_resources(&mut self.recent_resources);
        self.last_id = job.id;
        self.changed_jobs.insert(job.id);
        self.changed_tasks.insert(job.id);
        self.load_task(Task::first_of(&job));
        self.load_job(job);
    }

    /// For indices that leave another task. The task gets the next id.
    pub fn add_split_task(&mut self, task: Task) -> TaskId {
        self.last_id += 1;
        self.changed_tasks.insert(self.last_id);
        self.load_task(Task {
            id: self.last_id,
            ..task
        });
        self.last_id
    }

    pub fn set_job_request(&mut self, id: JobId, request: Arc<Request>) {
        if let Some(job) = self.jobs.get_mut(&id) {
            Arc::make_mut(job).request = request;
            self.changed_jobs.insert(id);
        }
    }

    pub fn set_array_failures(&mut self, id: JobId, failures: Option<Box<ArrayFailures>>) {
        if let Some(job) = self.jobs.get_mut(&id) {
            Arc::make_mut(job).failures = failures;
            self.changed_jobs.insert(id);
        }
    }

    pub fn set_term_statuses(&mut self, id: TaskId, statuses: &[(usize, TermStatus)]) {
        if let Some(task) = self.tasks.get_mut(&id)
            && let Some(dependency) = &mut Arc::make_mut(task).dependency
        {
            for &(position, status) in statuses {
                dependency.terms[position].status = status;
                self.changed_terms.insert((id, position), status);
            }
        }
    }

    pub fn edit_task(&mut self, id: TaskId, change: impl FnOnce(&mut Task)) {
        let Some(task) = self.tasks.get_mut(&id).map(Arc::make_mut) else {
            return;
        };
        let state_before = task.state;
        change(task);
        self.changed_tasks.insert(id);
        if task.state == state_before {
            return;
        }
        let Some(job) = self.jobs.get_mut(&task.job).map(Arc::make_mut) else {
            return;
        };
        job.counts.remove(state_before, task.count());
        job.counts.add(task.state, task.count());
        job.started_at = job
            .started_at
            .or(task.attempt.as_ref().map(|attempt| attempt.started_at));
        job.ended_at = match &task.end {
            Some(end) if job.counts.summary().is_final() => Some(end.at),
            _ => None,
        };
        self.changed_jobs.insert(job.id);
    }

    /// Jobs come before their tasks.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let changed_jobs = std::mem::take(&mut self.changed_jobs);
        let mut changes: Vec<Change> = changed_jobs
            .iter()
            .map(|id| Change::Job(self.jobs[id].clone()))
            .collect();
        for ((id, position), status) in std::mem::take(&mut self.changed_terms) {
            if !self.changed_tasks.contains(&id) {
                changes.push(Change::TermStatus(id, position, status));
            }
        }
        for id in std::mem::take(&mut self.changed_tasks) {
            let task = self.tasks[&id].clone();
            if task.state.is_final() {
                self.tasks.remove(&id);
                self.split_tasks.remove(&(task.job, id));
            }
            let own_request = task.request != self.jobs[&task.job].first_request;
            changes.push(Change::Task { task, own_request });
        }
        for id in changed_jobs {
            if self.jobs[&id].ended_at.is_some()
                && let Some(job) = self.jobs.remove(&id)
                && let Some(count) = self.jobs_by_user.get_mut(&job.user)
            {
                *count -= 1;
            }
        }
        changes
    }
}
