//! What exactly a waiting task is short of on a node.

use super::{needs::Portion, plan::Plan, projection::PendingTask};
use std::mem::discriminant;

/// Something of which a node has less free than the task needs.
#[derive(Clone, Debug)]
pub enum Lack {
    WholeNode,
    Gpus { free: u32, needed: u32 },
    GpuSlice { needed_mib: u64 },
    Cpus { free: u32, needed: u32 },
    Memory { free_mib: u64, needed_mib: u64 },
    Scratch { free_mib: u64, needed_mib: u64 },
}

/// `node` is a position in the plan's projection. What is reserved for others is not free.
pub fn lacks(plan: &Plan, pending: &PendingTask, node: usize) -> Vec<Lack> {
    let view = plan.projection.view;
    let resources = &pending.group.resources;
    let free = &mut plan.free[node].clone();
    for reservation in plan.projection.reservations_against(pending, view.now) {
        free.take_reserved(reservation);
    }
    if (resources.exclusive && !free.is_empty)
        || !free.may_be_shared_with(&pending.group.user, resources)
    {
        return vec![Lack::WholeNode];
    }
    let spread_over = resources.max_nodes().min(view.nodes.len() as u32).max(1);
    let need = Portion::fullest(resources, spread_over).need(resources, free, view.settings);
    let (cpus, memory_mib) = free.open_to(resources, view.settings);
    let gpus = free.gpus_for(resources).count() as u32;
    let lacks_gpus = gpus < need.gpus;
    let mut lacks = Vec::new();
    if lacks_gpus {
        lacks.push(match resources.gpu_slice() {
            Some(needed_mib) => Lack::GpuSlice { needed_mib },
            None => Lack::Gpus {
                free: gpus,
                needed: need.gpus,
            },
        });
    }
    // What only comes with the GPUs is short because they are.
    if cpus < need.cpus && !(lacks_gpus && resources.least().cpus == 1) {
        lacks.push(Lack::Cpus {
            free: cpus,
            needed: need.cpus,
        });
    }
    if memory_mib < need.memory_mib && !(lacks_gpus && resources.memory.is_none()) {
        lacks.push(Lack::Memory {
            free_mib: memory_mib,
            needed_mib: need.memory_mib,
        });
    }
    if free.tmp_mib < resources.tmp_mib {
        lacks.push(Lack::Scratch {
            free_mib: free.tmp_mib,
            needed_mib: resources.tmp_mib,
        });
    }
    lacks
}

/// What the task lacks on those of the nodes that come closest, as many as it needs. Each kind comes once.
pub fn fewest_lacks(
    plan: &Plan,
    pending: &PendingTask,
    nodes: impl Iterator<Item = usize>,
) -> Vec<Lack> {
    let mut by_node: Vec<Vec<Lack>> = nodes.map(|node| lacks(plan, pending, node)).collect();
    // An idle card that cannot be used is what people wonder about.
    by_node.sort_by_key(|lacks| (lacks.len(), matches!(lacks[..], [Lack::Gpus { .. }, ..])));
    let with_room = by_node.partition_point(Vec::is_empty);
    let needed = (pending.group.resources.least().nodes as usize).max(with_room + 1);
    let mut all: Vec<Lack> = Vec::new();
    for lack in by_node.into_iter().take(needed).flatten() {
        if all
            .iter()
            .all(|known| discriminant(known) != discriminant(&lack))
        {
            all.push(lack);
        }
    }
    all
}
