//! The interactive jobs that need a client, and for how long each job or step has been without one.
//!
//! Absence is not stored. It is counted in what the head has itself seen, so neither an outage of the head nor a jump of
//! its clock counts.

use crate::{
    cluster::command::ClientTarget,
    model::{State, Task, TaskId},
};
use imbl::{OrdMap, OrdSet};

#[derive(Clone, Default)]
pub struct Clients {
    tasks: OrdSet<TaskId>,
    absences: OrdMap<ClientTarget, Absence>,
}

#[derive(Clone)]
pub struct Absence {
    /// The node whose worker relayed the last client.
    pub relay: Option<String>,
    pub millis: u64,
}

impl Clients {
    pub fn insert(&mut self, task: &Task) {
        let request = &task.request;
        if request.interactive
            && !request.unattended
            && matches!(task.state, State::Pending | State::Running)
        {
            self.tasks.insert(task.id);
        }
    }

    pub fn remove(&mut self, task: TaskId) {
        self.tasks.remove(&task);
    }

    pub fn tasks_needing_one(&self) -> impl Iterator<Item = TaskId> {
        self.tasks.iter().copied()
    }

    pub fn absence(&self, target: ClientTarget) -> Option<&Absence> {
        self.absences.get(&target)
    }

    /// Those that are left out are forgotten.
    pub fn set_absences(&mut self, absences: Vec<(ClientTarget, Absence)>) {
        self.absences = absences.into_iter().collect();
    }
}
