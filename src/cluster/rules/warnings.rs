//! Warnings for the owner of a running job. Each goes into its event log, and to its nodes for its terminals and output.

use crate::{
    cluster::{order::OrderKind, state::Cluster},
    model::{Capability, EventKind, Task, TaskId},
};

/// How much longer a limit is that a warning suggests.
const SUGGESTED_EXTENSION_SECONDS: u64 = 4 * 3600;

pub fn give(cluster: &mut Cluster, id: TaskId, warning: EventKind) {
    let shares = cluster
        .attempt(id)
        .into_iter()
        .flat_map(|attempt| &attempt.allocation);
    for node in Vec::from_iter(shares.map(|share| share.node.clone())) {
        send(cluster, &node, id, warning.clone());
    }
    cluster.log(id, None, warning);
}

fn send(cluster: &mut Cluster, node: &str, id: TaskId, warning: EventKind) {
    if let Some(attempt) = cluster.attempt(id)
        && let Some(state) = cluster.nodes.get(node)
        && state.capabilities.contains(&Capability::InteractiveAccess)
    {
        cluster.order(node, OrderKind::Warn(attempt.id, warning));
    }
}

/// `None` unless the task is a kept shell or a notebook that is near its time limit.
pub fn of_time_limit(cluster: &Cluster, task: &Task) -> Option<EventKind> {
    task.time_warning_at().filter(|&at| at <= cluster.now())?;
    let attempt = task.attempt.as_ref()?;
    let limit = attempt.time_limit?;
    let partition = cluster.settings().partition(&attempt.partition);
    let most = partition.and_then(|partition| partition.max_time);
    let longer = (limit + SUGGESTED_EXTENSION_SECONDS).min(most.unwrap_or(u64::MAX));
    Some(EventKind::TimeWarning {
        job: task.label(),
        limit,
        left: attempt
            .started_at
            .plus_seconds(limit)
            .seconds_since(cluster.now()),
        longer: (longer > limit && task.request.deadline.is_none()).then_some(longer),
    })
}

pub fn give_those_due(cluster: &mut Cluster) {
    for id in cluster.take_due_time_warnings() {
        if let Some(warning) = of_time_limit(cluster, cluster.known_task(id)) {
            give(cluster, id, warning);
        }
    }
}

/// For a node that has connected, and may have missed it.
pub fn repeat(cluster: &mut Cluster, node: &str, id: TaskId) {
    if let Some(warning) = of_time_limit(cluster, cluster.known_task(id)) {
        send(cluster, node, id, warning);
    }
}
