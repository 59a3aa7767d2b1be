//! What the owners of jobs with idle GPUs have been told. It is not stored, so a restarted head tells them again.

use crate::model::{AttemptId, EventKind, Time};
use imbl::OrdMap;

#[derive(Clone)]
pub struct IdleNotice {
    /// As things stand now.
    pub warning: EventKind,
    /// When they were first told that the job will be ended.
    pub ending_since: Option<Time>,
}

#[derive(Clone, Default)]
pub struct IdleNotices(OrdMap<AttemptId, IdleNotice>);

impl IdleNotices {
    pub fn get(&self, attempt: AttemptId) -> Option<&IdleNotice> {
        self.0.get(&attempt)
    }

    pub fn attempts(&self) -> impl Iterator<Item = AttemptId> {
        self.0.keys().copied()
    }

    /// Attempts that are left out are forgotten, so their owners are told again if they fall idle again.
    pub fn replace(&mut self, notices: Vec<(AttemptId, IdleNotice)>) {
        self.0 = notices.into_iter().collect();
    }
}
