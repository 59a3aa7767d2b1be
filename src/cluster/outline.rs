//! The queue in brief, so that a long one can be listed without describing every job.

use super::Cluster;
use crate::model::{JobId, State, TaskId};
use std::collections::HashMap;

impl Cluster {
    /// The id and name of each unfinished job, or of the user's. Jobs that one user has waiting for the same resources
    /// and the same reason are together. An array, and a job that has started, is by itself.
    pub fn outline(&self, user: Option<&str>) -> Vec<Vec<(JobId, String)>> {
        let jobs = self.jobs.values().filter(|job| user.is_none_or(|user| job.user == user));
        let (alike, apart): (Vec<_>, Vec<_>) = jobs.partition(|job| {
            job.request.array.is_none() && self.tasks.get(&job.id).is_some_and(|task| task.state == State::Pending)
        });
        let reasons = self.explain(&alike.iter().map(|job| job.id).collect::<Vec<TaskId>>());
        let mut groups: HashMap<_, Vec<(JobId, String)>> = HashMap::new();
        for (job, reason) in alike.into_iter().zip(reasons) {
            let request = &self.tasks[&job.id].request;
            // Like jobs share their shape, and its address is quicker to compare.
            let likeness = (&job.user, std::ptr::from_ref(&*request.resources), reason.map(|reason| reason.code));
            groups.entry(likeness).or_default().push((job.id, request.name.clone()));
        }
        let alone = apart.into_iter().map(|job| vec![(job.id, job.request.name.clone())]);
        groups.into_values().chain(alone).collect()
    }
}
