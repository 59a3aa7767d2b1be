//! What the owners of jobs with idle GPUs have been told. It is not stored, so a restarted head tells them again.

use crate::model::{AttemptId, Time};
use imbl::OrdMap;

#[derive(Clone, Copy)]
pub enum IdleNotice {
    Told,
    /// They were warned at this time that the job will be ended.
    Warned(Time),
}

#[derive(Clone, Default)]
pub struct IdleNotices(OrdMap<AttemptId, IdleNotice>);

impl IdleNotices {
    pub fn get(&self, attempt: AttemptId) -> Option<IdleNotice> {
        self.0.get(&attempt).copied()
    }

    pub fn attempts(&self) -> impl Iterator<Item = AttemptId> {
        self.0.keys().copied()
    }

    /// Attempts that are left out are forgotten, so their owners are told again if they fall idle again.
    pub fn replace(&mut self, notices: Vec<(AttemptId, IdleNotice)>) {
        self.0 = notices.into_iter().collect();
    }
}
