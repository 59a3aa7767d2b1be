//! The steps that run, other than batch scripts.
//!
//! Every step that is put here is handed to the store by [`Steps::take_changes`], and one that has ended is not kept.

use crate::model::{AttemptId, Change, Step, StepId};
use imbl::OrdMap;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Steps {
    running: OrdMap<StepId, Arc<Step>>,
    changes: Vec<Change>,
}

impl Steps {
    pub fn restore(stored: Vec<Step>) -> Steps {
        let mut steps = Steps::default();
        for step in stored {
            steps.put(step);
        }
        steps.changes.clear();
        steps
    }

    pub fn get(&self, id: StepId) -> Option<&Step> {
        self.running.get(&id).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (StepId, &Step)> {
        self.running.iter().map(|(&id, step)| (id, &**step))
    }

    pub fn of_attempt(&self, attempt: AttemptId) -> impl Iterator<Item = (StepId, &Step)> {
        let ids = StepId { attempt, number: 0 }..=StepId {
            attempt,
            number: u32::MAX,
        };
        self.running.range(ids).map(|(&id, step)| (id, &**step))
    }

    /// A batch script's step is only stored.
    pub fn put(&mut self, step: Step) {
        if let Some(number) = step.number {
            let id = StepId {
                attempt: step.attempt,
                number,
            };
            if step.state.is_final() {
                self.running.remove(&id);
            } else {
                self.running.insert(id, step.clone().into());
            }
        }
        self.changes.push(Change::Step(step.into()));
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }
}
