//! The times in which waiting tasks could not have started, which do not count as waiting. `blocked.rs` finds them.
//!
//! They are not stored, so after a restart of the head all earlier time counts.

use super::queue::{Group, QueueEntry};
use crate::model::Time;
use std::{collections::HashMap, ops::Range};

const SPELLS_KEPT: usize = 64;

pub struct BlockedTimes {
    pub(super) known_until: Time,
    /// Oldest first.
    spells: HashMap<Group, Vec<Range<Time>>>,
}

impl BlockedTimes {
    pub fn none_before(now: Time) -> BlockedTimes {
        BlockedTimes {
            known_until: now,
            spells: HashMap::new(),
        }
    }

    /// `groups` are all that wait, each with whether it has been blocked since `known_until`.
    pub(super) fn extended_to<'a>(
        &self,
        now: Time,
        groups: impl Iterator<Item = (&'a Group, bool)>,
    ) -> BlockedTimes {
        let mut extended = BlockedTimes::none_before(now);
        for (group, is_blocked) in groups {
            let mut spells = self.spells_of(group).to_vec();
            if is_blocked {
                let unbroken = spells.pop_if(|last| last.end == self.known_until);
                spells.push(unbroken.map_or(self.known_until, |last| last.start)..now);
                spells.drain(..spells.len().saturating_sub(SPELLS_KEPT));
            }
            if !spells.is_empty() {
                extended.spells.insert(group.clone(), spells);
            }
        }
        extended
    }

    fn spells_of(&self, group: &Group) -> &[Range<Time>] {
        self.spells.get(group).map_or(&[], Vec::as_slice)
    }

    /// When the task would have had to come, to have waited as long without a break.
    pub(super) fn waiting_since(&self, entry: QueueEntry, group: &Group) -> Time {
        let spells = self.spells_of(group).iter();
        let blocked_ms = spells.map(|spell| spell.end.millis_since(spell.start.max(entry.since)));
        entry.since.plus_millis(blocked_ms.sum())
    }
}
