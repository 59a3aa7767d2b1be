//! Starts attempts, and tells their nodes to stop them. `outcomes.rs` ends them, once the nodes have reported.

use crate::{
    cluster::{order::OrderKind, state::Cluster},
    model::{
        Attempt, AttemptId, Control, EventKind, IndexSet, NodeAllocation, State, Step, Stop,
        StopKind, Task, TaskId, Usage,
    },
    scheduler::Placement,
};
use std::ops::Range;

/// Above Lightning's own ports, and below torchrun's and those that the kernel hands out.
const PORTS: Range<u16> = 25_000..29_400;

/// Gives the first of the task's indices a task of its own, and returns the id of that.
pub(super) fn split_off_first(cluster: &mut Cluster, id: TaskId) -> Option<TaskId> {
    let indices = cluster.known_task(id).indices.as_ref();
    let first = indices.and_then(IndexSet::first).map(IndexSet::one);
    cluster.split_off(id, first.as_ref())
}

pub(super) fn new_attempt(
    cluster: &Cluster,
    task: &Task,
    partition: String,
    allocation: Vec<NodeAllocation>,
) -> Attempt {
    Attempt {
        id: next_attempt_id(cluster, task),
        state: State::Running,
        time_limit: cluster
            .settings()
            .time_limit(&task.request, &partition, cluster.now()),
        partition,
        allocation,
        queued_at: task.queued_at.max(task.eligible_at().unwrap_or_default()),
        started_at: cluster.now(),
        ended_at: None,
        request: None,
        stop: None,
        signals: Vec::new(),
        verdict: None,
        exit: None,
        usage: Usage::default(),
    }
}

/// Starts the task, or the first of its indices.
pub fn start(cluster: &mut Cluster, id: TaskId, placement: Placement) {
    let Some(id) = split_off_first(cluster, id) else {
        return;
    };
    let Placement {
        partition,
        mut allocation,
    } = placement;
    let port = free_port(cluster, id, &allocation);
    for share in &mut allocation {
        share.port = port;
    }
    let task = cluster.known_task(id);
    let attempt = new_attempt(cluster, task, partition, allocation);
    if let Some(step) = batch_step(task, &attempt) {
        cluster.steps.put(step);
    }
    for share in &attempt.allocation {
        cluster.order(&share.node, OrderKind::Launch(attempt.id));
    }
    cluster.log(id, None, EventKind::Started(attempt.node_list()));
    cluster.edit_task(id, |task| {
        task.state = State::Running;
        task.attempts = attempt.id.number;
        task.attempt = Some(attempt.into());
    });
}

/// After a restore, a node may still run an attempt of the task that the head has no record of.
pub(super) fn next_attempt_id(cluster: &Cluster, task: &Task) -> AttemptId {
    let unbooked = cluster
        .nodes()
        .flat_map(|state| state.unbooked.keys())
        .filter(|other| other.task == task.id);
    let last = unbooked
        .map(|other| other.number)
        .fold(task.attempts, u32::max);
    AttemptId {
        task: task.id,
        number: last + 1,
    }
}

/// One that no other job on any of the nodes has.
fn free_port(cluster: &Cluster, id: TaskId, allocation: &[NodeAllocation]) -> Option<u16> {
    let nodes = allocation
        .iter()
        .filter_map(|share| cluster.nodes.get(&share.node));
    let taken: Vec<u16> = nodes
        .flat_map(|state| state.shares.values())
        .filter_map(|share| share.port)
        .collect();
    let mut ports = PORTS
        .cycle()
        .skip((id % PORTS.len() as u64) as usize)
        .take(PORTS.len());
    ports.find(|port| !taken.contains(port))
}

/// The step that stands for the script. An interactive job has none, and a forwarded one has it elsewhere.
pub fn batch_step(task: &Task, attempt: &Attempt) -> Option<Step> {
    if task.request.interactive || attempt.remote().is_some() {
        return None;
    }
    let first = attempt.allocation.first()?;
    Some(Step {
        attempt: attempt.id,
        number: None,
        name: "batch".to_string(),
        state: attempt.state,
        layout: vec![NodeAllocation {
            ranks: 1,
            released: false,
            ..first.clone()
        }],
        started_at: attempt.started_at,
        ended_at: attempt.ended_at,
        exit: attempt.exit,
        usage: attempt.usage.clone(),
        plan: None,
    })
}

/// Tells the nodes to end a running task. What that comes to is decided once they have reported.
pub fn stop(cluster: &mut Cluster, id: TaskId, stop: Stop) {
    cluster.log(
        id,
        stop.by.as_deref(),
        EventKind::Stopping(stop.cause.clone()),
    );
    if stop.kind == StopKind::Preempt {
        cluster.tell_nodes(id, &Control::Yield);
    }
    cluster.edit_attempt(id, |attempt| {
        attempt.stop = Some(match attempt.stop.take() {
            Some(earlier) if earlier.kind == StopKind::Cancel => earlier,
            // The job only reacts to being stopped, so the cause is still the first.
            Some(earlier) if stop.kind == StopKind::OwnRequeue => Stop {
                kind: stop.kind,
                ..earlier
            },
            _ => stop,
        });
    });
    begin_completing(cluster, id);
}

/// The attempt is ending, so it is stopped on every node that still has it.
pub fn begin_completing(cluster: &mut Cluster, id: TaskId) {
    cluster.edit_task(id, |task| {
        task.state = State::Completing;
        if let Some(attempt) = &mut task.attempt {
            attempt.state = State::Completing;
        }
    });
    if let Some(node) = cluster
        .attempt(id)
        .map(|attempt| attempt.first_node().to_string())
    {
        send_stop_cause(cluster, id, &node);
    }
    cluster.tell_nodes(id, &Control::Stop);
}

/// If the task's script still runs on this node, tells it why that is to stop.
pub fn send_stop_cause(cluster: &mut Cluster, id: TaskId, node: &str) {
    let Some(attempt) = cluster.attempt(id) else {
        return;
    };
    let first = &attempt.allocation[0];
    let runs_script = first.node == node && !first.released && attempt.exit.is_none();
    if runs_script && let Some(cause) = attempt.cause() {
        cluster.tell_node(node, attempt.id, Control::StopCause(cause.clone()));
    }
}
