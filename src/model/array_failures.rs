//! Where an array's tasks have been failing right after they start. `cluster/rules/array_failures.rs` has the rules.

use super::{TaskId, Time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A node, or some of its GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub node: String,
    /// Empty for the whole node.
    pub gpus: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArrayFailures {
    /// No two of their places overlap.
    pub streaks: Vec<FailureStreak>,
    /// Failures that say nothing about the script, such as those on a node that has since been rebooted.
    pub excused: u64,
    /// The one task that may try the avoided places again.
    pub trial: Option<TaskId>,
    pub trials: u32,
    /// Both are set while a place is avoided.
    pub next_trial_at: Option<Time>,
    pub review_at: Option<Time>,
}

/// Tasks that failed quickly, one after another, in one place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailureStreak {
    pub place: Place,
    pub tasks: u64,
    /// When the first of them started.
    pub since: Time,
    pub last_failure_at: Time,
    pub is_avoided: bool,
    /// Tasks have since worked on other GPUs of the node, so the node as a whole is not to blame.
    pub node_works: bool,
    /// Of tasks that started after the last failure.
    pub successes_elsewhere: u32,
    pub is_reported: bool,
}

impl Place {
    pub fn whole(node: String) -> Place {
        Place {
            node,
            gpus: Vec::new(),
        }
    }

    pub fn is_all_of(&self, node: &str) -> bool {
        self.node == node && self.gpus.is_empty()
    }

    pub fn has_gpu(&self, node: &str, index: u32) -> bool {
        self.node == node && self.gpus.contains(&index)
    }

    pub fn overlaps(&self, other: &Place) -> bool {
        self.is_all_of(&other.node)
            || other.is_all_of(&self.node)
            || other
                .gpus
                .iter()
                .any(|&index| self.has_gpu(&other.node, index))
    }
}

impl FailureStreak {
    /// For another streak on the same node.
    pub fn absorb(&mut self, other: &FailureStreak) {
        self.place.gpus.extend(&other.place.gpus);
        self.place.gpus.sort_unstable();
        self.place.gpus.dedup();
        self.tasks += other.tasks;
        self.since = self.since.min(other.since);
        self.is_avoided |= other.is_avoided;
        self.is_reported |= other.is_reported;
    }
}

impl ArrayFailures {
    /// The streaks whose places are avoided, joined into one for each node.
    pub fn avoided(&self) -> Vec<FailureStreak> {
        let mut by_node = BTreeMap::<&str, FailureStreak>::new();
        for streak in self.streaks.iter().filter(|streak| streak.is_avoided) {
            by_node
                .entry(&streak.place.node)
                .and_modify(|joined| joined.absorb(streak))
                .or_insert_with(|| streak.clone());
        }
        by_node.into_values().collect()
    }
}
