//! Decides what to start or preempt next, in three rounds over the queue.
//!
//! 1. Ordinary tasks are tried in order on the nodes that nobody has claimed. One that does not fit claims nodes.
//! 2. They are tried again as backfill, in what the claims leave.
//! 3. Preemptible tasks take whatever is still free.
//!
//! A plan stops at its first decision. The cluster carries that out, and asks again.

use super::{
    claims::{Claim, Claims},
    free::FreeResources,
    limits::limit_reached,
    order::{Candidate, NICE_PER_DOUBLING, candidates},
    placement::{Placement, size_test},
    preemption::choose_victims,
    projection::{FreeTotal, PendingTask, Projection},
    queue::Group,
    view::ClusterView,
};
use crate::model::{Policy, ResourceRequest, TaskId};
use std::{collections::HashMap, rc::Rc};

/// The most tasks for which one plan looks for something to claim. Later ones still start if there is room.
const MAX_CLAIM_SEARCHES: usize = 500;
/// The most tasks that claim nodes in one plan. Each takes a node or more, so only a large cluster comes to it.
const MAX_CLAIMANTS: usize = 24;
/// In the order of backfill, so long a wait makes a job count as half its size.
const HOURS_PER_HALVING: f64 = 8.0;

pub enum Decision {
    Start {
        task: TaskId,
        placement: Placement,
    },
    Preempt {
        victims: Vec<TaskId>,
        for_task: TaskId,
    },
}

/// `None` if nothing can start until something changes.
pub fn decide(view: ClusterView) -> Option<Decision> {
    if view.queue.is_empty() {
        return None;
    }
    if !view.running.has_preemptible() {
        let total = FreeTotal::of(&view.free_nodes());
        if !view
            .queue
            .firsts()
            .any(|(_, group)| total.could_hold(group))
        {
            return None;
        }
    }
    Plan::empty(view).fill(Extent::WhileAnyCouldStart)
}

/// How far down the queue the first round goes.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    WhileAnyCouldStart,
    /// Explanations need every claim.
    WholeQueue,
}

pub struct Plan<'a> {
    pub projection: Projection<'a>,
    pub claims: Claims<'a>,
    /// What each node of the projection has free now.
    pub free: Vec<FreeResources<'a>>,
    /// Those of `free` that have enough for each request. Many users' jobs ask for the same.
    large_enough: HashMap<&'a ResourceRequest, Rc<[usize]>>,
}

impl<'a> Plan<'a> {
    /// With the claims of the whole queue, for explaining it.
    pub fn complete(view: ClusterView<'a>) -> Plan<'a> {
        let mut plan = Plan::empty(view);
        plan.fill(Extent::WholeQueue);
        plan
    }

    fn empty(view: ClusterView<'a>) -> Plan<'a> {
        let projection = Projection::of(view);
        Plan {
            claims: Claims::none(&projection),
            free: projection.free_with(&projection.bookings),
            large_enough: HashMap::new(),
            projection,
        }
    }

    pub fn claim_on(&self, node: &str) -> Option<&Claim<'a>> {
        self.claims.on(self.projection.position_of(node)?)
    }

    /// Whether the task would start at once, given the claims.
    pub fn would_start(&self, pending: &PendingTask) -> bool {
        let view = self.projection.view;
        let free = if pending.group.preemptible {
            self.free.clone()
        } else {
            self.claims
                .open_to(pending, self.free.iter().enumerate(), true, view.now)
        };
        limit_reached(view, pending.group, view.job_of(pending.task), &[]).is_none()
            && self.projection.find(pending, free, view.now).is_some()
    }

    fn fill(&mut self, extent: Extent) -> Option<Decision> {
        let view = self.projection.view;
        let total = FreeTotal::of(&self.free);
        let mut ordinary = candidates(view);
        if !view.preemptors.is_empty() {
            ordinary.sort_by_key(|one| {
                one.group.preemptible || !view.preemptors.contains(&one.entry.task)
            });
        }
        let preemptible =
            ordinary.split_off(ordinary.partition_point(|one| !one.group.preemptible));
        self.try_in_order(&ordinary, total, extent)
            .or_else(|| self.try_as_backfill(&ordinary, total))
            .or_else(|| self.try_preemptible(&preemptible, total))
    }

    fn try_in_order(
        &mut self,
        mut queue: &[Candidate<'a>],
        total: FreeTotal,
        extent: Extent,
    ) -> Option<Decision> {
        let view = self.projection.view;
        if extent == Extent::WhileAnyCouldStart {
            let last = queue
                .iter()
                .rposition(|candidate| self.could_start(candidate.group, total))?;
            queue = &queue[..=last];
        }
        let mut claimants = 0;
        let mut searches = 0;
        for candidate in queue {
            if self.claims.cover_all_nodes() {
                break;
            }
            let may_claim = claimants < MAX_CLAIMANTS && searches < MAX_CLAIM_SEARCHES;
            if !(may_claim || self.could_start(candidate.group, total))
                || !is_within_limits(view, candidate)
            {
                continue;
            }
            let pending = PendingTask::of(view, candidate.entry.task, candidate.group);
            if let Some(decision) = self.try_task(&pending, false) {
                return Some(decision);
            }
            if may_claim && !self.has_promised(pending.task.id) {
                searches += 1;
                claimants += usize::from(self.claims.add(&self.projection, &pending, candidate));
            }
        }
        None
    }

    fn try_as_backfill(&mut self, queue: &[Candidate<'a>], total: FreeTotal) -> Option<Decision> {
        if self.claims.is_empty() {
            return None;
        }
        let view = self.projection.view;
        let mut tasks = Vec::new();
        for candidate in queue {
            if self.could_start(candidate.group, total)
                && !self.has_promised(candidate.entry.task)
                && is_within_limits(view, candidate)
            {
                let pending = PendingTask::of(view, candidate.entry.task, candidate.group);
                tasks.push((backfill_score(view, candidate, &pending), pending));
            }
        }
        tasks.sort_by(|a, b| a.0.total_cmp(&b.0));
        tasks
            .iter()
            .find_map(|(_, pending)| self.try_task(pending, true))
    }

    /// They can be stopped again, so no claim stands in their way.
    fn try_preemptible(&self, queue: &[Candidate<'a>], total: FreeTotal) -> Option<Decision> {
        let view = self.projection.view;
        let mut possible = queue
            .iter()
            .filter(|one| total.could_hold(one.group) && is_within_limits(view, one));
        possible.find_map(|candidate| {
            let placement = self.projection.find(
                &PendingTask::of(view, candidate.entry.task, candidate.group),
                self.free.clone(),
                view.now,
            )?;
            Some(Decision::Start {
                task: candidate.entry.task,
                placement,
            })
        })
    }

    /// Starts the task, or preempts others for it. What those that are stopping will free is promised to its group.
    fn try_task(&mut self, pending: &PendingTask<'a>, may_backfill: bool) -> Option<Decision> {
        let view = self.projection.view;
        let nodes = self.large_enough(pending.group);
        let nodes = nodes.iter().map(|&node| (node, &self.free[node]));
        let open = self.claims.open_to(pending, nodes, may_backfill, view.now);
        if let Some(placement) = self.projection.find(pending, open, view.now) {
            return Some(Decision::Start {
                task: pending.task.id,
                placement,
            });
        }
        if !view.running.has_preemptible() {
            return None;
        }
        for member in view.queue.members(pending.group) {
            let task = &view.tasks[&member.task];
            if limit_reached(
                view,
                pending.group,
                view.job_of(task),
                &self.projection.promised,
            )
            .is_some()
            {
                return None;
            }
            let (victims, placement) = choose_victims(&self.projection, |free| {
                let open =
                    self.claims
                        .open_to(pending, free.iter().enumerate(), may_backfill, view.now);
                self.projection.find(pending, open, view.now)
            })?;
            if !victims.is_empty() {
                return Some(Decision::Preempt {
                    victims,
                    for_task: task.id,
                });
            }
            self.projection.promise(task, placement, view.now);
            self.free = self.projection.free_with(&self.projection.bookings);
            self.large_enough.clear();
            self.claims.note_projection_changed();
        }
        None
    }

    /// Whether jobs that are being preempted make room for the task.
    pub fn has_promised(&self, task: TaskId) -> bool {
        self.projection
            .promised
            .iter()
            .any(|promised| promised.task == task)
    }

    /// A quick test that most of a long queue fails.
    fn could_start(&mut self, group: &'a Group, total: FreeTotal) -> bool {
        self.projection.view.running.has_preemptible()
            || (total.could_hold(group) && !self.large_enough(group).is_empty())
    }

    fn large_enough(&mut self, group: &'a Group) -> Rc<[usize]> {
        let nodes = self
            .large_enough
            .entry(&group.resources)
            .or_insert_with(|| {
                let fits = size_test(&group.resources, self.projection.view.settings);
                (0..self.free.len())
                    .filter(|&node| group.could_use(&self.free[node]) && fits(&self.free[node]))
                    .collect()
            });
        nodes.clone()
    }
}

fn is_within_limits(view: ClusterView, candidate: &Candidate) -> bool {
    let job = view.job_of(&view.tasks[&candidate.entry.task]);
    limit_reached(view, candidate.group, job, &[]).is_none()
}

/// Lower goes first: GPU jobs in the queue's order, and then the jobs that are smallest in CPUs times duration.
fn backfill_score(view: ClusterView, candidate: &Candidate, pending: &PendingTask) -> f64 {
    let group = candidate.group;
    if group.least.gpus > 0 || view.settings.policy != Policy::Default {
        return f64::MIN;
    }
    let cpu_seconds =
        f64::from(group.least.cpus) * pending.predicted.unwrap_or(view.settings.long_wait) as f64;
    let hours_waited = view.now.seconds_since(candidate.waiting_since) as f64 / 3600.0;
    cpu_seconds.log2() - hours_waited / HOURS_PER_HALVING
        + f64::from(group.nice) / NICE_PER_DOUBLING
}
