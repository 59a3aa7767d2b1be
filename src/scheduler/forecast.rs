//! Plays the queue forward, for expected starts. It leaves out backfill, so a small job may start sooner.

use super::{
    limits::limit_reached,
    order::{Candidate, candidates},
    placement::{Placement, PlacementRequest},
    plan::{Decision, decide},
    projection::{Booking, PendingTask, Projection, UNKNOWN},
    search::fewest,
    view::ClusterView,
};
use crate::{
    api::QueuePosition,
    model::{Job, Task, Time, node_list},
};
use std::collections::{BTreeMap, BTreeSet};

/// How many starts are played.
const HORIZON: usize = 200;
/// How many further waiting tasks are listed, without a start.
const MAX_LISTED: usize = 10_000;
/// For fair share, a job of unknown length is taken to run this long.
const ASSUMED_SECONDS: u64 = 3600;

pub struct Turn<'a> {
    pub candidate: Candidate<'a>,
    pub start: Option<Time>,
    /// A node list.
    pub nodes: Option<String>,
}

/// Waiting tasks in the order of their turns. An array has a turn for each of its tasks within the horizon.
pub fn turns(view: ClusterView<'_>) -> Vec<Turn<'_>> {
    let mut projection = Projection::of(view);
    let mut turns = Vec::new();
    let mut recent_uses: BTreeMap<&str, f64> = BTreeMap::new();
    // Each group's next task, and the members that follow it.
    let mut groups = Vec::new();
    for first in candidates(view) {
        groups.push((first, None));
    }
    let mut blocked = Vec::new();
    while turns.len() + blocked.len() < HORIZON {
        let Some(next) = (0..groups.len()).min_by(|&a, &b| groups[a].0.order(&groups[b].0)) else {
            break;
        };
        let candidate = groups[next].0;
        let pending = PendingTask::of(view, &candidate);
        let Some((start, placement)) = earliest_start(&projection, &pending) else {
            blocked.push(groups.swap_remove(next));
            continue;
        };
        let user = candidate.group.user.as_str();
        let recent_use = recent_uses
            .entry(user)
            .or_insert_with(|| view.recent_use(user));
        let hours = pending.predicted.unwrap_or(ASSUMED_SECONDS) as f64 / 3600.0;
        *recent_use += view.amount_of(&placement.allocation).cpu_equivalent * hours;
        let is_known = start != UNKNOWN;
        let nodes = is_known.then(|| node_list(&placement.allocation));
        turns.push(Turn {
            candidate,
            start: is_known.then_some(start),
            nodes,
        });
        projection.promise(pending.task, placement, start);

        let followers = groups[next]
            .1
            .get_or_insert_with(|| Box::new(view.queue.members(candidate.group).skip(1)));
        match followers.next() {
            Some(entry) => groups[next].0.entry = entry,
            None => _ = groups.swap_remove(next),
        }
        for (first, _) in groups
            .iter_mut()
            .filter(|(first, _)| first.group.user == user)
        {
            *first = Candidate::new(view, first.entry, first.group, *recent_use);
        }
    }

    groups.extend(blocked);
    groups.sort_by(|a, b| a.0.order(&b.0));
    let rest = groups.iter().flat_map(|&(first, _)| {
        let entries = view
            .queue
            .entries(first.group)
            .filter(move |entry| *entry >= first.entry);
        entries.map(move |entry| Turn {
            candidate: Candidate { entry, ..first },
            start: None,
            nodes: None,
        })
    });
    turns.extend(rest.take(MAX_LISTED));
    turns
}

fn earliest_start(projection: &Projection, pending: &PendingTask) -> Option<(Time, Placement)> {
    let view = projection.view;
    if limit_reached(
        view,
        pending.group,
        view.job_of(pending.task),
        &projection.promised,
    )
    .is_some()
    {
        return None;
    }
    let is_in_the_way = |booking: &&Booking| !booking.preemptible || pending.group.preemptible;
    let mut bookings: Vec<&Booking> = projection.bookings.iter().filter(is_in_the_way).collect();
    bookings.sort_by_key(|booking| booking.expected_end);
    let earliest_from = |not_before: Time| {
        let (_, found) = fewest(bookings.len(), |ends| {
            let (ended, running) = bookings.split_at(ends);
            let start = ended
                .last()
                .map_or(not_before, |last| last.expected_end.max(not_before));
            let free = projection.free_with(running.iter().copied());
            Some((start, projection.find(pending, free, start)?))
        })?;
        Some(found)
    };
    let reservation_ends = view
        .reservations
        .values()
        .map(|reservation| reservation.until);
    [view.now]
        .into_iter()
        .chain(reservation_ends)
        .filter_map(earliest_from)
        .min_by_key(|(start, _)| *start)
}

/// The first turn of each task that waits only for its turn.
pub fn queue_positions(view: ClusterView) -> Vec<QueuePosition> {
    let mut seen = BTreeSet::new();
    let mut positions = Vec::new();
    for (
        before,
        Turn {
            candidate,
            start,
            nodes,
        },
    ) in turns(view).into_iter().enumerate()
    {
        let id = candidate.entry.task;
        if seen.insert(id) {
            positions.push(QueuePosition {
                id,
                label: view.tasks[&id].label(),
                user: candidate.group.user.clone(),
                position: before + 1,
                tier: candidate.tier,
                partition_priority: candidate.partition_priority,
                nice: candidate.group.nice,
                waiting_since: candidate.entry.since,
                expected_start: start,
                expected_nodes: nodes,
            });
        }
    }
    positions
}

/// Where and when a job would run if it were submitted.
pub struct TestForecast {
    /// Its allocation is empty while no node has joined.
    pub placement: Placement,
    /// There is room for it now.
    pub at_once: bool,
    pub expected_start: Option<Time>,
}

pub fn test_forecast(view: ClusterView, job: Job) -> TestForecast {
    let request = job.request.clone();
    let user = job.user.clone();
    let wanted = PlacementRequest::of(&request.resources, &user);
    let place_now = wanted.place(view.settings, &view.free_nodes());
    let at_once = place_now.is_some();
    let placement = place_now.or_else(|| wanted.place(view.settings, &view.ideal_nodes(|_| true)));
    let placement = placement.unwrap_or_else(|| Placement {
        partition: request
            .resources
            .partitions
            .first()
            .cloned()
            .unwrap_or_default(),
        allocation: Vec::new(),
    });
    let mut expected_start = None;
    if request.dependency.is_none() && !request.hold {
        let begin = request.begin.unwrap_or_default();
        expected_start = start_if_queued(view, job, at_once).map(|start| start.max(begin));
    }
    TestForecast {
        placement,
        at_once,
        expected_start,
    }
}

fn start_if_queued(view: ClusterView, job: Job, has_room: bool) -> Option<Time> {
    let id = job.id;
    let task = Task::first_of(&job);
    let mut queue = view.queue.clone();
    queue.insert(&task, &job, view.now, view.now);
    let jobs = view.jobs.update(id, job.into());
    let tasks = view.tasks.update(id, task.into());
    let view = ClusterView {
        queue: &queue,
        jobs: &jobs,
        tasks: &tasks,
        ..view
    };
    // The forecast leaves out backfill, and a plan does not.
    if has_room && matches!(decide(view), Some(Decision::Start { task, .. }) if task == id) {
        return Some(view.now);
    }
    turns(view)
        .into_iter()
        .find(|turn| turn.candidate.entry.task == id)?
        .start
}
