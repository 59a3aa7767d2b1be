//! The queue in brief, so that a long one can be listed without describing every job.

use super::{
    queue::Group, reason::PendingReason, reason_finder::why_not_in_queue, view::ClusterView,
};
use crate::model::{JobId, ResourceRequest, State, Task};
use std::{
    collections::HashMap,
    mem::{Discriminant, discriminant},
    ptr,
};

/// Tasks for which this is equal wait for the same resources and the same kind of reason. Like jobs share one group and
/// one resource request in memory, so the addresses stand for them.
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
    NotEligible {
        user: &'a str,
        resources: *const ResourceRequest,
        reason: Option<Discriminant<PendingReason>>,
    },
}

/// The id and name of each unfinished job, or of the user's, in groups that differ in nothing else that a listing
/// usually shows. An array, and a job that has started, is by itself.
pub fn outline(view: ClusterView, user: Option<&str>) -> Vec<Vec<(JobId, String)>> {
    let mut alike: HashMap<Wait, Vec<_>> = HashMap::new();
    let mut apart = Vec::new();
    for job in view
        .jobs
        .values()
        .filter(|job| user.is_none_or(|user| job.user == user))
    {
        match view.tasks.get(&job.id) {
            Some(task)
                if job.request.array.is_none()
                    && task.request.remote.is_none()
                    && task.state == State::Pending =>
            {
                alike
                    .entry(wait_of(view, task, &job.user))
                    .or_default()
                    .push((job.id, task.request.name.clone()));
            }
            _ => apart.push(vec![(job.id, job.request.name.clone())]),
        }
    }
    alike.into_values().chain(apart).collect()
}

fn wait_of<'a>(view: ClusterView, task: &Task, user: &'a str) -> Wait<'a> {
    let resources = ptr::from_ref(&*task.request.resources);
    if let Some((entry, group)) = view.queue.find(task.id) {
        Wait::Queued {
            group,
            is_first: view.queue.is_first(entry),
        }
    } else if let Some(hold) = &task.hold {
        Wait::Held {
            user,
            resources,
            by_admin: hold.by_admin,
        }
    } else {
        Wait::NotEligible {
            user,
            resources,
            reason: why_not_in_queue(view, task).as_ref().map(discriminant),
        }
    }
}
