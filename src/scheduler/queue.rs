//! The pending tasks that wait only for their turn, in groups that the scheduler treats alike.
//!
//! Only the first task of each group is ever tried, so a long queue costs no more than a short one. Each task is in one
//! group, no group is empty, and the index of first tasks always agrees with the groups.

use super::{free::FreeResources, needs::gpu_count, placement::PlacementRequest};
use crate::model::{
    Capabilities, Capability, IndexSet, Job, JobId, Place, ResourceRequest, Task, TaskId, Time,
};
use imbl::{HashMap, OrdMap, OrdSet};
use std::sync::Arc;

/// Entries sort in order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueEntry {
    job: JobId,
    index: Option<u32>,
    pub task: TaskId,
    /// Since when it has been in the queue.
    pub since: Time,
    /// How many of an array's tasks it stands for.
    pub count: u64,
}

/// Everything about a pending task that scheduling looks at, other than its place in the queue.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Group {
    pub user: String,
    pub resources: ResourceRequest,
    pub avoided: Vec<Place>,
    pub capabilities: Capabilities,
    pub nice: i32,
    pub preemptible: bool,
    pub account: Option<String>,
    /// An array has a throttle and a run time of its own.
    array: Option<JobId>,
    pub least: LeastCounts,
}

/// The least that each task of a group takes. It is worked out once, for the quick tests that most waiting jobs fail.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LeastCounts {
    pub gpus: u32,
    pub cpus: u32,
    gpus_on_each_node: u32,
    cpus_on_each_node: u32,
}

impl LeastCounts {
    fn of(resources: &ResourceRequest) -> LeastCounts {
        let total = resources.least();
        let on_its_only_node = if resources.max_nodes() == 1 {
            gpu_count(&resources.gpus)
        } else {
            0
        };
        LeastCounts {
            gpus: total.gpus,
            cpus: total.cpus,
            gpus_on_each_node: on_its_only_node
                .max(gpu_count(&resources.gpus_per_node))
                .max(gpu_count(&resources.gpus_per_rank))
                .max(resources.wants_gpus().into()),
            cpus_on_each_node: resources.cpus_per_rank.unwrap_or(1),
        }
    }
}

impl Group {
    pub fn placement_request(&self) -> PlacementRequest<'_> {
        PlacementRequest {
            resources: &self.resources,
            user: &self.user,
            avoided: &self.avoided,
            capabilities: &self.capabilities,
        }
    }

    pub fn with_resources(&self, resources: ResourceRequest) -> Group {
        Group {
            least: LeastCounts::of(&resources),
            resources,
            ..self.clone()
        }
    }

    /// A quick test that most nodes of a busy cluster fail.
    pub fn could_use(&self, free: &FreeResources) -> bool {
        self.least.cpus_on_each_node <= free.cpus
            && self.least.gpus_on_each_node as usize <= free.gpus.len()
    }
}

#[derive(Clone, Default)]
pub struct Queue {
    groups: HashMap<Arc<Group>, (Arc<Group>, OrdSet<QueueEntry>)>,
    by_task: OrdMap<TaskId, (Arc<Group>, QueueEntry)>,
    firsts: OrdMap<QueueEntry, Arc<Group>>,
    tasks_by_user: HashMap<String, u64>,
}

impl Queue {
    /// The task must not be in the queue already.
    pub fn insert(&mut self, task: &Task, job: &Job, since: Time, now: Time) {
        let request = &task.request;
        let entry = QueueEntry {
            job: job.id,
            index: task.indices.as_ref().and_then(IndexSet::first),
            task: task.id,
            since,
            count: task.count(),
        };
        let unlaunchable = task
            .avoided_at(now)
            .map(|one| Place::whole(one.node.clone()));
        let failing = job.streaks_avoided_by(task.id).map(|streak| streak.place);
        let wanted = Arc::new(Group {
            user: job.user.clone(),
            resources: ResourceRequest::clone(&request.resources),
            avoided: unlaunchable.chain(failing).collect(),
            capabilities: Capability::needed_by(request),
            nice: request.nice,
            preemptible: request.preemptible,
            account: request.account.clone(),
            array: job.request.array.is_some().then_some(job.id),
            least: LeastCounts::of(&request.resources),
        });
        let (group, entries) = self
            .groups
            .entry(wanted.clone())
            .or_insert_with(|| (wanted, OrdSet::new()));
        let first = entries.get_min().copied();
        if first.is_none_or(|first| entry < first) {
            if let Some(first) = first {
                self.firsts.remove(&first);
            }
            self.firsts.insert(entry, group.clone());
        }
        entries.insert(entry);
        *self.tasks_by_user.entry(job.user.clone()).or_default() += entry.count;
        self.by_task.insert(task.id, (group.clone(), entry));
    }

    pub fn remove(&mut self, task: TaskId) {
        let Some((group, entry)) = self.by_task.remove(&task) else {
            return;
        };
        if let Some(count) = self.tasks_by_user.get_mut(&group.user) {
            *count -= entry.count;
        }
        let Some((_, entries)) = self.groups.get_mut(&group) else {
            return;
        };
        entries.remove(&entry);
        self.firsts.remove(&entry);
        match entries.get_min() {
            Some(&first) => _ = self.firsts.insert(first, group),
            None => _ = self.groups.remove(&group),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.firsts.is_empty()
    }

    pub fn task_count_of(&self, user: &str) -> u64 {
        self.tasks_by_user.get(user).copied().unwrap_or(0)
    }

    /// The first task of each group, in order of arrival.
    pub fn firsts(&self) -> impl Iterator<Item = (QueueEntry, &Group)> {
        self.firsts.iter().map(|(&entry, group)| (entry, &**group))
    }

    pub fn entries(&self, group: &Group) -> impl Iterator<Item = QueueEntry> + use<'_> {
        self.groups
            .get(group)
            .into_iter()
            .flat_map(|(_, entries)| entries)
            .copied()
    }

    /// How many tasks the group has.
    pub fn count_of(&self, group: &Group) -> u64 {
        match (group.array, self.groups.get(group)) {
            (None, Some((_, entries))) => entries.len() as u64,
            _ => self.entries(group).map(|entry| entry.count).sum(),
        }
    }

    /// An item for each of the group's tasks, so an array's entry comes many times.
    pub fn members(&self, group: &Group) -> impl Iterator<Item = QueueEntry> + use<'_> {
        self.entries(group)
            .flat_map(|entry| std::iter::repeat_n(entry, entry.count as usize))
    }

    pub fn find(&self, task: TaskId) -> Option<(QueueEntry, &Group)> {
        self.by_task
            .get(&task)
            .map(|(group, entry)| (*entry, &**group))
    }

    pub fn is_first(&self, entry: QueueEntry) -> bool {
        self.firsts.contains_key(&entry)
    }

    /// The first task of this one's group.
    pub fn leader_of(&self, task: TaskId) -> Option<TaskId> {
        let (group, _) = self.by_task.get(&task)?;
        let (_, entries) = self.groups.get(group)?;
        Some(entries.get_min()?.task)
    }
}
