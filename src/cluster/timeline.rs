//! What each node will have free as the running jobs end, one after another.

use super::{
    outlook::{Holding, Outlook},
    room::Room,
};
use crate::model::Time;

pub struct Timeline<'a> {
    /// When each ordinary job's share ends, and in which room. The soonest is first.
    pub ends: Vec<(Time, usize)>,
    /// For each node, the room that it has from when so many of `ends` have passed. The latest is first.
    stages: Vec<Vec<(usize, Room<'a>)>>,
}

impl<'a> Timeline<'a> {
    /// Goes by time limits if it `is_strict`, and otherwise by predictions.
    pub fn of(outlook: &Outlook<'a>, is_strict: bool) -> Timeline<'a> {
        let end = |holding: &Holding| {
            if is_strict {
                holding.latest_end
            } else {
                holding.expected_end
            }
        };
        let mut holdings: Vec<&Holding> = outlook
            .holdings
            .iter()
            .filter(|one| !one.preemptible)
            .collect();
        // Of those without an end the oldest go first, so that new jobs cannot move a claim about.
        holdings.sort_unstable_by_key(|holding| (end(holding), holding.since, holding.task));
        let mut rooms = outlook.usable.clone();
        let mut stages = vec![Vec::new(); rooms.len()];
        for (position, holding) in holdings.iter().enumerate().rev() {
            stages[holding.room].push((position + 1, rooms[holding.room].clone()));
            rooms[holding.room].take(&holding.share, holding.slice);
        }
        for (stages, room) in stages.iter_mut().zip(rooms) {
            stages.push((0, room));
        }
        Timeline {
            ends: holdings
                .iter()
                .map(|holding| (end(holding), holding.room))
                .collect(),
            stages,
        }
    }

    /// Each node that comes to pass the test, after how many of `ends`. The soonest is first.
    pub fn openings(&self, test: impl Fn(&Room) -> bool) -> Vec<(usize, usize)> {
        let opening = |(node, stages): (usize, &Vec<(usize, Room)>)| {
            stages
                .iter()
                .rev()
                .find(|(_, room)| test(room))
                .map(|&(ended, _)| (ended, node))
        };
        let mut openings: Vec<_> = self.stages.iter().enumerate().filter_map(opening).collect();
        openings.sort_unstable();
        openings
    }

    /// A node's room once the first `ended` shares have.
    pub fn room(&self, node: usize, ended: usize) -> &Room<'a> {
        let stages = &self.stages[node];
        &stages[stages.partition_point(|(from, _)| *from > ended)].1
    }
}
