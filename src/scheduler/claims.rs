//! Backfill's reservations. A blocked task claims the nodes on which it will fit first, and later tasks may use those
//! nodes only in ways that do not delay it. A node has at most one claim.

use super::{
    free::FreeResources,
    order::Candidate,
    placement::size_test,
    projection::{Booking, PendingTask, Projection, UNKNOWN},
    search::fewest,
    timeline::{Opening, Timeline},
};
use crate::model::{NodeAllocation, ResourceRequest, TaskId, Tier, Time};
use std::collections::HashMap;

/// A job with a limit this short may pass even a strict claim whose start is unknown, and so delay it by this much.
pub const SHORT_JOB_SECONDS: u64 = 30 * 60;

pub struct Claim<'a> {
    pub task: TaskId,
    /// Jobs that end by then may use all that is free.
    pub at: Time,
    /// They must end by their limits, and not just by predictions.
    pub is_strict: bool,
    /// What the task will leave of each of its nodes, for jobs that run longer.
    spare: Vec<(usize, FreeResources<'a>)>,
}

impl<'a> Claim<'a> {
    pub fn spare_on(&self, node: usize) -> Option<&FreeResources<'a>> {
        let (_, spare) = self.spare.iter().find(|(other, _)| *other == node)?;
        Some(spare)
    }

    /// Whether the share could stay on the node for ever, without delaying the claim.
    pub fn leaves_room_for(&self, node: usize, share: &NodeAllocation) -> bool {
        self.spare_on(node).is_none_or(|spare| {
            let has_card = |index: &u32| {
                let mut cards = spare.gpus.iter().filter(|card| card.gpu.index == *index);
                cards.any(|card| {
                    share
                        .gpu_memory_mib
                        .map_or(card.is_empty, |mib| mib <= card.free_mib)
                })
            };
            !share.exclusive
                && share.cpus <= spare.cpus
                && share.memory_mib <= spare.memory_mib
                && share.tmp_mib <= spare.tmp_mib
                && share.gpus.iter().all(has_card)
        })
    }
}

/// Nodes are named by their positions in the projection.
pub struct Claims<'a> {
    /// In the order of the queue.
    claims: Vec<Claim<'a>>,
    /// For each node, a position in `claims`.
    by_node: Vec<Option<usize>>,
    /// By predictions, and by limits. They are made on first use, and hold until the projection changes.
    timelines: [Option<Timeline<'a>>; 2],
    /// Kept as long, since many users' jobs ask for the same.
    openings: HashMap<(&'a ResourceRequest, bool), Vec<Opening>>,
}

impl<'a> Claims<'a> {
    pub fn none(projection: &Projection) -> Claims<'a> {
        Claims {
            claims: Vec::new(),
            by_node: vec![None; projection.nodes.len()],
            timelines: [None, None],
            openings: HashMap::new(),
        }
    }

    pub fn note_projection_changed(&mut self) {
        self.timelines = [None, None];
        self.openings.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    pub fn cover_all_nodes(&self) -> bool {
        self.by_node.iter().all(Option::is_some)
    }

    pub fn has_one_of(&self, task: TaskId) -> bool {
        self.claims.iter().any(|claim| claim.task == task)
    }

    pub fn on(&self, node: usize) -> Option<&Claim<'a>> {
        self.claims.get(self.by_node[node]?)
    }

    /// Drops the task's own claims and all later ones, which are not in its way.
    pub fn keep_those_before(&mut self, task: TaskId) {
        if let Some(position) = self.claims.iter().position(|claim| claim.task == task) {
            self.claims.truncate(position);
        }
    }

    /// What the claims leave to the task of each node. Unless it `may_backfill`, they leave nothing of theirs.
    pub fn open_to<'f>(
        &self,
        pending: &PendingTask,
        nodes: impl Iterator<Item = (usize, &'f FreeResources<'a>)>,
        may_backfill: bool,
        now: Time,
    ) -> Vec<FreeResources<'a>>
    where
        'a: 'f,
    {
        let mut open = Vec::new();
        for (node, free) in nodes.filter(|(_, free)| pending.group.could_use(free)) {
            let Some(claim) = self.on(node) else {
                open.push(free.clone());
                continue;
            };
            if !may_backfill {
                continue;
            }
            let mut free = free.clone();
            let seconds = if claim.is_strict {
                pending.limit
            } else {
                pending.predicted
            };
            let ends_in_time = seconds.is_some_and(|seconds| now.plus_seconds(seconds) <= claim.at);
            if !ends_in_time && let Some(spare) = claim.spare_on(node) {
                free.keep_within(spare);
            }
            open.push(free);
        }
        open
    }

    /// Says whether the task found anything to claim.
    pub fn add(
        &mut self,
        projection: &Projection<'a>,
        pending: &PendingTask<'a>,
        candidate: &Candidate,
    ) -> bool {
        let before = self.claims.len();
        // If it waits for a job without a limit, another place may be free first. To claim them all would idle the lab.
        let view = projection.view;
        let places = match candidate.tier {
            Tier::Boosted => u64::MAX,
            Tier::Overdue => {
                view.now.seconds_since(candidate.waiting_since) / view.settings.long_wait.max(1)
            }
            Tier::Ordinary | Tier::Preemptible => 1,
        };
        for _ in 0..places.max(1) {
            let Some((claim, has_known_start)) =
                self.earliest(projection, pending, candidate.is_protected())
            else {
                break;
            };
            for &(node, _) in &claim.spare {
                self.by_node[node] = Some(self.claims.len());
            }
            self.claims.push(claim);
            if has_known_start {
                break;
            }
        }
        self.claims.len() > before
    }

    /// On the nodes that have no claim yet. Also says whether every job that it waits for has a known end.
    fn earliest(
        &mut self,
        projection: &Projection<'a>,
        pending: &PendingTask<'a>,
        is_strict: bool,
    ) -> Option<(Claim<'a>, bool)> {
        let view = projection.view;
        let resources = &pending.group.resources;
        let is_unclaimed = |node: usize| self.by_node[node].is_none();
        let timeline = &*self.timelines[usize::from(is_strict)]
            .get_or_insert_with(|| Timeline::of(projection, is_strict));
        let openings = self.openings.entry((resources, is_strict));
        let openings =
            openings.or_insert_with(|| timeline.openings(size_test(resources, view.settings)));
        let openings = openings.iter().filter(|opening| is_unclaimed(opening.node));

        let soonest = openings.clone().next()?.after_ends;
        let (further_ends, placement) = fewest(timeline.ends.len() - soonest, |further_ends| {
            let ends = soonest + further_ends;
            let opened = openings
                .clone()
                .take_while(|opening| opening.after_ends <= ends);
            let free = opened.map(|opening| timeline.free_after(ends, opening.node).clone());
            projection.find(pending, free.collect(), view.now)
        })?;
        let ends = soonest + further_ends;

        let mut latest_first = timeline.ends[..ends].iter().rev();
        let last_awaited = latest_first.find(|(_, node)| is_unclaimed(*node));
        let mut at = last_awaited.map_or(view.now, |&(end, _)| end);
        let has_known_start = at != UNKNOWN;
        if is_strict && !has_known_start {
            let soonest = start_if_unlimited_jobs_end(projection, pending, &placement.allocation);
            at = soonest.max(view.now.plus_seconds(SHORT_JOB_SECONDS));
        }
        let ends_by_then = timeline
            .ends
            .partition_point(|&(end, _)| end <= at && end != UNKNOWN)
            .max(ends);
        let mut spare = Vec::new();
        for share in &placement.allocation {
            let node = projection.position_of(&share.node)?;
            let mut free = timeline.free_after(ends_by_then, node).clone();
            free.take(share, share.gpu_memory_mib);
            spare.push((node, free));
        }
        Some((
            Claim {
                task: pending.task.id,
                at,
                is_strict,
                spare,
            },
            has_known_start,
        ))
    }
}

/// When the task could start on these nodes if the jobs without limits ended now, as they may at any moment.
fn start_if_unlimited_jobs_end(
    projection: &Projection,
    pending: &PendingTask,
    shares: &[NodeAllocation],
) -> Time {
    let now = projection.view.now;
    let is_chosen = |name: &String| shares.iter().any(|share| share.node == *name);
    let stays = |booking: &&Booking| {
        is_chosen(&booking.share.node) && !booking.preemptible && booking.latest_end != UNKNOWN
    };
    let mut limited: Vec<&Booking> = projection.bookings.iter().filter(stays).collect();
    limited.sort_by_key(|booking| booking.latest_end);
    let found = fewest(limited.len(), |ends| {
        let mut free = projection.free_with(limited[ends..].iter().copied());
        free.retain(|free| is_chosen(&free.node.name));
        projection.find(pending, free, now)
    });
    let last = found.and_then(|(ends, _)| limited[..ends].last());
    last.map_or(now, |booking| booking.latest_end)
}
