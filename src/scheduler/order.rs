//! The order of the queue: boosted jobs, then those that have waited long, then fair share, then preemptible jobs.

use super::{
    queue::{Group, QueueEntry},
    view::ClusterView,
};
use crate::model::{BOOST, Policy, RuleKind, Tier, Time};
use std::{cmp::Ordering, collections::BTreeMap};

/// So many jobs of one user wait mostly for each other.
const JOBS_IN_A_SWEEP: u64 = 20;
/// So long a wait makes its owner's use count half.
const HOURS_PER_HALVING: f64 = 4.0;
/// So much `nice` makes its owner's use count double.
pub const NICE_PER_DOUBLING: f64 = 100.0;

/// The first task of a group, and what decides its turn.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub entry: QueueEntry,
    pub group: &'a Group,
    pub waiting_since: Time,
    pub tier: Tier,
    pub partition_priority: i32,
    /// Lower goes first.
    pub score: f64,
}

impl<'a> Candidate<'a> {
    pub fn new(
        view: ClusterView,
        entry: QueueEntry,
        group: &'a Group,
        recent_use: f64,
    ) -> Candidate<'a> {
        let waiting_since = view.blocked_times.waiting_since(entry, group);
        let is_in_a_sweep = view.queue.task_count_of(&group.user) >= JOBS_IN_A_SWEEP;
        let tier = if group.preemptible {
            Tier::Preemptible
        } else if is_boosted(view, &group.user, group.nice) {
            Tier::Boosted
        } else if is_overdue(view, waiting_since, group, is_in_a_sweep) {
            Tier::Overdue
        } else {
            Tier::Ordinary
        };
        let partitions = group.placement_request().partitions(view.settings);
        let partition_priority = partitions
            .map(|partition| partition.priority)
            .max()
            .unwrap_or(0);
        let mut score = score_on_arrival(view, &group.user, group.nice, recent_use);
        if !is_in_a_sweep {
            score -= view.now.seconds_since(waiting_since) as f64 / 3600.0 / HOURS_PER_HALVING;
        }
        Candidate {
            entry,
            group,
            waiting_since,
            tier,
            partition_priority,
            score,
        }
    }

    pub fn order(&self, other: &Candidate) -> Ordering {
        let within_tier = || match self.tier {
            Tier::Overdue => self.waiting_since.cmp(&other.waiting_since),
            _ => other
                .partition_priority
                .cmp(&self.partition_priority)
                .then(self.score.total_cmp(&other.score)),
        };
        self.tier
            .cmp(&other.tier)
            .then_with(within_tier)
            .then(self.entry.cmp(&other.entry))
    }

    /// Only what provably cannot delay it may pass.
    pub fn is_protected(&self) -> bool {
        self.tier <= Tier::Overdue
    }
}

pub fn is_boosted(view: ClusterView, user: &str, nice: i32) -> bool {
    nice <= BOOST || view.temporary_rule(user, RuleKind::Boost).is_some()
}

pub fn score_on_arrival(view: ClusterView, user: &str, nice: i32, recent_use: f64) -> f64 {
    // With the extra hour, weights and `nice` tell apart even those who have used nothing.
    let weighted_use = (recent_use + 1.0) / view.settings.weight_of(user);
    weighted_use.log2() + f64::from(nice) / NICE_PER_DOUBLING
}

/// One for each group, with the first to be tried first.
pub fn candidates(view: ClusterView<'_>) -> Vec<Candidate<'_>> {
    let by_arrival = |(entry, group): (QueueEntry, _)| Candidate {
        entry,
        group,
        waiting_since: entry.since,
        tier: Tier::Ordinary,
        partition_priority: 0,
        score: 0.0,
    };
    match view.settings.policy {
        Policy::Fifo => view.queue.firsts().take(1).map(by_arrival).collect(),
        Policy::Easy => view.queue.firsts().map(by_arrival).collect(),
        Policy::Default => {
            let mut recent_uses: BTreeMap<&str, f64> = BTreeMap::new();
            let mut candidates = Vec::new();
            for (entry, group) in view.queue.firsts() {
                let recent_use = *recent_uses
                    .entry(&group.user)
                    .or_insert_with(|| view.recent_use(&group.user));
                candidates.push(Candidate::new(view, entry, group, recent_use));
            }
            candidates.sort_unstable_by(Candidate::order);
            candidates
        }
    }
}

/// Someone whose like jobs keep starting is not starving. Otherwise a sweep that lasts for days would shut out everyone
/// who comes after it.
fn is_overdue(view: ClusterView, waiting_since: Time, group: &Group, is_in_a_sweep: bool) -> bool {
    let is_long_ago = |time: Time| view.now.seconds_since(time) >= view.settings.long_wait;
    if !is_long_ago(waiting_since) {
        return false;
    }
    let last_start = view
        .usage
        .last_start(&group.user, group.least.gpus, group.least.cpus);
    if last_start.is_none_or(is_long_ago) {
        return true;
    }
    group.least.gpus == 0 && !is_in_a_sweep
}
