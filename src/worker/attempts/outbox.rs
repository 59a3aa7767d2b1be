//! The outcomes that have yet to be sent on the current connection. A step's outcome goes before its attempt's, and is
//! sent once on each connection.

use crate::{
    model::{AttemptId, Outcome, StepOutcome},
    wire::link::ToHead,
};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

#[derive(Default)]
pub struct Outbox {
    steps: VecDeque<StepOutcome>,
    /// The steps whose outcomes have been queued, and not yet acknowledged.
    steps_under_way: BTreeSet<(AttemptId, u32)>,
    /// Of attempts that are still being cleaned up after.
    early_outcomes: BTreeMap<AttemptId, Outcome>,
    outcomes: VecDeque<Outcome>,
}

impl Outbox {
    pub fn has_step(&self, id: AttemptId, number: u32) -> bool {
        self.steps_under_way.contains(&(id, number))
    }

    pub fn push_step(&mut self, id: AttemptId, outcome: StepOutcome) {
        self.steps_under_way.insert((id, outcome.number));
        self.steps.push_back(outcome);
    }

    pub fn acknowledge_step(&mut self, id: AttemptId, number: u32) {
        self.steps_under_way.remove(&(id, number));
    }

    pub fn take_steps(&mut self) -> Vec<StepOutcome> {
        self.steps.drain(..).collect()
    }

    pub fn push_early(&mut self, id: AttemptId, outcome: Outcome) {
        self.early_outcomes.insert(id, outcome);
    }

    pub fn push(&mut self, outcome: Outcome) {
        self.outcomes.push_back(outcome);
    }

    pub fn pop(&mut self) -> Option<ToHead> {
        if let Some(outcome) = self.steps.pop_front() {
            return Some(ToHead::StepEnded(outcome));
        }
        if let Some((_, outcome)) = self.early_outcomes.pop_first() {
            return Some(ToHead::Ending(outcome));
        }
        self.outcomes.pop_front().map(ToHead::Ended)
    }
}
