//! Whether a scheduling pass is due, and what one pass leaves for the next.

use crate::model::{TaskId, Time};

/// While jobs wait, time alone can let one start: predictions run out, waits grow long and budgets are renewed.
const SECONDS_BETWEEN_PASSES: u64 = 60;

#[derive(Clone)]
pub struct Passes {
    is_due: bool,
    last_at: Time,
    /// Tasks for which others are being preempted.
    preemptors: Vec<TaskId>,
    /// When a task is next due to go to another cluster.
    pub next_forwarding: Option<Time>,
}

impl Passes {
    /// The first is due at once.
    pub fn new(now: Time) -> Passes {
        Passes {
            is_due: true,
            last_at: now,
            preemptors: Vec::new(),
            next_forwarding: None,
        }
    }

    /// Something has happened that may let a task start.
    pub fn request(&mut self) {
        self.is_due = true;
    }

    pub fn is_due(&self) -> bool {
        self.is_due
    }

    /// When the next is due while jobs wait, even if nothing happens.
    pub fn next_regular(&self) -> Time {
        self.last_at.plus_seconds(SECONDS_BETWEEN_PASSES)
    }

    /// A pass has found nothing more to do.
    pub fn finish(&mut self, now: Time) {
        self.is_due = false;
        self.last_at = now;
    }

    pub fn preemptors(&self) -> &[TaskId] {
        &self.preemptors
    }

    /// An array is listed once for each of its tasks that room is being made for.
    pub fn add_preemptor(&mut self, task: TaskId) {
        self.preemptors.push(task);
    }

    pub fn note_start(&mut self, task: TaskId) {
        if let Some(position) = self
            .preemptors
            .iter()
            .position(|&preemptor| preemptor == task)
        {
            self.preemptors.remove(position);
        }
    }

    pub fn clear_preemptors(&mut self) {
        self.preemptors.clear();
    }
}
