//! Which unfinished tasks wait for which jobs, and what has happened that they have yet to be told of.
//!
//! It has an entry for each term that can still change. `rules/dependencies.rs` works the events off before a command
//! ends, so there are none between commands.

use crate::model::{
    Condition, IndexSet, JobId, State, StateCounts, Task, TaskId, Term, TermStatus,
};
use imbl::OrdSet;
use std::collections::VecDeque;

/// The part of another job that a term waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    WholeJob,
    /// The waiting task's own indices.
    SameIndices,
    Index(u32),
}

#[derive(Clone)]
pub enum DependencyEvent {
    /// The [`progress`] of the job has changed.
    JobProgressed(JobId, StateCounts),
    /// These indices of an array have come into this state.
    IndicesChanged(JobId, IndexSet, State),
    /// Another job of its user and name may have come into its way, or left it.
    NamesakesChanged(JobId),
    /// Its dependency may have failed while it ran.
    Requeued(TaskId),
}

#[derive(Clone, Default)]
pub struct Dependents {
    entries: OrdSet<(JobId, Awaited, TaskId)>,
    events: VecDeque<DependencyEvent>,
}

/// All that a term can ask about some tasks.
#[derive(PartialEq)]
pub struct Progress {
    pub all_started: bool,
    pub all_ended: bool,
    pub any_went_wrong: bool,
}

pub fn progress(counts: &StateCounts) -> Progress {
    Progress {
        all_started: counts.of(State::Pending) == 0,
        all_ended: counts.summary().is_final(),
        any_went_wrong: counts.count(|state| state.is_final() && state != State::Completed) > 0,
    }
}

/// Whether what happens to the job that the term names can change it. A start cannot be undone.
pub fn follows_a_job(term: &Term) -> bool {
    !matches!(
        (term.condition, term.status),
        (Condition::Singleton, _) | (Condition::After, TermStatus::Met(_))
    )
}

impl Awaited {
    pub fn by(term: &Term) -> Awaited {
        match (term.index, term.condition) {
            (Some(index), _) => Awaited::Index(index),
            (None, Condition::AfterCorr) => Awaited::SameIndices,
            (None, _) => Awaited::WholeJob,
        }
    }
}

fn entries_of(task: &Task) -> impl Iterator<Item = (JobId, Awaited, TaskId)> {
    task.terms()
        .filter(|term| follows_a_job(term))
        .map(|term| (term.job, Awaited::by(term), task.id))
}

impl Dependents {
    pub fn insert(&mut self, task: &Task) {
        self.entries.extend(entries_of(task));
    }

    pub fn remove(&mut self, task: &Task) {
        for entry in entries_of(task) {
            self.entries.remove(&entry);
        }
    }

    /// Drops the entry for this part of the job, if none of the task's terms follows it any more.
    pub fn review(&mut self, task: &Task, job: JobId, awaited: Awaited) {
        let entry = (job, awaited, task.id);
        if !entries_of(task).any(|other| other == entry) {
            self.entries.remove(&entry);
        }
    }

    /// The tasks that wait for a part of the job from `first` to `last`, each with that part.
    pub fn of(&self, job: JobId, first: Awaited, last: Awaited) -> Vec<(Awaited, TaskId)> {
        let entries = self
            .entries
            .range((job, first, 0)..=(job, last, TaskId::MAX));
        entries.map(|&(_, awaited, task)| (awaited, task)).collect()
    }

    pub fn push_event(&mut self, event: DependencyEvent) {
        self.events.push_back(event);
    }

    pub fn next_event(&mut self) -> Option<DependencyEvent> {
        self.events.pop_front()
    }
}
