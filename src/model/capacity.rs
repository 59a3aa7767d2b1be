//! How many cards the lab had, and how many more its jobs wanted.

use super::Time;

/// Each figure is added up over the spell, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CapacitySpell {
    pub since: Time,
    pub until: Time,
    pub cards_in_service: u64,
    pub cards_waited_for: u64,
    /// The time in which a job waited while every card that fits it was taken.
    pub all_taken: u64,
}

impl CapacitySpell {
    pub fn starting_at(time: Time) -> CapacitySpell {
        CapacitySpell {
            since: time,
            until: time,
            ..CapacitySpell::default()
        }
    }
}
