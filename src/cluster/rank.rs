//! The order of the queue: boosted jobs, then those that have waited long, then fair share, then preemptible ones.

use super::{
    Cluster,
    queue::{Group, Place},
};
use crate::model::{BOOST, Policy, Tier, Time};
use std::{cmp::Ordering, collections::BTreeMap};

/// So many like jobs of one user wait mostly for each other.
const SWEEP: usize = 20;
/// So much `nice` makes its owner's use count double.
const NICE_PER_DOUBLING: f64 = 100.0;

/// The first task of a group, and what decides its turn.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub place: Place,
    pub group: &'a Group,
    pub tier: Tier,
    pub partition_priority: i32,
    /// Lower goes first.
    pub score: f64,
}

impl Candidate<'_> {
    pub fn order(&self, other: &Candidate) -> Ordering {
        let within_tier = || match self.tier {
            Tier::Overdue => self.place.since.cmp(&other.place.since),
            _ => other
                .partition_priority
                .cmp(&self.partition_priority)
                .then(self.score.total_cmp(&other.score)),
        };
        self.tier
            .cmp(&other.tier)
            .then_with(within_tier)
            .then(self.place.cmp(&other.place))
    }

    /// Only what provably cannot delay it may pass.
    pub fn is_protected(&self) -> bool {
        self.tier <= Tier::Overdue
    }
}

impl Cluster {
    pub(super) fn ranked(&self) -> Vec<Candidate<'_>> {
        let mut uses: BTreeMap<&str, f64> = BTreeMap::new();
        let plain = |(place, group)| Candidate {
            place,
            group,
            tier: Tier::Ordinary,
            partition_priority: 0,
            score: 0.0,
        };
        match self.settings.policy {
            Policy::Fifo => return self.queue.firsts().take(1).map(plain).collect(),
            Policy::Easy => return self.queue.firsts().map(plain).collect(),
            Policy::Default => {}
        }
        let mut ranked: Vec<Candidate> = (self.queue.firsts())
            .map(|(place, group)| {
                self.rank(
                    place,
                    group,
                    *uses
                        .entry(&group.user)
                        .or_insert_with(|| self.recent_use(&group.user)),
                )
            })
            .collect();
        ranked.sort_unstable_by(Candidate::order);
        ranked
    }

    pub(super) fn rank<'a>(
        &self,
        place: Place,
        group: &'a Group,
        recent_use: f64,
    ) -> Candidate<'a> {
        let tier = match group {
            _ if group.preemptible => Tier::Preemptible,
            _ if group.nice <= BOOST => Tier::Boosted,
            _ if self.is_overdue(place, group) => Tier::Overdue,
            _ => Tier::Ordinary,
        };
        let partition_priority = self
            .partitions_for(&group.resources, &group.user)
            .map(|partition| partition.priority)
            .max();
        // With the extra hour, weights and `nice` tell apart even those who have used nothing.
        let score = ((recent_use + 1.0) / self.settings.weight_of(&group.user)).log2()
            + f64::from(group.nice) / NICE_PER_DOUBLING;
        Candidate {
            place,
            group,
            tier,
            partition_priority: partition_priority.unwrap_or(0),
            score,
        }
    }

    /// Someone whose like jobs keep starting is not starving. Otherwise a sweep that lasts for days would shut out
    /// everyone who comes after it.
    fn is_overdue(&self, place: Place, group: &Group) -> bool {
        let is_long_ago = |time: Time| self.now.seconds_since(time) >= self.settings.long_wait;
        let is_served = || {
            self.books
                .last_served(&group.user, group.gpus, group.cpus)
                .is_some_and(|at| !is_long_ago(at))
        };
        is_long_ago(place.since)
            && !(is_served()
                && (group.gpus > 0 || self.queue.members(group).nth(SWEEP - 1).is_some()))
    }
}
