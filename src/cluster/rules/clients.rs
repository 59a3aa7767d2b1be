//! Ends interactive jobs and steps that have had no client for the whole grace period.

use super::{attempts, steps, tasks};
use crate::{
    cluster::{
        command::{Client, ClientTarget},
        state::Cluster,
        tables::Absence,
    },
    model::{Cause, StepId, Stop, StopKind},
};
use std::collections::BTreeMap;

/// However short the configured grace is, a client needs time to attach to what it has just started.
const SHORTEST_GRACE_MS: u64 = 2000;

/// `seen` are the clients that have been attached at any time in the last `elapsed_ms`.
pub fn check(cluster: &mut Cluster, seen: &[Client], elapsed_ms: u64) {
    let seen: BTreeMap<ClientTarget, &Client> =
        seen.iter().map(|client| (client.target, client)).collect();
    let grace_ms = cluster
        .settings()
        .reattach_grace
        .saturating_mul(1000)
        .max(SHORTEST_GRACE_MS);
    let mut absences = Vec::new();
    for first in needed_clients(cluster) {
        let known = cluster.clients.absence(first.target).cloned();
        let mut absence = known.unwrap_or(Absence {
            relay: first.relay,
            millis: 0,
        });
        if let Some(client) = seen.get(&first.target) {
            absence = Absence {
                relay: client.relay.clone(),
                millis: 0,
            };
        } else if is_cut_off(cluster, absence.relay.as_deref()) {
            absence.millis = 0;
        } else {
            absence.millis += elapsed_ms;
        }
        if absence.millis > grace_ms {
            abandon(cluster, first.target);
        } else {
            absences.push((first.target, absence));
        }
    }
    cluster.clients.set_absences(absences);
}

/// For each job and step that needs a client, the one that started it.
fn needed_clients(cluster: &Cluster) -> Vec<Client> {
    let mut clients = Vec::new();
    for task in cluster.clients.tasks_needing_one() {
        let relay = cluster.known_task(task).request.relay.clone();
        clients.push(Client {
            target: ClientTarget { task, step: None },
            relay,
        });
    }
    for (id, step) in cluster.steps.iter() {
        if let Some(plan) = &step.plan
            && !plan.is_ending()
            && !plan.request.ends_job
        {
            let target = ClientTarget {
                task: id.attempt.task,
                step: Some(id.number),
            };
            clients.push(Client {
                target,
                relay: plan.relay.clone(),
            });
        }
    }
    clients
}

/// A client cannot get through while the worker on its box is away.
fn is_cut_off(cluster: &Cluster, relay: Option<&str>) -> bool {
    let state = relay.and_then(|name| cluster.nodes.get(name));
    state.is_some_and(|state| !state.is_connected() && !state.is_down())
}

fn abandon(cluster: &mut Cluster, target: ClientTarget) {
    let cause = Cause::ClientGone {
        seconds: cluster.settings().reattach_grace,
    };
    match (cluster.attempt(target.task), target.step) {
        (Some(attempt), Some(number)) => steps::stop(
            cluster,
            StepId {
                attempt: attempt.id,
                number,
            },
            cause,
        ),
        (Some(_), None) => attempts::stop(
            cluster,
            target.task,
            Stop {
                kind: StopKind::Cancel,
                cause,
                by: None,
            },
        ),
        (None, None) => tasks::cancel_pending(cluster, target.task, cause, None),
        (None, Some(_)) => {}
    }
}
