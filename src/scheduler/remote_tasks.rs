//! The index of the tasks that may go to another cluster, and of those that have gone.

use crate::model::{JobId, State, Task, TaskId, Time};
use imbl::{OrdMap, OrdSet};

#[derive(Clone, Default)]
pub struct RemoteTasks {
    /// With the time since when each has been free to start.
    pub(super) candidates: OrdMap<TaskId, Time>,
    forwarded: OrdSet<TaskId>,
    /// By job, the forwarded ones that are still `PENDING`.
    unstarted: OrdSet<(JobId, TaskId)>,
}

impl RemoteTasks {
    /// A task that has run in the lab may have left a checkpoint there, so it stays.
    pub fn add_candidate(&mut self, task: &Task, since: Time) {
        let remote = task.request.remote.as_ref();
        if remote.is_some_and(|remote| !remote.waits_in_lab() || task.attempts == 0) {
            self.candidates.insert(task.id, since);
        }
    }

    pub fn add_forwarded(&mut self, task: &Task) {
        self.forwarded.insert(task.id);
        if task.state == State::Pending {
            self.unstarted.insert((task.job, task.id));
        }
    }

    pub fn remove(&mut self, task: &Task) {
        self.candidates.remove(&task.id);
        self.forwarded.remove(&task.id);
        self.unstarted.remove(&(task.job, task.id));
    }

    pub fn forwarded(&self) -> impl Iterator<Item = TaskId> {
        self.forwarded.iter().copied()
    }

    pub(super) fn unstarted_of(&self, job: JobId) -> u64 {
        self.unstarted.range((job, 0)..=(job, TaskId::MAX)).count() as u64
    }
}
