//! The nodes as they are, and as they will be once some of their jobs have ended.

use super::{Cluster, books::Running, queue::Group, rank::Candidate, room::Room};
use crate::model::{NodeAllocation, Partition, Reservation, ResourceRequest, Task, TaskId, Time};
use std::borrow::Cow;

/// Stands for an end that nothing predicts.
pub const UNKNOWN: Time = Time::MAX;

/// One job's share of one node.
#[derive(Clone)]
pub struct Holding<'a> {
    pub room: usize,
    pub share: Cow<'a, NodeAllocation>,
    /// What it really has of a shared card.
    pub slice: Option<u64>,
    pub task: TaskId,
    pub since: Time,
    pub expected_end: Time,
    pub latest_end: Time,
    pub preemptible: bool,
    pub stopping: bool,
}

#[derive(Clone)]
pub struct Outlook<'a> {
    pub cluster: &'a Cluster,
    /// Each node in service, without its jobs.
    pub usable: Vec<Room<'a>>,
    pub holdings: Vec<Holding<'a>>,
    /// Jobs that the outlook counts as started, and the books do not yet.
    pub promised: Vec<Running>,
}

/// A partition, and a share of each node.
pub type Spot = (String, Vec<NodeAllocation>);

/// A waiting task, and how long it would run.
#[derive(Clone, Copy)]
pub struct Seeker<'a> {
    pub task: &'a Task,
    pub group: &'a Group,
    pub limit: Option<u64>,
    pub predicted: Option<u64>,
}

impl Cluster {
    pub(super) fn outlook(&self) -> Outlook<'_> {
        let mut outlook = Outlook {
            cluster: self,
            usable: self.usable_rooms(),
            holdings: Vec::new(),
            promised: Vec::new(),
        };
        for (at, room) in outlook.usable.iter().enumerate() {
            let state = &self.nodes[&room.node.name];
            outlook
                .holdings
                .extend(state.shares.iter().filter_map(|(&attempt, share)| {
                    let holding = self.holding(
                        at,
                        Cow::Borrowed(share),
                        self.books.running.get(&attempt.task)?,
                    );
                    Some(Holding {
                        slice: state.slice_in_use(attempt, share),
                        ..holding
                    })
                }));
        }
        outlook
    }

    fn holding<'a>(
        &self,
        room: usize,
        share: Cow<'a, NodeAllocation>,
        job: &Running,
    ) -> Holding<'a> {
        let end = |seconds: u64| job.since.plus_seconds(seconds);
        let latest = if job.stopping {
            Some(self.now)
        } else {
            job.limit.map(|limit| end(limit).max(self.now))
        };
        // Its owner may have had no history when it began.
        let predicted = job
            .predicted
            .or_else(|| self.predict(self.tasks.get(&job.task)?, None))
            .map(end);
        // A job that has outlived its prediction is expected at its limit, or else to run as long again.
        let overrun = || latest.unwrap_or(self.now.plus_millis(self.now.millis_since(job.since)));
        let expected = predicted.map(|at| if at > self.now { at } else { overrun() });
        Holding {
            room,
            slice: share.gpu_memory_mib,
            share,
            task: job.task,
            since: job.since,
            expected_end: expected.into_iter().chain(latest).min().unwrap_or(UNKNOWN),
            latest_end: latest.unwrap_or(UNKNOWN),
            preemptible: job.preemptible,
            stopping: job.stopping,
        }
    }

    pub(super) fn seeker<'a>(&'a self, candidate: &Candidate<'a>) -> Seeker<'a> {
        let task = &self.tasks[&candidate.place.task];
        let group = candidate.group;
        let limits = self
            .partitions_for(&group.resources, &group.user)
            .map(|p| self.time_limit(&task.request, &p.name, self.now));
        let limit = limits
            .reduce(|a, b| a.zip(b).map(|(a, b)| a.max(b)))
            .flatten();
        Seeker {
            task,
            group,
            limit,
            predicted: self.predict(task, limit),
        }
    }

    /// Those that the job must keep out of if it starts at `start`. Without a limit it is taken to run for a long wait
    /// at least: keeping out of every future one would idle the hardware for weeks.
    pub(super) fn reservations_against<'a>(
        &'a self,
        seeker: &Seeker<'a>,
        start: Time,
    ) -> impl Iterator<Item = &'a Reservation> + use<'a> {
        let length = seeker
            .limit
            .unwrap_or(seeker.predicted.unwrap_or(0).max(self.settings.long_wait));
        let user = &seeker.group.user;
        self.reservations()
            .filter(move |one| one.shuts_out(user, start, start.plus_seconds(length)))
    }
}

impl<'a> Outlook<'a> {
    pub fn rooms_with<'h>(
        &self,
        holdings: impl IntoIterator<Item = &'h Holding<'h>>,
    ) -> Vec<Room<'a>> {
        let mut rooms = self.usable.clone();
        for holding in holdings {
            rooms[holding.room].take(&holding.share, holding.slice);
        }
        rooms
    }

    pub fn room_of(&self, share: &NodeAllocation) -> Option<usize> {
        self.usable
            .binary_search_by(|room| room.node.name.cmp(&share.node))
            .ok()
    }

    pub fn promise(&mut self, task: &Task, (partition, shares): Spot, start: Time) {
        let running = self.cluster.as_running(task, &partition, &shares, start);
        for share in shares {
            let holding = self
                .room_of(&share)
                .map(|room| self.cluster.holding(room, Cow::Owned(share), &running));
            self.holdings.extend(holding.map(|holding| Holding {
                preemptible: false,
                ..holding
            }));
        }
        self.promised.push(running);
    }

    /// Where the job fits at `start`, outside others' reservations.
    pub fn find(&self, seeker: &Seeker, mut rooms: Vec<Room>, start: Time) -> Option<Spot> {
        let cluster = self.cluster;
        let group = seeker.group;
        (!rooms.is_empty()).then_some(())?;
        for reservation in cluster.reservations_against(seeker, start) {
            for room in rooms.iter_mut() {
                reservation.fence(room);
            }
        }
        Total::of(&rooms).could_hold(group).then_some(())?;
        let within = |partition: &Partition| {
            let place = |resources: &ResourceRequest| {
                cluster.place_in(partition, resources, &group.user, &group.avoided, &rooms)
            };
            let is_allowed = |shares: &Vec<NodeAllocation>| {
                cluster
                    .over_limit(
                        group,
                        partition,
                        Some(cluster.amount_of(shares)),
                        &self.promised,
                    )
                    .is_none()
            };
            // The cores that come with a card must not be what puts a job over its limit.
            let modest = || {
                place(&ResourceRequest {
                    cpus_per_rank: group.resources.cpus_per_rank.or(Some(1)),
                    ..group.resources.clone()
                })
            };
            let shares = Some(place(&group.resources)?)
                .filter(is_allowed)
                .or_else(|| modest().filter(is_allowed))?;
            Some((partition.name.clone(), shares))
        };
        cluster
            .partitions_for(&group.resources, &group.user)
            .find_map(within)
    }
}

/// All that some rooms have together.
#[derive(Clone, Copy)]
pub struct Total {
    cpus: u64,
    cards: usize,
}

impl Total {
    pub fn of(rooms: &[Room]) -> Total {
        let cpus = rooms.iter().map(|room| u64::from(room.cpus));
        let cards = rooms.iter().map(|room| room.cards.len());
        Total {
            cpus: cpus.sum(),
            cards: cards.sum(),
        }
    }

    /// A quick test that most waiting jobs fail.
    pub fn could_hold(self, group: &Group) -> bool {
        u64::from(group.cpus) <= self.cpus && group.gpus as usize <= self.cards
    }
}

/// The least count up to `most` for which `attempt` succeeds, given that it then does for every larger one.
pub fn fewest<T>(most: usize, attempt: impl Fn(usize) -> Option<T>) -> Option<(usize, T)> {
    // Small counts come first, since they are the likeliest and the quickest to try.
    let mut low = 0;
    let mut count = 0;
    let mut best = loop {
        match attempt(count) {
            Some(found) => break (count, found),
            None if count == most => return None,
            None => (low, count) = (count + 1, most.min(count * 4 + 1)),
        }
    };
    while low < best.0 {
        let middle = low.midpoint(best.0);
        match attempt(middle) {
            Some(found) => best = (middle, found),
            None => low = middle + 1,
        }
    }
    Some(best)
}
