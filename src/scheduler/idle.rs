//! Which waiting tasks would start if the jobs that leave their GPUs idle were ended.

use super::{
    limits::limit_reached,
    order::candidates,
    projection::{PendingTask, Projection},
    view::ClusterView,
};
use crate::model::TaskId;
use std::collections::BTreeMap;

/// For each of the idle tasks that is in someone's way, the waiting task that would take its place.
pub fn waiting_for_idle_tasks(view: ClusterView, idle: &[TaskId]) -> BTreeMap<TaskId, TaskId> {
    let mut waiting = BTreeMap::new();
    if idle.is_empty() {
        return waiting;
    }
    let mut projection = Projection::of(view);
    // What is ending, or can be preempted, makes room by itself.
    projection
        .bookings
        .retain(|booking| !booking.stopping && !booking.preemptible);
    for candidate in candidates(view)
        .iter()
        .filter(|one| one.group.least.gpus > 0 && !one.group.preemptible)
    {
        let pending = PendingTask::of(view, candidate.entry.task, candidate.group);
        for member in view
            .queue
            .members(candidate.group)
            .take(idle.len() + view.running.count())
        {
            let task = &view.tasks[&member.task];
            let find_without = |ended: &[TaskId]| {
                let staying = projection
                    .bookings
                    .iter()
                    .filter(|booking| !ended.contains(&booking.task));
                projection.find(&pending, projection.free_with(staying), view.now)
            };
            if limit_reached(
                view,
                candidate.group,
                view.job_of(task),
                &projection.promised,
            )
            .is_some()
            {
                break;
            }
            let mut ended: Vec<TaskId> = idle
                .iter()
                .copied()
                .filter(|task| !waiting.contains_key(task))
                .collect();
            let Some(mut placement) = find_without(&ended) else {
                break;
            };
            for spared in ended.clone() {
                let fewer: Vec<TaskId> = ended
                    .iter()
                    .copied()
                    .filter(|&other| other != spared)
                    .collect();
                if let Some(found) = find_without(&fewer) {
                    ended = fewer;
                    placement = found;
                }
            }
            waiting.extend(ended.iter().map(|&idle| (idle, task.id)));
            projection
                .bookings
                .retain(|booking| !ended.contains(&booking.task));
            projection.promise(task, placement, view.now);
        }
    }
    waiting
}
