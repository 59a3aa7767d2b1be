//! The queue in brief, so that a long one can be listed without describing every job.

use super::{Cluster, queue::Group};
use crate::model::{JobId, ResourceRequest, State, Task};
use std::{collections::HashMap, ptr};

/// Tasks for which this is equal wait for the same resources and the same reason. Groups and shapes are shared, so their
/// addresses stand for them.
#[derive(PartialEq, Eq, Hash)]
enum Wait<'a> {
    Queued {
        group: *const Group,
        is_first: bool,
    },
    Held {
        user: &'a str,
        resources: *const ResourceRequest,
        by_admin: bool,
    },
    KeptBack {
        user: &'a str,
        resources: *const ResourceRequest,
        code: Option<String>,
    },
}

impl Cluster {
    /// The id and name of each unfinished job, or of the user's, in groups that differ in nothing else that a listing
    /// usually shows. An array, and a job that has started, is by itself.
    pub fn outline(&self, user: Option<&str>) -> Vec<Vec<(JobId, String)>> {
        let mut alike = HashMap::<_, Vec<_>>::new();
        let mut apart = Vec::new();
        for job in self
            .jobs
            .values()
            .filter(|job| user.is_none_or(|user| job.user == user))
        {
            match self
                .tasks
                .get(&job.id)
                .filter(|task| job.request.array.is_none() && task.state == State::Pending)
            {
                Some(task) => alike
                    .entry(self.wait(task, &job.user))
                    .or_default()
                    .push((job.id, task.request.name.clone())),
                None => apart.push(vec![(job.id, job.request.name.clone())]),
            }
        }
        alike.into_values().chain(apart).collect()
    }

    fn wait<'a>(&self, task: &Task, user: &'a str) -> Wait<'a> {
        let resources = ptr::from_ref(&*task.request.resources);
        match (&task.hold, self.queue.find(task.id)) {
            (_, Some((place, group))) => Wait::Queued {
                group,
                is_first: self.queue.is_first(place),
            },
            (Some(hold), None) => Wait::Held {
                user,
                resources,
                by_admin: hold.by_admin,
            },
            (None, None) => Wait::KeptBack {
                user,
                resources,
                code: self.why_not_eligible(task).map(|reason| reason.code),
            },
        }
    }
}
