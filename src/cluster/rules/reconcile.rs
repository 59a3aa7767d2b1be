//! The head's half of reconciliation. When a worker connects, what it reports is set against what is booked on its node.
//!
//! Afterwards the node has been told all that the head wants of it, whatever it missed while it was away.

use super::{array_failures, attempts, nodes, outcomes, signals, steps, verdicts, warnings};
use crate::{
    cluster::{order::OrderKind, rejection::Rejection, state::Cluster},
    model::{
        Archive, AttemptId, Cause, Control, Ending, Inventory, LaunchFailures, Node, NodeReport,
        Outcome, State, StepOutcome, StopKind,
    },
};
use std::collections::{BTreeMap, BTreeSet};

pub fn reconcile(
    cluster: &mut Cluster,
    name: &str,
    report: NodeReport,
    step_outcomes: &[StepOutcome],
    archive: &dyn Archive,
) -> Result<(), Rejection> {
    let live: BTreeSet<AttemptId> = report.live.iter().map(|(id, _)| *id).collect();
    let booked_before = booked_on(cluster, name);
    // An attempt that is not on record began after the backup that the head was restored from, and runs on.
    let mut given_up = Vec::new();
    for &id in live.difference(&booked_before) {
        if archive.has_attempt(id)? {
            given_up.push(id);
        }
    }

    // First, since the end of an attempt gives up on the steps that it has left.
    for outcome in step_outcomes {
        steps::record_outcome(cluster, name, outcome);
    }
    let has_rebooted = cluster
        .nodes
        .get(name)
        .is_some_and(|state| state.node.incarnation != report.incarnation);
    note_connection(cluster, name, &report, has_rebooted);
    for outcome in &report.ended {
        outcomes::record_outcome(cluster, name, outcome);
    }
    if has_rebooted {
        array_failures::excuse_node(cluster, name);
    }
    for id in given_up {
        cluster.tell_node(name, id, Control::Stop);
    }
    for id in booked_on(cluster, name) {
        if live.contains(&id) {
            repeat_wishes(cluster, name, id);
        } else {
            resolve_missing(cluster, name, id, has_rebooted);
        }
    }
    steps::repeat_orders(cluster, name);
    for id in booked_on(cluster, name) {
        signals::repeat(cluster, name, id);
    }
    Ok(())
}

fn booked_on(cluster: &Cluster, name: &str) -> BTreeSet<AttemptId> {
    cluster
        .nodes
        .get(name)
        .iter()
        .flat_map(|state| state.shares.keys())
        .copied()
        .collect()
}

fn note_connection(cluster: &mut Cluster, name: &str, report: &NodeReport, has_rebooted: bool) {
    if cluster.nodes.get(name).is_none() {
        let node = Node {
            name: name.to_string(),
            inventory: Inventory::default(),
            incarnation: String::new(),
            withdrawal: None,
            drained_gpus: BTreeMap::new(),
        };
        let now = cluster.now();
        cluster.nodes.add(node, now);
    }
    nodes::set_inventory(cluster, name, report.inventory.clone());
    cluster.nodes.edit_record(name, |node| {
        node.incarnation = report.incarnation.clone();
        // What a person decided stands until a person undoes it.
        node.withdrawal
            .take_if(|withdrawal| withdrawal.by.is_none());
    });
    cluster.nodes.edit_live(name, |state| {
        state.silent_since = None;
        state.capabilities = report.capabilities.clone();
        state.observation = report.observation.clone().without_arguments();
        state.unbooked = report
            .live
            .iter()
            .filter(|(id, _)| !state.shares.contains_key(id))
            .cloned()
            .collect();
        if has_rebooted {
            state.launch_failures = LaunchFailures::default();
        }
    });
    cluster.check_areas(name);
    nodes::send_areas(cluster, name);
}

/// For an attempt that the node runs.
fn repeat_wishes(cluster: &mut Cluster, name: &str, id: AttemptId) {
    let Some(attempt) = cluster.attempt(id.task) else {
        return;
    };
    if attempt.state != State::Completing {
        cluster.tell_node(name, id, Control::TimeLimit(attempt.time_limit));
        return warnings::repeat(cluster, name, id.task);
    }
    if attempt
        .stop
        .as_ref()
        .is_some_and(|stop| stop.kind == StopKind::Preempt)
    {
        cluster.tell_node(name, id, Control::Yield);
    }
    attempts::send_stop_cause(cluster, id.task, name);
    cluster.tell_node(name, id, Control::Stop);
}

/// For an attempt that is booked on the node, and that the node knows nothing of.
fn resolve_missing(cluster: &mut Cluster, name: &str, id: AttemptId, has_rebooted: bool) {
    let Some(attempt) = cluster.attempt(id.task) else {
        return;
    };
    let is_ending = attempt.state == State::Completing;
    let is_from_backup = cluster
        .restored_at()
        .is_some_and(|time| attempt.started_at < time);
    if is_from_backup && attempt.remote().is_some() {
        outcomes::give_up(cluster, name, id, Cause::EndedBeforeRestore);
    } else if is_from_backup && !is_ending {
        // It may have ended, and been acknowledged, since the backup.
        let verdict = verdicts::verdict(State::NodeFail, Cause::EndedBeforeRestore);
        cluster.edit_attempt(id.task, |attempt| attempt.verdict = Some(verdict));
        outcomes::release(cluster, name, &Outcome::unmeasured(id, Ending::Stopped));
    } else if has_rebooted {
        outcomes::give_up(
            cluster,
            name,
            id,
            Cause::NodeRebooted {
                node: name.to_string(),
            },
        );
    } else if is_ending {
        outcomes::release(cluster, name, &Outcome::unmeasured(id, Ending::Stopped));
    } else {
        launch_again(cluster, name, id);
    }
}

/// The node has not rebooted and has no trace of the attempt, so the launch never arrived.
fn launch_again(cluster: &mut Cluster, name: &str, id: AttemptId) {
    if cluster
        .attempt(id.task)
        .is_some_and(|attempt| attempt.first_node() == name && attempt.remote().is_none())
    {
        let now = cluster.now();
        cluster.edit_attempt(id.task, |attempt| attempt.started_at = now);
        let task = cluster.known_task(id.task);
        if let Some(step) = task
            .attempt
            .as_ref()
            .and_then(|attempt| attempts::batch_step(task, attempt))
        {
            cluster.steps.put(step);
        }
    }
    cluster.order(name, OrderKind::Launch(id));
}
