//! Plays the queue forward, for expected starts. It leaves out backfill, so a small job may start sooner. It knows of no
//! job that is yet to come, and that may go first.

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
    api::{Certainty, ExpectedStart, QueuePosition},
    model::{Job, NodeAllocation, Task, TaskId, Time, node_list},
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
    pub start: ExpectedStart,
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
        let pending = PendingTask::of(view, candidate.entry.task, candidate.group);
        let Some((start, placement, last_awaited)) = earliest_start(&projection, &pending) else {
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
        let is_proven = is_known && is_proven(&projection, &pending, start);
        let without_limit = last_awaited.filter(|_| !is_known);
        turns.push(Turn {
            candidate,
            start: ExpectedStart {
                expected_start: is_known.then_some(start),
                certainty: match (is_known, is_proven) {
                    (false, _) => Certainty::Unknown,
                    (_, true) => Certainty::By,
                    (_, false) => Certainty::About,
                },
                without_limit: without_limit.map(|task| view.tasks[&task].label()),
            },
            nodes,
        });
        let earlier_bookings = projection.bookings.len();
        projection.promise(pending.task, placement, start);
        for booking in projection.bookings[earlier_bookings..]
            .iter_mut()
            .filter(|_| !is_proven)
        {
            booking.latest_end = UNKNOWN;
            booking.without_limit = without_limit.unwrap_or(booking.task);
        }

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
            candidate: Candidate {
                entry,
                waiting_since: view.blocked_times.waiting_since(entry, first.group),
                ..first
            },
            start: ExpectedStart::default(),
            nodes: None,
        })
    });
    turns.extend(rest.take(MAX_LISTED));
    turns
}

fn is_in_the_way(booking: &Booking, pending: &PendingTask) -> bool {
    !booking.preemptible || pending.group.preemptible
}

/// Whether the task fits at `start` even if every job runs to its limit.
fn is_proven(projection: &Projection, pending: &PendingTask, start: Time) -> bool {
    let may_still_run =
        |booking: &&Booking| is_in_the_way(booking, pending) && booking.latest_end > start;
    let free = projection.free_with(projection.bookings.iter().filter(may_still_run));
    projection.find(pending, free, start).is_some()
}

/// Also gives the task without a limit that is to blame, if the start is unknown.
fn earliest_start(
    projection: &Projection,
    pending: &PendingTask,
) -> Option<(Time, Placement, Option<TaskId>)> {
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
    let in_the_way = projection
        .bookings
        .iter()
        .filter(|booking| is_in_the_way(booking, pending));
    let mut bookings: Vec<&Booking> = in_the_way.collect();
    bookings.sort_by_key(|booking| booking.expected_end);
    let earliest_from = |not_before: Time| {
        let (_, found) = fewest(bookings.len(), |ends| {
            let (ended, running) = bookings.split_at(ends);
            let start = ended
                .last()
                .map_or(not_before, |last| last.expected_end.max(not_before));
            let free = projection.free_with(running.iter().copied());
            let last_awaited = ended.last().map(|last| last.without_limit);
            Some((start, projection.find(pending, free, start)?, last_awaited))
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
        .min_by_key(|(start, ..)| *start)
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
                waiting_since: candidate.waiting_since,
                start,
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
    pub at_once: bool,
    pub start: ExpectedStart,
}

pub fn test_forecast(view: ClusterView, job: Job) -> TestForecast {
    let request = job.request.clone();
    if let Some(cluster) = request.only_cluster() {
        let there = NodeAllocation {
            node: cluster.to_string(),
            cpus: request.resources.least().cpus,
            ..NodeAllocation::default()
        };
        return TestForecast {
            placement: Placement {
                partition: cluster.to_string(),
                allocation: vec![there],
            },
            at_once: false,
            start: ExpectedStart::default(),
        };
    }
    let user = job.user.clone();
    let wanted = PlacementRequest::of(&request.resources, &user);
    let mut start = ExpectedStart::default();
    let mut place_now = None;
    if request.dependency.is_none() && !request.hold {
        (start, place_now) = forecast_if_queued(view, job);
    }
    let begin = request.begin.unwrap_or_default();
    if start.expected_start.is_some_and(|at| at < begin) {
        start.expected_start = Some(begin);
        start.certainty = Certainty::About;
    }
    let at_once = place_now.is_some() && begin <= view.now;
    let placement = place_now
        .or_else(|| wanted.place(view.settings, &view.free_nodes()))
        .or_else(|| wanted.place(view.settings, &view.ideal_nodes(|_| true)));
    let placement = placement.unwrap_or_else(|| Placement {
        partition: request
            .resources
            .partitions
            .first()
            .cloned()
            .unwrap_or_default(),
        allocation: Vec::new(),
    });
    TestForecast {
        placement,
        at_once,
        start,
    }
}

/// Also says where it would run, if it would start at once.
fn forecast_if_queued(view: ClusterView, job: Job) -> (ExpectedStart, Option<Placement>) {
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
    if let Some(Decision::Start { task, placement }) = decide(view)
        && task == id
    {
        let now = ExpectedStart {
            expected_start: Some(view.now),
            certainty: Certainty::By,
            without_limit: None,
        };
        return (now, Some(placement));
    }
    let own = turns(view)
        .into_iter()
        .find(|turn| turn.candidate.entry.task == id);
    (own.map(|turn| turn.start).unwrap_or_default(), None)
}
