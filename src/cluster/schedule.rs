//! Who starts next. Jobs are taken in the queue's order. One that does not fit claims the nodes on which it will
//! fit first, and the rest may then use those nodes only in ways that do not delay it.

use super::{
    Cluster,
    outlook::{Outlook, Seeker, Spot, Total, UNKNOWN, fewest},
    queue::Group,
    rank::Candidate,
    room::Room,
    timeline::Timeline,
};
use crate::model::{NodeAllocation, Policy, ResourceRequest, Stop, StopKind, TaskId, Time};
use std::{collections::HashMap, rc::Rc};

/// The most groups that one plan tries in each of its two rounds.
const DEPTH: usize = 500;
/// The most jobs that claim nodes in one plan. Each takes a node or more, so only a large cluster comes to it.
const MAX_CLAIMANTS: usize = 24;
/// Over all the plans of one pass.
const NODES_IN_A_PASS: usize = 800;
/// For filling gaps, so long a wait makes a job count as half its size.
const HOURS_PER_HALVING: f64 = 8.0;

enum Move {
    Start(TaskId, Spot),
    Preempt {
        victims: Vec<TaskId>,
        for_task: TaskId,
    },
}

/// A blocked job's hold on the nodes where it is to run.
pub struct Claim<'a> {
    pub task: TaskId,
    pub shares: Vec<NodeAllocation>,
    /// Jobs that end by then may use all that is free.
    at: Time,
    /// They must end by their limits, not just by predictions.
    pub is_strict: bool,
    /// What the job will leave of each of its nodes, for those that run longer.
    spare: Vec<(usize, Room<'a>)>,
}

/// What has been worked out since the outlook last changed. Many users' jobs have the same shape.
#[derive(Default)]
struct Memo<'a> {
    /// By predictions, and by limits.
    timelines: [Option<Timeline<'a>>; 2],
    openings: HashMap<(&'a ResourceRequest, bool), Vec<(usize, usize)>>,
    /// The free rooms that are large enough.
    large_enough: HashMap<&'a ResourceRequest, Rc<[usize]>>,
}

pub struct Plan<'a> {
    pub outlook: Outlook<'a>,
    pub claims: Vec<Claim<'a>>,
    /// For each node, a place in `claims`.
    claimed_by: Vec<Option<usize>>,
    memo: Memo<'a>,
    pub free: Vec<Room<'a>>,
    next_move: Option<Move>,
}

impl Cluster {
    /// Starts all that can start. Says whether there was anything to think about.
    pub fn schedule(&mut self) -> bool {
        self.make_moves(usize::MAX)
    }

    /// Each start takes a plan, and a plan looks at every node. So that callers and the first launches need not wait for
    /// a long series, the rest is left for [`Cluster::next_timer`], which is then due at once.
    pub fn schedule_briefly(&mut self) -> bool {
        self.make_moves((NODES_IN_A_PASS / self.nodes.len().max(1)).max(2))
    }

    fn make_moves(&mut self, most: usize) -> bool {
        self.settle_dependencies();
        let was_due = self.may_schedule;
        for _ in 0..most {
            if !self.may_schedule {
                break;
            }
            self.planned_at = self.now;
            match self
                .is_worth_planning()
                .then(|| self.plan(false).next_move)
                .flatten()
            {
                Some(Move::Start(task, (partition, allocation))) => {
                    self.heirs
                        .iter()
                        .position(|&heir| heir == task)
                        .map(|at| self.heirs.remove(at));
                    self.start(task, partition, allocation)
                }
                Some(Move::Preempt { victims, for_task }) => {
                    self.heirs.push(for_task);
                    for task in victims {
                        self.preempt(task, for_task);
                    }
                }
                None => self.may_schedule = false,
            }
            // A start can be what another job waits for.
            self.settle_dependencies();
        }
        if !self.may_schedule
            && !self.heirs.is_empty()
            && !self
                .books
                .running
                .values()
                .any(|job| job.preemptible && job.stopping)
        {
            self.heirs.clear();
        }
        was_due
    }

    pub(super) fn would_start(&self, id: TaskId) -> bool {
        matches!(self.plan(false).next_move, Some(Move::Start(task, _)) if task == id)
    }

    fn is_worth_planning(&self) -> bool {
        let could_start =
            |free: Total| self.queue.firsts().any(|(_, group)| free.could_hold(group));
        !self.queue.is_empty()
            && (self.books.preemptible > 0 || could_start(Total::of(&self.free_rooms())))
    }

    /// Stops at the first thing to do. Unless it is to be `complete`, it also stops once nothing more could start.
    pub(super) fn plan(&self, complete: bool) -> Plan<'_> {
        let outlook = self.outlook();
        let free = outlook.rooms_with(&outlook.holdings);
        let claimed_by = vec![None; outlook.usable.len()];
        let mut plan = Plan {
            outlook,
            claims: Vec::new(),
            claimed_by,
            memo: Memo::default(),
            free,
            next_move: None,
        };
        let mut ranked = self.ranked();
        if !self.heirs.is_empty() {
            ranked
                .sort_by_key(|one| one.group.preemptible || !self.heirs.contains(&one.place.task));
        }
        plan.next_move = plan.make(ranked, complete);
        plan
    }

    fn preempt(&mut self, id: TaskId, for_task: TaskId) {
        let other = &self.tasks[&for_task];
        let cause = format!(
            "preempted for job {} of {}",
            other.label(),
            self.jobs[&other.job].user
        );
        self.stop(
            id,
            Stop {
                kind: StopKind::Preempt,
                cause,
                by: None,
            },
        );
    }
}

impl<'a> Plan<'a> {
    fn make(&mut self, mut ranked: Vec<Candidate<'a>>, complete: bool) -> Option<Move> {
        let cluster = self.outlook.cluster;
        let free = Total::of(&self.free);
        let has_a_chance = |plan: &mut Plan<'a>, one: &Candidate<'a>| {
            cluster.books.preemptible > 0
                || (free.could_hold(one.group) && !plan.large_enough(one.group).is_empty())
        };
        let is_allowed = |one: &Candidate| {
            cluster
                .bar(
                    one.group,
                    &cluster.jobs[&cluster.tasks[&one.place.task].job],
                    &[],
                )
                .is_none()
        };
        let opportunists = ranked.split_off(ranked.partition_point(|one| !one.group.preemptible));
        let hopeful = ranked
            .iter()
            .rposition(|one| complete || has_a_chance(self, one))
            .map_or(0, |last| last + 1);

        let mut served = Vec::new();
        let mut claimants = 0;
        for candidate in ranked[..hopeful]
            .iter()
            .filter(|one| is_allowed(one))
            .take(DEPTH)
        {
            if self.claimed_by.iter().all(Option::is_some) {
                break;
            }
            if claimants == MAX_CLAIMANTS && !has_a_chance(self, candidate) {
                continue;
            }
            let seeker = cluster.seeker(candidate);
            let promised = self.outlook.promised.len();
            if let Some(next_move) = self.try_for(&seeker, false) {
                return Some(next_move);
            }
            if self.outlook.promised.len() > promised {
                served.push(seeker.task.id);
            } else if claimants < MAX_CLAIMANTS {
                claimants += usize::from(self.claim(&seeker, candidate.is_protected()));
            }
        }

        ranked.retain(|one| !self.claims.is_empty() && has_a_chance(self, one));
        let fillers = ranked
            .iter()
            .filter(|one| is_allowed(one) && !served.contains(&one.place.task))
            .take(DEPTH);
        let mut fillers: Vec<(f64, Seeker)> = fillers.map(|one| self.as_filler(one)).collect();
        fillers.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some(next_move) = fillers
            .iter()
            .find_map(|(_, seeker)| self.try_for(seeker, true))
        {
            return Some(next_move);
        }

        // They can be made to yield, so no claim stands in their way.
        opportunists
            .iter()
            .filter(|one| free.could_hold(one.group) && is_allowed(one))
            .take(DEPTH)
            .find_map(|one| {
                let spot =
                    self.outlook
                        .find(&cluster.seeker(one), self.free.clone(), cluster.now)?;
                Some(Move::Start(one.place.task, spot))
            })
    }

    /// Gaps go to GPU jobs in the queue's order, and then to the jobs that are smallest in CPUs times duration.
    fn as_filler(&self, candidate: &Candidate<'a>) -> (f64, Seeker<'a>) {
        let cluster = self.outlook.cluster;
        let group = candidate.group;
        let seeker = cluster.seeker(candidate);
        if group.gpus > 0 || cluster.settings.policy != Policy::Default {
            return (f64::MIN, seeker);
        }
        let area =
            f64::from(group.cpus) * seeker.predicted.unwrap_or(cluster.settings.long_wait) as f64;
        let waited = cluster.now.seconds_since(candidate.place.since) as f64 / 3600.0;
        (
            area.log2() - waited / HOURS_PER_HALVING + f64::from(group.nice) / 100.0,
            seeker,
        )
    }

    fn large_enough(&mut self, group: &'a Group) -> Rc<[usize]> {
        let sift = || {
            let passes = self.outlook.cluster.sieve(group);
            (0..self.free.len())
                .filter(|&node| passes(&self.free[node]))
                .collect()
        };
        self.memo
            .large_enough
            .entry(&group.resources)
            .or_insert_with(sift)
            .clone()
    }

    /// The claim on a node, if there is one.
    fn claim_at(&self, node: usize) -> Option<&Claim<'a>> {
        self.claims.get(self.claimed_by[node]?)
    }

    /// What the claims leave of `rooms` to the job. Unless it `fills_gaps`, they leave nothing of their nodes.
    fn open_to<'r>(
        &self,
        seeker: &Seeker,
        rooms: impl Iterator<Item = (usize, &'r Room<'a>)>,
        fills_gaps: bool,
    ) -> Vec<Room<'a>>
    where
        'a: 'r,
    {
        let open = |(node, room): (usize, &Room<'a>)| {
            let Some(claim) = self.claim_at(node) else {
                return Some(room.clone());
            };
            let mut room = fills_gaps.then(|| room.clone())?;
            let length = if claim.is_strict {
                seeker.limit
            } else {
                seeker.predicted
            };
            if length
                .is_none_or(|seconds| self.outlook.cluster.now.plus_seconds(seconds) > claim.at)
            {
                room.keep_within(&claim.spare.iter().find(|(at, _)| *at == node)?.1);
            }
            Some(room)
        };
        rooms
            .filter(|(_, room)| seeker.group.could_use(room))
            .filter_map(open)
            .collect()
    }

    /// Whether the job would start at once, given the claims of other jobs.
    pub fn would_start(&self, seeker: &Seeker) -> bool {
        let cluster = self.outlook.cluster;
        let rooms = if seeker.group.preemptible {
            self.free.clone()
        } else {
            self.open_to(seeker, self.free.iter().enumerate(), true)
        };
        cluster
            .bar(seeker.group, &cluster.jobs[&seeker.task.job], &[])
            .is_none()
            && self.outlook.find(seeker, rooms, cluster.now).is_some()
    }

    pub fn claim_on(&self, node: &str) -> Option<&Claim<'a>> {
        self.claims
            .iter()
            .find(|claim| claim.shares.iter().any(|share| share.node == node))
    }

    /// Starts the job, or has preemptible ones make room. What they are already leaving is promised to it.
    fn try_for(&mut self, seeker: &Seeker<'a>, fills_gaps: bool) -> Option<Move> {
        let cluster = self.outlook.cluster;
        let nodes = self.large_enough(seeker.group);
        let rooms = self.open_to(
            seeker,
            nodes.iter().map(|&node| (node, &self.free[node])),
            fills_gaps,
        );
        if let Some(spot) = self.outlook.find(seeker, rooms, cluster.now) {
            return Some(Move::Start(seeker.task.id, spot));
        }
        (cluster.books.preemptible > 0).then_some(())?;
        for member in cluster.queue.members(seeker.group) {
            let task = &cluster.tasks[&member.task];
            cluster
                .bar(
                    seeker.group,
                    &cluster.jobs[&task.job],
                    &self.outlook.promised,
                )
                .is_none()
                .then_some(())?;
            let (victims, spot) = self.outlook.victims(|rooms| {
                self.outlook.find(
                    seeker,
                    self.open_to(seeker, rooms.iter().enumerate(), fills_gaps),
                    cluster.now,
                )
            })?;
            if !victims.is_empty() {
                return Some(Move::Preempt {
                    victims,
                    for_task: task.id,
                });
            }
            self.outlook.promise(task, spot, cluster.now);
            self.free = self.outlook.rooms_with(&self.outlook.holdings);
            self.memo = Memo::default();
        }
        None
    }

    /// Says whether it found anything to claim.
    fn claim(&mut self, seeker: &Seeker<'a>, is_strict: bool) -> bool {
        let before = self.claims.len();
        while let Some((claim, is_bounded)) = self.earliest_claim(seeker, is_strict) {
            for &(room, _) in claim.spare.iter() {
                self.claimed_by[room] = Some(self.claims.len());
            }
            self.claims.push(claim);
            // If it waits for a job without a limit, any other place may be free first, so nothing may fill those either.
            if is_bounded || !is_strict {
                break;
            }
        }
        self.claims.len() > before
    }

    /// On the nodes that no job has claimed yet. Also says whether every job that it waits for has a known end.
    fn earliest_claim(
        &mut self,
        seeker: &Seeker<'a>,
        is_strict: bool,
    ) -> Option<(Claim<'a>, bool)> {
        let outlook = &self.outlook;
        let now = self.outlook.cluster.now;
        let is_open = |node: usize| self.claimed_by[node].is_none();
        let timeline = &*self.memo.timelines[usize::from(is_strict)]
            .get_or_insert_with(|| Timeline::of(outlook, is_strict));
        let openings = self
            .memo
            .openings
            .entry((&seeker.group.resources, is_strict));
        let openings =
            openings.or_insert_with(|| timeline.openings(outlook.cluster.sieve(seeker.group)));
        let openings = openings.iter().filter(|(_, node)| is_open(*node));
        let &(soonest, _) = openings.clone().next()?;
        let attempt = |more: usize| {
            let nodes = openings
                .clone()
                .take_while(|(from, _)| *from <= soonest + more);
            outlook.find(
                seeker,
                nodes
                    .map(|&(_, node)| timeline.room(node, soonest + more).clone())
                    .collect(),
                now,
            )
        };
        let (more, (_, shares)) = fewest(timeline.ends.len() - soonest, attempt)?;
        let ended = soonest + more;
        let mut awaited = timeline.ends[..ended]
            .iter()
            .rev()
            .filter(|(_, at)| is_open(*at))
            .map(|&(end, _)| end);
        let is_bounded = awaited.clone().next() != Some(UNKNOWN);
        // A job without a limit may end at any moment, so its time is nothing to rely on.
        let at = awaited
            .find(|&end| end != UNKNOWN || !is_strict)
            .unwrap_or(now);
        let ended_by_then = timeline
            .ends
            .partition_point(|&(end, _)| end <= at && end != UNKNOWN)
            .max(ended);
        let spare = shares.iter().filter_map(|share| {
            let node = outlook.room_of(share)?;
            let mut room = timeline.room(node, ended_by_then).clone();
            room.take(share, share.gpu_memory_mib);
            Some((node, room))
        });
        Some((
            Claim {
                task: seeker.task.id,
                spare: spare.collect(),
                shares,
                at,
                is_strict,
            },
            is_bounded,
        ))
    }
}
