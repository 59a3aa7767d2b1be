//! Which preemptible jobs must stop for another: as few as will do, and of those the ones that lose the least work.

use super::{
    free::FreeResources,
    placement::Placement,
    projection::{Booking, Projection},
    running::RunningTask,
};
use crate::model::TaskId;
use std::{cmp::Reverse, collections::BTreeSet};

/// `find` says where the waiting task fits in what is free. The answer is `None` if it would not fit even without any
/// preemptible job, and has no victims if those that are stopping already make room enough.
pub fn choose_victims<'a>(
    projection: &Projection<'a>,
    find: impl Fn(Vec<FreeResources<'a>>) -> Option<Placement>,
) -> Option<(Vec<TaskId>, Placement)> {
    let find_without = |victims: &BTreeSet<TaskId>| {
        let goes = |booking: &Booking| {
            booking.preemptible && (booking.stopping || victims.contains(&booking.task))
        };
        find(projection.free_with(projection.bookings.iter().filter(|booking| !goes(booking))))
    };
    let preemptible = projection
        .bookings
        .iter()
        .filter(|booking| booking.preemptible && !booking.stopping);
    let all: BTreeSet<TaskId> = preemptible.map(|booking| booking.task).collect();
    find_without(&all)?;

    if let Some(placement) = find_without(&BTreeSet::new()) {
        return Some((Vec::new(), placement));
    }
    let running = projection.view.running;
    let mut oldest_first: Vec<&RunningTask> =
        all.iter().filter_map(|&task| running.get(task)).collect();
    oldest_first.sort_by_key(|running| (running.since, running.task));
    for youngest in oldest_first.iter().rev() {
        if let Some(placement) = find_without(&BTreeSet::from([youngest.task])) {
            return Some((vec![youngest.task], placement));
        }
    }

    // Several must go. Start from all of them, and spare each in turn that can be spared.
    let spare_in_turn = |order: &Vec<&RunningTask>| {
        let mut victims = all.clone();
        for running in order {
            victims.remove(&running.task);
            if find_without(&victims).is_none() {
                victims.insert(running.task);
            }
        }
        victims
    };
    let mut smallest_first = oldest_first.clone();
    smallest_first.sort_by(|a, b| a.amount.cpu_equivalent.total_cmp(&b.amount.cpu_equivalent));
    let cost = |victims: &BTreeSet<TaskId>| {
        let oldest_start = victims
            .iter()
            .filter_map(|&task| Some(running.get(task)?.since))
            .min();
        (victims.len(), Reverse(oldest_start))
    };
    let victims = [&oldest_first, &smallest_first]
        .map(spare_in_turn)
        .into_iter()
        .min_by_key(cost)?;
    let placement = find_without(&victims)?;
    Some((victims.into_iter().collect(), placement))
}
