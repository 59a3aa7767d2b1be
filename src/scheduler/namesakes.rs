//! The unfinished jobs by user and name, for the `singleton` dependency.

use crate::model::{Job, JobId};
use imbl::OrdSet;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Namesakes(OrdSet<(Arc<str>, JobId)>);

/// No user's name has a NUL.
fn full_name(job: &Job) -> Arc<str> {
    [job.user.as_str(), "\0", &job.request.name].concat().into()
}

impl Namesakes {
    pub fn insert(&mut self, job: &Job) {
        self.0.insert((full_name(job), job.id));
    }

    pub fn remove(&mut self, job: &Job) {
        self.0.remove(&(full_name(job), job.id));
    }

    /// Oldest first, with the job itself.
    pub fn of(&self, job: &Job) -> impl Iterator<Item = JobId> + use<'_> {
        let name = full_name(job);
        self.0
            .range((name.clone(), 0)..=(name, JobId::MAX))
            .map(|&(_, id)| id)
    }
}
