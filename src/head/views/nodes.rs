//! Nodes and their cards as callers see them.

use crate::{
    api::{GpuCondition, GpuJob, GpuView, NodeCondition, NodeJob, NodeView},
    cluster::Cluster,
    explain,
    model::{AttemptId, Gpu, NodeAllocation, NodeState, hostlist},
    scheduler::{self, Withheld},
};
use std::collections::BTreeSet;

fn job_on_node(cluster: &Cluster, attempt: AttemptId, share: &NodeAllocation) -> Option<NodeJob> {
    let task = cluster.task(attempt.task)?;
    let user = cluster.job(task.job)?.user.clone();
    Some(NodeJob {
        label: task.label(),
        user,
        name: task.request.name.clone(),
        share: share.clone(),
    })
}

pub fn node(cluster: &Cluster, state: &NodeState) -> NodeView {
    let node = &state.node;
    let shares = || state.local_shares().map(|(_, share)| share);
    let booked_cpus = shares().map(|share| share.cpus).sum();
    let partitions = cluster
        .settings()
        .partitions
        .iter()
        .filter(|p| p.contains(&node.name) && node.inventory.cpus > 0);
    NodeView {
        name: node.name.clone(),
        state: match &node.withdrawal {
            Some(withdrawal) if withdrawal.down => NodeCondition::Down,
            Some(_) if shares().next().is_none() => NodeCondition::Drained,
            Some(_) => NodeCondition::Draining,
            None if state.silent_since.is_some() => NodeCondition::Unreachable,
            None if shares().next().is_none() => NodeCondition::Idle,
            None if booked_cpus < node.inventory.cpus => NodeCondition::Mixed,
            None => NodeCondition::Allocated,
        },
        reason: state.obstacle().map(|obstacle| format!("it {obstacle}")),
        withdrawal: node.withdrawal.as_ref().map(explain::withdrawal_view),
        notes: explain::node_notes(state),
        silent_since: state.silent_since,
        partitions: partitions.map(|partition| partition.name.clone()).collect(),
        inventory: node.inventory.clone(),
        booked_cpus,
        booked_memory_mib: shares().map(|share| share.memory_mib).sum(),
        booked_gpus: shares()
            .flat_map(|share| share.gpus.iter().copied())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        jobs: state
            .local_shares()
            .filter_map(|(&attempt, share)| job_on_node(cluster, attempt, share))
            .collect(),
        readings: state.observation.readings.clone(),
    }
}

fn gpu(cluster: &Cluster, state: &NodeState, gpu: &Gpu, withheld: Option<&Withheld>) -> GpuView {
    let reading = state
        .observation
        .gpu(gpu.index)
        .filter(|_| state.silent_since.is_none());
    let on_card = |(&attempt, share): (&AttemptId, &NodeAllocation)| {
        let NodeJob {
            label, user, name, ..
        } = job_on_node(cluster, attempt, share)?;
        let used_memory_mib = reading.and_then(|reading| reading.memory_of(attempt));
        let idle = cluster
            .task(attempt.task)?
            .attempt
            .iter()
            .flat_map(|attempt| cluster.idle_gpus(attempt));
        let here = idle.filter(|card| card.node == share.node && card.index == gpu.index);
        let idle_for = here.map(|card| card.idle_ms / 1000).max();
        Some(GpuJob {
            label,
            user,
            name,
            declared_memory_mib: share.gpu_memory_mib,
            used_memory_mib,
            idle_for,
        })
    };
    let jobs: Vec<GpuJob> = state
        .shares
        .iter()
        .filter(|(_, share)| share.gpus.contains(&gpu.index))
        .filter_map(on_card)
        .collect();
    let withdrawal = state
        .node
        .drained_gpus
        .get(&gpu.index)
        .map(explain::withdrawal_view);
    GpuView {
        node: state.node.name.clone(),
        gpu: gpu.clone(),
        state: match jobs.first() {
            _ if !gpu.is_supported() => GpuCondition::Unsupported,
            _ if gpu.fault.is_some() => GpuCondition::Faulty,
            Some(job) if job.declared_memory_mib.is_some() => GpuCondition::Shared,
            Some(_) => GpuCondition::Held,
            None if withdrawal.is_some() => GpuCondition::Drained,
            None if reading
                .is_some_and(|reading| reading.blocking_processes().next().is_some()) =>
            {
                GpuCondition::Outside
            }
            None if !state.is_in_service() => GpuCondition::Offline,
            None => match withheld {
                Some(Withheld::Reserved(_)) => GpuCondition::Reserved,
                Some(Withheld::Claimed(_)) => GpuCondition::Claimed,
                Some(Withheld::LacksMemory { .. } | Withheld::LacksCpus { .. }) => {
                    GpuCondition::Stranded
                }
                None => GpuCondition::Free,
            },
        },
        reason: (state
            .gpu_obstacle(gpu)
            .map(|obstacle| format!("it {obstacle}")))
        .or_else(|| {
            state
                .obstacle()
                .map(|obstacle| format!("its node {obstacle}"))
        })
        .or_else(|| Some(explain::why_withheld(withheld?, cluster.now()))),
        withdrawal,
        utilization: reading.and_then(|reading| reading.utilization),
        used_memory_mib: reading.and_then(|reading| reading.used_memory_mib),
        jobs,
        outsiders: reading
            .map(|reading| reading.outsiders.clone())
            .unwrap_or_default(),
    }
}

fn in_natural_order(cluster: &Cluster) -> Vec<&NodeState> {
    let mut states: Vec<&NodeState> = cluster.nodes().collect();
    states.sort_by_key(|state| hostlist::natural_order(&state.node.name));
    states
}

pub fn all_nodes(cluster: &Cluster) -> Vec<NodeView> {
    in_natural_order(cluster)
        .into_iter()
        .map(|state| node(cluster, state))
        .collect()
}

/// It plans the whole queue.
pub fn all_gpus(cluster: &Cluster) -> Vec<GpuView> {
    let withheld = scheduler::withheld_gpus(cluster.view());
    let mut views = Vec::new();
    for state in in_natural_order(cluster) {
        for one in &state.node.inventory.gpus {
            let withheld = withheld.get(&(state.node.name.clone(), one.index));
            views.push(gpu(cluster, state, one, withheld));
        }
    }
    views
}
