//! Finds the waiting tasks that could not start however empty the lab was: they are over a limit, or their nodes are out of
//! service or reserved.

use super::{
    blocked_times::BlockedTimes,
    limits::limit_reached,
    projection::{PendingTask, Projection},
    view::ClusterView,
};
use crate::model::Time;

/// Waits matter by the hour, so a look each minute is enough.
const SECONDS_BETWEEN_LOOKS: u64 = 60;

/// Takes the cluster to have been as in `view` from the last look until `now`. `None` if no new look is due.
pub fn blocked_times_until(view: ClusterView, now: Time) -> Option<BlockedTimes> {
    let last_look = view.blocked_times.known_until;
    if now >= last_look && now.seconds_since(last_look) < SECONDS_BETWEEN_LOOKS {
        return None;
    }
    let all_is_open =
        view.reservations.is_empty() && view.nodes.values().all(|state| state.is_in_service());
    let projection = (!all_is_open && !view.queue.is_empty()).then(|| Projection::of(view));
    let groups = view.queue.firsts().map(|(entry, group)| {
        let has_no_place = |projection: &Projection| {
            let pending = PendingTask::of(view, entry.task, group);
            projection
                .find(&pending, projection.nodes.clone(), view.now)
                .is_none()
        };
        let is_over_limit =
            limit_reached(view, group, view.job_of(&view.tasks[&entry.task]), &[]).is_some();
        (
            group,
            is_over_limit || projection.as_ref().is_some_and(has_no_place),
        )
    });
    Some(view.blocked_times.extended_to(now, groups))
}
