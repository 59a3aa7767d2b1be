//! Keeps a task away from nodes that could not launch it, for a time that grows with each failure there. A task never
//! avoids so many nodes that it could not run.

use crate::{
    cluster::state::Cluster,
    model::{AvoidedNode, Ending, JobId, Place, State, Task, TaskId, Time, limits},
    scheduler::{PlacementRequest, check_feasible},
};

const FIRST_PAUSE_SECONDS: u64 = 5;
const LONGEST_PAUSE_SECONDS: u64 = 6 * 3600;

/// After a launch that failed, says whether the task goes back into the queue.
pub fn may_try_again(cluster: &mut Cluster, id: TaskId, node: &str, ending: &Ending) -> bool {
    if matches!(ending, Ending::Declined(_)) {
        return true;
    }
    let now = cluster.now();
    let was_faulty = matches!(ending, Ending::BadNode(_));
    let mut task = cluster.known_task(id).clone();
    if task.indices.is_some() && !was_faulty {
        // The rest of the array need not find that out one by one.
        let folder = task.request.chdir.as_deref();
        change_for_pending(cluster, task.job, folder, |avoided| {
            note_failure(avoided, node, false, now)
        });
    }
    note_failure(&mut task.avoided, node, was_faulty, now);
    // A node's fault may have passed, so it does not make a missing folder final.
    if can_run_without(cluster, &task, |avoided| was_faulty || !avoided.was_faulty) {
        cluster.edit_task(id, |stored| stored.avoided = task.avoided);
        return true;
    }
    cluster.edit_task(id, |task| task.node_failures += 1);
    was_faulty && cluster.known_task(id).node_failures <= limits::AUTOMATIC_REQUEUES
}

/// The task has failed on the node. It keeps away until then, if another could run it.
pub fn avoid_for_retry(cluster: &mut Cluster, id: TaskId, node: &str, until: Time) {
    let mut task = cluster.known_task(id).clone();
    task.avoided
        .retain(|avoided| !avoided.is_for_retry && avoided.node != node);
    task.avoided.push(AvoidedNode {
        node: node.to_string(),
        until: Some(until),
        failures: 0,
        was_faulty: true,
        is_for_retry: true,
    });
    if can_run_without(cluster, &task, |_| true) {
        cluster.edit_task(id, |stored| stored.avoided = task.avoided);
    }
}

/// For a new job, and nodes that have said that they lack its folder or account.
pub fn avoid_for_good(cluster: &mut Cluster, job: JobId, nodes: &[String]) {
    let folder = cluster.known_task(job).request.chdir.clone();
    let for_good = |node: &String| AvoidedNode {
        node: node.clone(),
        ..AvoidedNode::default()
    };
    change_for_pending(cluster, job, folder.as_deref(), |avoided| {
        avoided.extend(nodes.iter().map(for_good))
    });
}

/// Tasks that were sent to the node together fail together, which counts as once.
fn note_failure(avoided: &mut Vec<AvoidedNode>, node: &str, was_faulty: bool, now: Time) {
    let earlier = avoided.iter().find(|avoided| avoided.node == node);
    if earlier.is_some_and(|earlier| earlier.until.is_none_or(|until| until > now)) {
        return;
    }
    let failures = earlier.map_or(0, |earlier| earlier.failures);
    let pause = FIRST_PAUSE_SECONDS
        .saturating_mul(4_u64.saturating_pow(failures))
        .min(LONGEST_PAUSE_SECONDS);
    let until = Some(now.plus_seconds(pause));
    avoided.retain(|avoided| avoided.node != node);
    avoided.push(AvoidedNode {
        node: node.to_string(),
        until,
        failures: failures + 1,
        was_faulty,
        is_for_retry: false,
    });
}

/// Changes what the job's pending tasks in `folder` avoid, if that leaves them somewhere to run.
fn change_for_pending(
    cluster: &mut Cluster,
    job: JobId,
    folder: Option<&str>,
    change: impl Fn(&mut Vec<AvoidedNode>),
) {
    let is_concerned =
        |task: &&Task| task.state == State::Pending && task.request.chdir.as_deref() == folder;
    let pending: Vec<Task> = cluster
        .tasks_of(job, None)
        .filter(is_concerned)
        .cloned()
        .collect();
    for mut task in pending {
        change(&mut task.avoided);
        let is_new = task.avoided != cluster.known_task(task.id).avoided;
        if is_new && can_run_without(cluster, &task, |avoided| !avoided.was_faulty) {
            cluster.edit_task(task.id, |stored| stored.avoided = task.avoided);
        }
    }
}

/// Whether it could run without those of its avoided nodes that `counts` picks.
fn can_run_without(cluster: &Cluster, task: &Task, counts: impl Fn(&AvoidedNode) -> bool) -> bool {
    let view = cluster.view();
    let avoided: Vec<Place> = task
        .avoided
        .iter()
        .filter(|one| counts(one))
        .map(|one| Place::whole(one.node.clone()))
        .collect();
    let request = PlacementRequest::of(&task.request.resources, &view.job_of(task).user);
    check_feasible(
        view,
        PlacementRequest {
            avoided: &avoided,
            ..request
        },
    )
    .is_ok()
}
