//! Which tasks go to other clusters, when, and through which node. The lab's own nodes have had their pick by then.

use super::{limits::free_slots, view::ClusterView};
use crate::model::{Capability, JobId, NodeState, Task, TaskId, Time};
use std::collections::HashMap;

/// Why a task that is free to start is not forwarded now.
#[derive(Clone, Debug)]
pub enum NotForwarded {
    UnknownCluster,
    WaitsInLabUntil(Time),
    ArrayThrottle(u32),
    TooManyThere(usize),
    NoNode,
}

#[derive(Default)]
pub struct Forwardings {
    /// A task or an array's next index, with the node that is to follow it.
    pub new: Vec<(TaskId, String)>,
    /// Those whose forwarder was lost.
    pub handovers: Vec<(TaskId, String)>,
    /// When more falls due by itself.
    pub next: Option<Time>,
}

/// What one user has on one cluster.
#[derive(Default)]
struct InUse<'a> {
    tasks: usize,
    node: Option<&'a str>,
}

struct Planner<'a> {
    view: ClusterView<'a>,
    in_use: HashMap<(&'a str, &'a str), InUse<'a>>,
}

impl<'a> Planner<'a> {
    fn new(view: ClusterView<'a>) -> Planner<'a> {
        let mut in_use: HashMap<_, InUse> = HashMap::new();
        for task in view.remote.forwarded().map(|id| &view.tasks[&id]) {
            if let Some((attempt, remote)) = task.forwarded() {
                let key = (view.job_of(task).user.as_str(), remote.cluster.as_str());
                let own = in_use.entry(key).or_default();
                own.tasks += 1;
                if remote.lost.is_none() {
                    own.node = Some(attempt.first_node());
                }
            }
        }
        Planner { view, in_use }
    }

    /// A user's tasks keep to one node, so that they share a login and a query. The first takes the one that it was
    /// submitted from, where its user is likely to log in.
    fn node_for(&self, task: &'a Task, cluster: &'a str) -> Option<&'a str> {
        let user = self.view.job_of(task).user.as_str();
        let usual = self.in_use.get(&(user, cluster)).and_then(|own| own.node);
        // A forwarder that keeps failing on a node tries the others in turn.
        let turn = task.forwarded().map_or(0, |(_, remote)| remote.losses / 2);
        let can_forward = |state: &&NodeState| {
            state.capabilities.contains(&Capability::Forwarding)
                && state.node.inventory.accounts.admits(user)
        };
        let mut nodes = Vec::from_iter(self.view.nodes_in_service().filter(can_forward));
        nodes.sort_by_key(|state| {
            let is_origin =
                task.request.submit_host.as_ref() == Some(&state.node.inventory.hostname);
            (Some(state.node.name.as_str()) != usual, !is_origin)
        });
        let chosen = nodes.get(turn as usize % nodes.len().max(1))?;
        Some(&chosen.node.name)
    }

    /// `taken` of the array's tasks are being forwarded in this pass.
    fn take(&mut self, task: &'a Task, taken: u64) -> Result<&'a str, NotForwarded> {
        let view = self.view;
        let job = view.job_of(task);
        let (wish, since) = (task.request.remote.as_deref())
            .zip(view.remote.candidates.get(&task.id))
            .ok_or(NotForwarded::UnknownCluster)?;
        let cluster = view.settings.clusters.get(&wish.cluster);
        let cluster = cluster.ok_or(NotForwarded::UnknownCluster)?;
        let due = since.plus_seconds(wish.overflow_after.unwrap_or(cluster.overflow_after));
        if wish.waits_in_lab() && due > view.now {
            return Err(NotForwarded::WaitsInLabUntil(due));
        }
        if let Some(most) = job.request.throttle
            && free_slots(view, job, most) <= taken
        {
            return Err(NotForwarded::ArrayThrottle(most));
        }
        let key = (job.user.as_str(), wish.cluster.as_str());
        if self.in_use.get(&key).map_or(0, |own| own.tasks) >= cluster.max_jobs {
            return Err(NotForwarded::TooManyThere(cluster.max_jobs));
        }
        let node = self.node_for(task, key.1).ok_or(NotForwarded::NoNode)?;
        let own = self.in_use.entry(key).or_default();
        own.tasks += 1;
        own.node = Some(node);
        Ok(node)
    }
}

pub fn plan_forwardings(view: ClusterView) -> Forwardings {
    let mut planner = Planner::new(view);
    let mut plan = Forwardings::default();
    let mut times = Vec::new();
    for task in view.remote.forwarded().map(|id| &view.tasks[&id]) {
        let Some((_, remote)) = task.forwarded() else {
            continue;
        };
        match remote.lost {
            Some((_, due)) if due > view.now => times.push(due),
            Some(_) => {
                let node = planner.node_for(task, &remote.cluster);
                plan.handovers
                    .extend(node.map(|node| (task.id, node.to_string())));
            }
            None => {}
        }
    }
    let mut taken: HashMap<JobId, u64> = HashMap::new();
    for task in view.remote.candidates.keys().map(|id| &view.tasks[id]) {
        let taken = taken.entry(task.job).or_default();
        for _ in 0..task.count() {
            match planner.take(task, *taken) {
                Ok(node) => plan.new.push((task.id, node.to_string())),
                Err(NotForwarded::WaitsInLabUntil(due)) => {
                    times.push(due);
                    break;
                }
                Err(_) => break,
            }
            *taken += 1;
        }
    }
    plan.next = times.into_iter().min();
    plan
}

/// `None` unless the task is a candidate that has to wait.
pub(super) fn why_not_forwarded(view: ClusterView, id: TaskId) -> Option<NotForwarded> {
    let task = view
        .tasks
        .get(&id)
        .filter(|_| view.remote.candidates.contains_key(&id))?;
    Planner::new(view).take(task, 0).err()
}
