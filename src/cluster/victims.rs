//! Which preemptible jobs must yield: as few as will do, and of those the ones that lose the least work.

use super::{
    outlook::{Holding, Outlook, Spot},
    room::Room,
};
use crate::model::TaskId;
use std::{cmp::Reverse, collections::BTreeSet};

impl<'a> Outlook<'a> {
    /// `None` if the job would not fit even then. No victims, if those that are leaving already make room enough.
    pub fn victims(
        &self,
        find: impl Fn(Vec<Room<'a>>) -> Option<Spot>,
    ) -> Option<(Vec<TaskId>, Spot)> {
        let without = |gone: &BTreeSet<TaskId>| {
            let stays = |holding: &&Holding| {
                !holding.preemptible || !(holding.stopping || gone.contains(&holding.task))
            };
            find(self.rooms_with(self.holdings.iter().filter(stays)))
        };
        let all: BTreeSet<TaskId> = self
            .holdings
            .iter()
            .filter(|one| one.preemptible && !one.stopping)
            .map(|one| one.task)
            .collect();
        without(&all)?;
        let job = |task: &TaskId| &self.cluster.books.running[task];
        let mut by_age: Vec<TaskId> = all.iter().copied().collect();
        by_age.sort_by_key(|task| (job(task).since, *task));
        let mut by_size = by_age.clone();
        by_size.sort_by(|a, b| job(a).amount.worth.total_cmp(&job(b).amount.worth));
        let spare_in_turn = |order: &Vec<TaskId>| {
            let mut gone = all.clone();
            for task in order {
                gone.remove(task);
                gone.extend(without(&gone).is_none().then_some(*task));
            }
            gone
        };
        let lone = by_age.iter().rev().map(|&task| BTreeSet::from([task]));
        let few = [BTreeSet::new()]
            .into_iter()
            .chain(lone)
            .find(|gone| without(gone).is_some());
        let cost = |gone: &BTreeSet<TaskId>| {
            (
                gone.len(),
                Reverse(gone.iter().map(|task| job(task).since).min()),
            )
        };
        let gone = few.or_else(|| {
            [&by_age, &by_size]
                .map(spare_in_turn)
                .into_iter()
                .min_by_key(cost)
        })?;
        without(&gone).map(|spot| (gone.into_iter().collect(), spot))
    }
}
