//! The tasks that hold an allocation, with the figures that scheduling needs of each.

use crate::model::{JobId, TaskId, Time};
use imbl::{OrdMap, OrdSet};
use std::sync::Arc;

/// An amount of hardware. A slice of a GPU counts as its part of the card.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub gpus: f64,
    pub cpus: f64,
    /// What fair share charges for all of it, in CPUs.
    pub cpu_equivalent: f64,
}

#[derive(Clone)]
pub struct RunningTask {
    pub task: TaskId,
    pub job: JobId,
    pub user: String,
    pub account: Option<String>,
    pub partition: String,
    pub amount: Amount,
    pub since: Time,
    /// Both in seconds from `since`.
    pub limit: Option<u64>,
    pub predicted: Option<u64>,
    pub preemptible: bool,
    pub stopping: bool,
}

/// The index by user and the count of preemptible tasks always agree with the tasks.
#[derive(Clone, Default)]
pub struct RunningTasks {
    by_id: OrdMap<TaskId, Arc<RunningTask>>,
    by_user: OrdMap<String, OrdSet<TaskId>>,
    preemptible: usize,
}

impl RunningTasks {
    pub fn insert(&mut self, running: RunningTask) {
        self.remove(running.task);
        self.preemptible += usize::from(running.preemptible);
        self.by_user
            .entry(running.user.clone())
            .or_default()
            .insert(running.task);
        self.by_id.insert(running.task, running.into());
    }

    pub fn remove(&mut self, task: TaskId) {
        let Some(running) = self.by_id.remove(&task) else {
            return;
        };
        self.preemptible -= usize::from(running.preemptible);
        if let Some(tasks) = self.by_user.get_mut(&running.user) {
            tasks.remove(&task);
        }
    }

    pub fn get(&self, task: TaskId) -> Option<&RunningTask> {
        self.by_id.get(&task).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &RunningTask> {
        self.by_id.values().map(Arc::as_ref)
    }

    /// In order of id.
    pub fn of_user(&self, user: &str) -> impl DoubleEndedIterator<Item = &RunningTask> + use<'_> {
        self.by_user
            .get(user)
            .into_iter()
            .flatten()
            .filter_map(|&task| self.get(task))
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn has_preemptible(&self) -> bool {
        self.preemptible > 0
    }
}
