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
    /// By node.
    pub streaks: BTreeMap<String, FailureStreak>,
    /// Failures on nodes that have since been rebooted or resumed. They say nothing about the script.
    pub excused: u64,
    /// The one task that may try the avoided places again.
    pub trial: Option<TaskId>,
    pub trials: u32,
    /// Both are set while a place is avoided.
    pub next_trial_at: Option<Time>,
    pub review_at: Option<Time>,
}

/// Tasks that failed quickly, one after another, on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailureStreak {
    pub place: Place,
    pub tasks: u64,
    /// When the first of them started.
    pub since: Time,
    pub last_failure_at: Time,
    pub is_avoided: bool,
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

impl ArrayFailures {
    pub fn avoided(&self) -> impl Iterator<Item = &FailureStreak> {
        self.streaks.values().filter(|streak| streak.is_avoided)
    }
}
