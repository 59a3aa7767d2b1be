//! When each task needs another look. A task has at most one timer.

use crate::model::{TaskId, Time};
use imbl::{OrdMap, OrdSet};

#[derive(Clone, Default)]
pub struct Timers {
    by_task: OrdMap<TaskId, Time>,
    by_time: OrdSet<(Time, TaskId)>,
}

impl Timers {
    pub fn set(&mut self, task: TaskId, time: Time) {
        self.clear(task);
        self.by_task.insert(task, time);
        self.by_time.insert((time, task));
    }

    pub fn clear(&mut self, task: TaskId) {
        if let Some(time) = self.by_task.remove(&task) {
            self.by_time.remove(&(time, task));
        }
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.get_min().map(|&(time, _)| time)
    }

    pub fn due(&self, now: Time) -> Vec<TaskId> {
        self.by_time
            .iter()
            .take_while(|(time, _)| *time <= now)
            .map(|&(_, task)| task)
            .collect()
    }
}
