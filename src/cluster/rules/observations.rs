//! Takes in what a worker sees on its box: free resources, its jobs' use, and processes outside its jobs.

use super::{forwarding, idle};
use crate::{
    cluster::state::Cluster,
    model::{Change, EventKind, NodeState, Observation},
};
use std::collections::BTreeSet;

pub fn record(cluster: &mut Cluster, name: &str, observation: Observation) {
    let Some(before) = cluster.nodes.get(name) else {
        return;
    };
    let mut observation = observation.without_arguments();
    let may_free_something = could_let_a_task_start(&before.observation, &observation);
    let already_over: BTreeSet<_> = before
        .shares
        .keys()
        .copied()
        .filter(|&id| before.gpu_overuse(id).is_some())
        .collect();
    let mut forwarded = std::mem::take(&mut observation.forwarded);
    forwarded.retain(|(id, _)| before.shares.contains_key(id));
    let mut changes = Vec::new();
    for progress in &mut observation.jobs {
        for gpu in &mut progress.usage.gpus {
            gpu.node = name.to_string();
        }
        if let Some(series) = progress.series.take()
            && before.shares.contains_key(&progress.attempt)
        {
            let attempt = progress.attempt;
            changes.push(Change::Series {
                attempt,
                node: name.to_string(),
                series,
                at: cluster.now(),
            });
        }
    }

    cluster
        .nodes
        .edit_live(name, |state| state.observation = observation);
    cluster.check_areas(name);
    if may_free_something {
        cluster.passes.request();
    }
    for change in changes {
        cluster.record(change);
    }
    for (id, status) in forwarded {
        forwarding::note_status(cluster, id, status);
    }
    let state = cluster.nodes.map()[name].clone();
    for &id in state.shares.keys().filter(|id| !already_over.contains(id)) {
        if let Some(overuse) = state.gpu_overuse(id) {
            cluster.log(id.task, None, EventKind::OverGpuMemory(overuse));
        }
    }
    charge_outside_use(cluster, &state);
    idle::check(cluster);
}

fn could_let_a_task_start(before: &Observation, now: &Observation) -> bool {
    before.gpus != now.gpus
        || before.readings.outside_memory_mib != now.readings.outside_memory_mib
        || before.readings.scratch_room_mib < now.readings.scratch_room_mib
}

fn charge_outside_use(cluster: &mut Cluster, state: &NodeState) {
    let now = cluster.now();
    for gpu in &state.node.inventory.gpus {
        // What runs on a GPU that a job has to itself is taken to be that job's, such as a container that it started.
        let is_held = state
            .shares
            .values()
            .any(|share| share.gpu_memory_mib.is_none() && share.gpus.contains(&gpu.index));
        let mut users = BTreeSet::new();
        if !is_held && let Some(reading) = state.observation.gpu(gpu.index) {
            users.extend(
                reading
                    .blocking_processes()
                    .map(|process| process.user.clone().unwrap_or_default()),
            );
        }
        for charge in cluster
            .outside_use
            .observe(&state.node.name, gpu, users, now)
        {
            cluster.record(Change::Charge(charge));
        }
    }
}
