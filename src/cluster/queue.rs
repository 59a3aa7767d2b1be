//! The tasks that could start now. Those that the scheduler would treat alike form a group, and only the first of each
//! group is ever tried, so a long queue costs no more than a short one.

use super::{placement::node_range, room::Room};
use crate::model::{Gpus, Job, JobId, ResourceRequest, Task, TaskId, Time};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

/// A place in order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    job: JobId,
    index: Option<u32>,
    pub task: TaskId,
    /// From when it could have started.
    pub since: Time,
    /// How many of an array's tasks it stands for.
    pub count: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Group {
    /// The least that each task takes.
    pub gpus: u32,
    pub cpus: u32,
    /// The least that it takes of each of its nodes, in CPUs and GPUs.
    on_each_node: (u32, u32),
    pub user: String,
    pub resources: ResourceRequest,
    pub avoided: Vec<String>,
    pub nice: i32,
    pub preemptible: bool,
    pub account: Option<String>,
    /// An array has a throttle and a run time of its own.
    array: Option<JobId>,
}

fn on_each_node(resources: &ResourceRequest) -> (u32, u32) {
    let count = |gpus: &Option<Gpus>| gpus.as_ref().map_or(0, |gpus| gpus.count);
    let alone = if node_range(resources).1 == 1 {
        count(&resources.gpus)
    } else {
        0
    };
    let gpus = alone
        .max(count(&resources.gpus_per_node))
        .max(count(&resources.gpus_per_rank))
        .max(resources.wants_gpus().into());
    (resources.cpus_per_rank.unwrap_or(1), gpus)
}

impl Group {
    pub fn with_shape(&self, resources: ResourceRequest) -> Group {
        let least = resources.least();
        Group {
            gpus: least.gpus,
            cpus: least.cpus,
            on_each_node: on_each_node(&resources),
            resources,
            ..self.clone()
        }
    }

    /// A quick test that most of a busy cluster's rooms fail.
    pub fn could_use(&self, room: &Room) -> bool {
        self.on_each_node.0 <= room.cpus && self.on_each_node.1 as usize <= room.cards.len()
    }
}

#[derive(Default)]
pub struct Queue {
    groups: HashMap<Arc<Group>, BTreeSet<Place>>,
    places: HashMap<TaskId, (Arc<Group>, Place)>,
    firsts: BTreeMap<Place, Arc<Group>>,
}

impl Queue {
    pub fn insert(&mut self, task: &Task, job: &Job, since: Time, now: Time) {
        let request = &task.request;
        let index = task.indices.as_ref().and_then(|indices| indices.first());
        let place = Place {
            job: job.id,
            index,
            task: task.id,
            since,
            count: task.count(),
        };
        let least = request.resources.least();
        let entry = self.groups.entry(Arc::new(Group {
            gpus: least.gpus,
            cpus: least.cpus,
            on_each_node: on_each_node(&request.resources),
            user: job.user.clone(),
            resources: ResourceRequest::clone(&request.resources),
            avoided: task.avoided_at(now),
            nice: request.nice,
            preemptible: request.preemptible,
            account: request.account.clone(),
            array: job.request.array.as_ref().map(|_| job.id),
        }));
        let group = entry.key().clone();
        let members = entry.or_default();
        members.first().map(|first| self.firsts.remove(first));
        members.insert(place);
        self.firsts
            .extend(members.first().map(|&first| (first, group.clone())));
        self.places.insert(task.id, (group, place));
    }

    pub fn remove(&mut self, task: TaskId) {
        let Some((group, place)) = self.places.remove(&task) else {
            return;
        };
        let Some(members) = self.groups.get_mut(&group) else {
            return;
        };
        members.remove(&place);
        self.firsts.remove(&place);
        match members.first() {
            Some(&first) => _ = self.firsts.insert(first, group),
            None => _ = self.groups.remove(&group),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.firsts.is_empty()
    }

    /// Each group and its first task, in order of arrival.
    pub fn firsts(&self) -> impl Iterator<Item = (Place, &Group)> {
        self.firsts.iter().map(|(&place, group)| (place, &**group))
    }

    pub fn records(&self, group: &Group) -> impl Iterator<Item = Place> + use<'_> {
        self.groups.get(group).into_iter().flatten().copied()
    }

    /// A place for each of the group's tasks, so an array's comes many times.
    pub fn members(&self, group: &Group) -> impl Iterator<Item = Place> + use<'_> {
        self.records(group)
            .flat_map(|place| (0..place.count).map(move |_| place))
    }

    pub fn find(&self, task: TaskId) -> Option<(Place, &Group)> {
        self.places
            .get(&task)
            .map(|(group, place)| (*place, &**group))
    }

    pub fn is_first(&self, place: Place) -> bool {
        self.firsts.contains_key(&place)
    }

    /// The first task of this one's group.
    pub fn leader_of(&self, task: TaskId) -> Option<TaskId> {
        Some(self.groups.get(&self.places.get(&task)?.0)?.first()?.task)
    }
}
