//! What each node will have free as the running jobs end, one after another.

use super::{
    free::FreeResources,
    projection::{Booking, Projection},
};
use crate::model::Time;

pub struct Timeline<'a> {
    /// When each booking that cannot be preempted ends, and on which node. The soonest is first.
    pub ends: Vec<(Time, usize)>,
    /// For each node, what it has free from when so many of `ends` have passed. The latest is first.
    stages: Vec<Vec<(usize, FreeResources<'a>)>>,
}

/// The moment from which a node has enough free.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Opening {
    /// How many of the timeline's ends must have passed.
    pub after_ends: usize,
    pub node: usize,
}

impl<'a> Timeline<'a> {
    /// Goes by time limits if it `is_strict`, and otherwise by predictions.
    pub fn of(projection: &Projection<'a>, is_strict: bool) -> Timeline<'a> {
        let end = |booking: &Booking| {
            if is_strict {
                booking.latest_end
            } else {
                booking.expected_end
            }
        };
        let mut bookings: Vec<&Booking> = projection
            .bookings
            .iter()
            .filter(|booking| !booking.preemptible)
            .collect();
        // Of those without an end the oldest go first, so that new jobs cannot move a claim about.
        bookings.sort_unstable_by_key(|booking| (end(booking), booking.since, booking.task));
        let mut nodes = projection.nodes.clone();
        let mut stages = vec![Vec::new(); nodes.len()];
        for (position, booking) in bookings.iter().enumerate().rev() {
            stages[booking.node].push((position + 1, nodes[booking.node].clone()));
            nodes[booking.node].take(&booking.share, booking.slice_mib);
        }
        for (stages, free) in stages.iter_mut().zip(nodes) {
            stages.push((0, free));
        }
        Timeline {
            ends: bookings
                .iter()
                .map(|booking| (end(booking), booking.node))
                .collect(),
            stages,
        }
    }

    /// One for each node that comes to pass the test. The soonest is first.
    pub fn openings(&self, has_enough: impl Fn(&FreeResources) -> bool) -> Vec<Opening> {
        let mut openings = Vec::new();
        for (node, stages) in self.stages.iter().enumerate() {
            if let Some(&(after_ends, _)) = stages.iter().rev().find(|(_, free)| has_enough(free)) {
                openings.push(Opening { after_ends, node });
            }
        }
        openings.sort_unstable();
        openings
    }

    pub fn free_after(&self, ends: usize, node: usize) -> &FreeResources<'a> {
        let stages = &self.stages[node];
        &stages[stages.partition_point(|(from, _)| *from > ends)].1
    }
}
