//! Signals for running jobs and steps. Each is stored, since a connection can break without anyone noticing at once.

use crate::{
    cluster::{
        order::OrderKind,
        rejection::{Rejection, UrgentCommand},
        state::Cluster,
    },
    model::{
        AttemptId, Control, NodeAllocation, SentSignal, SignalTarget, StepOrder, Task, TaskId,
    },
};

/// Far more than are sent in the half minute that it takes to notice a broken connection.
const SIGNALS_KEPT: usize = 64;

/// Rejects a command whose moment may pass before a node is back.
pub fn check_reachable(
    cluster: &Cluster,
    task: &Task,
    allocation: &[NodeAllocation],
    command: UrgentCommand,
) -> Result<(), Rejection> {
    match cluster.view().silent_node_among(allocation) {
        Some(node) => Err(Rejection::NodeUnreachable {
            job: task.label(),
            node,
            command,
        }),
        None => Ok(()),
    }
}

/// Every node of the attempt gets it, even one without the step, so that all count alike.
pub fn send(
    cluster: &mut Cluster,
    id: TaskId,
    signal: i32,
    target: SignalTarget,
    step: Option<u32>,
) {
    cluster.edit_attempt(id, |attempt| {
        let number = attempt.signals.last().map_or(0, |last| last.number) + 1;
        attempt.signals.push(SentSignal {
            number,
            signal,
            target,
            step,
        });
        if attempt.signals.len() > SIGNALS_KEPT {
            attempt.signals.remove(0);
        }
    });
    let control = match step {
        Some(number) => Control::Step(number, StepOrder::Signal(signal)),
        None => Control::Signal { signal, target },
    };
    cluster.tell_nodes(id, &control);
}

/// For a node that has connected, and may have missed some.
pub fn repeat(cluster: &mut Cluster, node: &str, id: AttemptId) {
    // One that is still to be sent would overtake those that were missed.
    cluster.drop_orders(|order| match &order.kind {
        OrderKind::Control(attempt, control) => {
            order.node == node && *attempt == id && control.is_signal()
        }
        _ => false,
    });
    for signal in cluster
        .attempt(id.task)
        .map(|attempt| attempt.signals.clone())
        .unwrap_or_default()
    {
        cluster.tell_node(node, id, Control::MissedSignal(signal));
    }
}
