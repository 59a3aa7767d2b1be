//! Whether a running task may have a longer time limit. It must pass what a start must: limits, reservations and claims.

use super::{
    limits::{Exceeded, limit_passed_by},
    order::{Candidate, is_boosted, score_on_arrival},
    plan::Plan,
    projection::{Booking, UNKNOWN},
    running::RunningTask,
    view::ClusterView,
};
use crate::model::{Request, Reservation, Task, TaskId, TaskName, Tier, Time};
use std::cell::OnceCell;

/// `longest` is the longest time limit that it leaves room for, in seconds.
#[derive(Clone, Debug)]
pub enum ExtensionObstacle {
    Limit(Exceeded, Time),
    Reservation {
        reservation: Reservation,
        longest: u64,
    },
    Claim {
        by: TaskName,
        longest: u64,
    },
}

/// Plans at most once, however many tasks it is asked about.
pub struct ExtensionCheck<'a> {
    view: ClusterView<'a>,
    plan: OnceCell<Plan<'a>>,
}

impl<'a> ExtensionCheck<'a> {
    pub fn new(view: ClusterView<'a>) -> ExtensionCheck<'a> {
        ExtensionCheck {
            view,
            plan: OnceCell::new(),
        }
    }

    /// `None` also if the task does not run, or the new request gives it no more time.
    pub fn obstacle(&self, task: &Task, new: &Request) -> Option<ExtensionObstacle> {
        let view = self.view;
        let running = view.running.get(task.id)?;
        let old_end = running.since.plus_seconds(running.limit?);
        let new_limit = view
            .settings
            .time_limit(new, &running.partition, running.since);
        let new_end = new_limit.map_or(UNKNOWN, |seconds| running.since.plus_seconds(seconds));
        if new_end <= old_end {
            return None;
        }
        if let Some(exceeded) = limit_passed_by(view, running) {
            return Some(ExtensionObstacle::Limit(exceeded, view.now));
        }
        let plan = self.plan.get_or_init(|| Plan::complete(view));
        let longest_until = |end: Time| end.max(old_end).seconds_since(running.since);
        let mut bookings = plan
            .projection
            .bookings
            .iter()
            .filter(|booking| booking.task == task.id);
        bookings.find_map(|booking| {
            let is_in_the_way = |reservation: &&Reservation| {
                reservation.shuts_out(&running.user, old_end, new_end)
                    && !(running.preemptible && reservation.is_lent_to_preemptible_jobs())
                    && covers(reservation, booking)
            };
            let reservations = plan.projection.reservations.iter().filter(is_in_the_way);
            if let Some(reservation) = reservations.min_by_key(|reservation| reservation.from) {
                return Some(ExtensionObstacle::Reservation {
                    longest: longest_until(reservation.from),
                    reservation: reservation.clone(),
                });
            }
            let claim = plan
                .claims
                .on(booking.node)
                .filter(|_| !running.preemptible)?;
            let counted_end = if claim.is_strict {
                booking.latest_end
            } else {
                booking.expected_end
            };
            let would_delay = counted_end <= claim.at
                && new_end > claim.at
                && !claim.leaves_room_for(booking.node, &booking.share);
            (would_delay && self.goes_first(claim.task, task, running)).then(|| {
                ExtensionObstacle::Claim {
                    by: view.name_of(claim.task),
                    longest: longest_until(claim.at),
                }
            })
        })
    }

    /// Whether another user's waiting task would go before the running one, if that were submitted now.
    fn goes_first(&self, waiting: TaskId, task: &Task, running: &RunningTask) -> bool {
        let view = self.view;
        let Some((entry, group)) = view.queue.find(waiting) else {
            return false;
        };
        let other = Candidate::new(view, entry, group, view.recent_use(&group.user));
        let nice = task.request.nice;
        let partition = view.settings.partition(&running.partition);
        let own = Candidate {
            tier: if is_boosted(view, &running.user, nice) {
                Tier::Boosted
            } else {
                Tier::Ordinary
            },
            partition_priority: partition.map_or(0, |partition| partition.priority),
            score: score_on_arrival(view, &running.user, nice, view.recent_use(&running.user)),
            ..other
        };
        group.user != running.user && other.order(&own).is_le()
    }
}

fn covers(reservation: &Reservation, booking: &Booking) -> bool {
    let share = &booking.share;
    reservation.nodes.contains(&share.node)
        && (reservation.gpus.is_empty()
            || share
                .gpus
                .iter()
                .any(|index| reservation.gpus.contains(index)))
}
