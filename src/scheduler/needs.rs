//! What a request comes to on one node, once the defaults for CPUs and memory are applied.

use super::free::FreeResources;
use crate::model::{Gpus, Inventory, Memory, ResourceRequest, Settings};

/// More would rarely feed a GPU any faster, and on a big box with one GPU it would shut every other job out.
const MAX_DEFAULT_CPUS_PER_GPU: f64 = 16.0;
/// One CPU in so many, with its memory, comes with no GPU, so that a small job without GPUs keeps none idle.
const CPUS_PER_CPU_SET_ASIDE: u32 = 8;

/// How many ranks and GPUs a node is to take, before the request's ratios are applied.
#[derive(Clone, Copy)]
pub struct Portion {
    pub ranks: u32,
    pub gpus: u32,
}

/// What a portion takes of its node.
pub struct Need {
    pub ranks: u32,
    pub gpus: u32,
    pub cpus: u32,
    pub memory_mib: u64,
}

pub fn gpu_count(gpus: &Option<Gpus>) -> u32 {
    gpus.as_ref().map_or(0, |gpus| gpus.count)
}

impl Portion {
    /// The least that each node of the job takes.
    pub fn least(resources: &ResourceRequest) -> Portion {
        let ranks = match resources.ranks_per_node {
            Some(ranks) if resources.total_ranks().is_none() => ranks,
            _ => 1,
        };
        Portion {
            ranks,
            gpus: u32::from(resources.gpus.is_some()),
        }
    }

    /// The least that the fullest of `nodes` nodes takes.
    pub fn fullest(resources: &ResourceRequest, nodes: u32) -> Portion {
        let ranks = match resources.total_ranks() {
            Some(ranks) => ranks.div_ceil(nodes),
            None => Portion::least(resources).ranks,
        };
        Portion {
            ranks,
            gpus: gpu_count(&resources.gpus).div_ceil(nodes),
        }
    }

    pub fn need(
        self,
        resources: &ResourceRequest,
        free: &FreeResources,
        settings: &Settings,
    ) -> Need {
        let gpus = self
            .gpus
            .max(gpu_count(&resources.gpus_per_node))
            .max(gpu_count(&resources.gpus_per_rank).saturating_mul(self.ranks))
            .max(resources.gpu_slice().is_some().into());
        let ranks = match resources.ranks_per_gpu {
            Some(each) if resources.ranks.is_none() => each.saturating_mul(gpus),
            _ => self.ranks,
        };
        let mut cpus = ranks
            .saturating_mul(resources.cpus_per_rank.unwrap_or(1))
            .max(gpus.saturating_mul(resources.cpus_per_gpu.unwrap_or(0)))
            .max(resources.min_cpus_per_node.unwrap_or(0));
        let inventory = &free.node.inventory;
        let memory_mib = match resources.memory {
            Some(Memory::PerNode(0)) => all_memory(resources, free, settings),
            Some(Memory::PerNode(mib)) => mib,
            Some(Memory::PerCpu(mib)) => mib * u64::from(cpus),
            Some(Memory::PerGpu(mib)) => mib * u64::from(gpus),
            None if resources.exclusive => all_memory(resources, free, settings),
            None if gpus > 0 => {
                let part = memory_with_gpus(gpus, cpus, resources, inventory, settings);
                // A job for all the cards must not wait for ever because outside processes take some of its part.
                part.min(free.capacity_mib.max(part.div_ceil(2)))
            }
            // A default must never be what makes a job too large.
            None => memory_without_gpus(cpus, free, settings)
                .min(all_memory(resources, free, settings))
                .max(1),
        };
        let memory_mib = match (gpu_memory_in_ram(resources, free), resources.memory) {
            (None, _) => memory_mib,
            (Some(mib), None | Some(Memory::PerNode(0))) => memory_mib.max(mib),
            (Some(mib), Some(_)) => memory_mib + mib,
        };
        // More CPUs would multiply --mem-per-cpu.
        let memory_follows_cpus = matches!(resources.memory, Some(Memory::PerCpu(_)));
        if gpus > 0 && !resources.exclusive && !names_cpus(resources) && !memory_follows_cpus {
            cpus = cpus.max(cpus_with_gpus(gpus, resources, inventory, settings) as u32);
        }
        Need {
            ranks,
            gpus,
            cpus,
            memory_mib,
        }
    }
}

/// The GPU memory that the request names, on a node where that is RAM.
fn gpu_memory_in_ram(resources: &ResourceRequest, free: &FreeResources) -> Option<u64> {
    let mib = resources.gpu_memory_mib?;
    let gpus = &free.node.inventory.gpus;
    let gpu = gpus.iter().find(|gpu| gpu.unified_memory)?;
    // More than there is means the size that the box is sold as.
    Some(if gpu.is_whole_for_slice(mib) {
        free.capacity_mib
    } else {
        mib
    })
}

fn all_memory(resources: &ResourceRequest, free: &FreeResources, settings: &Settings) -> u64 {
    let may_take_all = resources.wants_gpus() || resources.exclusive;
    let kept_for = if may_take_all {
        0
    } else {
        free.node.inventory.supported_gpus().count()
    };
    free.capacity_mib
        .saturating_sub(kept_for as u64 * settings.kept_memory_per_gpu_mib)
        .max(1)
}

fn memory_without_gpus(cpus: u32, free: &FreeResources, settings: &Settings) -> u64 {
    if let Some(mib) = settings.memory_per_cpu_mib {
        return mib * u64::from(cpus);
    }
    // What outside processes take comes off the default, but a box that they fill must not give jobs next to nothing.
    let inventory = &free.node.inventory;
    let capacity_mib = free.capacity_mib.max(inventory.memory_mib / 4);
    capacity_mib * u64::from(cpus) / u64::from(inventory.cpus.max(1))
}

fn names_cpus(resources: &ResourceRequest) -> bool {
    resources.cpus_per_rank.is_some() || resources.cpus_per_gpu.is_some()
}

fn installed_gpus(node: &Inventory) -> u32 {
    node.supported_gpus().count().max(1) as u32
}

/// How many GPUs the job has. A slice is its part of one.
fn gpus_held(gpus: u32, resources: &ResourceRequest, node: &Inventory) -> f64 {
    let held = match resources.gpu_slice() {
        Some(mib) => {
            let sizes = node.supported_gpus().filter_map(|gpu| gpu.memory_mib);
            (mib as f64 / sizes.max().unwrap_or(1) as f64).min(1.0)
        }
        None => gpus.into(),
    };
    held.min(installed_gpus(node).into())
}

/// The CPUs that the node's GPUs divide among them. One CPU for each GPU comes before those that are set aside.
fn cpus_for_all_gpus(node: &Inventory) -> u32 {
    let set_aside = node.cpus.div_ceil(CPUS_PER_CPU_SET_ASIDE);
    node.cpus - set_aside.min(node.cpus.saturating_sub(installed_gpus(node)))
}

/// The CPUs that come with the job's GPUs. Like their memory, they depend on the node alone, never on what runs there.
fn cpus_with_gpus(
    gpus: u32,
    resources: &ResourceRequest,
    node: &Inventory,
    settings: &Settings,
) -> f64 {
    let even_part = f64::from(cpus_for_all_gpus(node)) / f64::from(installed_gpus(node));
    let per_gpu = settings
        .cpus_per_gpu
        .map_or(even_part.min(MAX_DEFAULT_CPUS_PER_GPU), f64::from);
    (per_gpu * gpus_held(gpus, resources, node)).min(node.cpus.into())
}

/// For a GPU job that names no memory: what comes with its GPUs, or with the `cpus` that it asks for if that is more.
fn memory_with_gpus(
    gpus: u32,
    cpus: u32,
    resources: &ResourceRequest,
    node: &Inventory,
    settings: &Settings,
) -> u64 {
    let whole = node.memory_mib as f64;
    let part_of_a_cpu = whole / f64::from(node.cpus.max(1));
    let per_cpu = settings
        .memory_per_cpu_mib
        .map_or(part_of_a_cpu, |mib| mib as f64);
    let held = gpus_held(gpus, resources, node);
    let with_gpus = match settings.memory_per_gpu_mib {
        Some(mib) => mib as f64 * held,
        None if names_cpus(resources) && settings.memory_per_cpu_mib.is_some() => 0.0,
        None => {
            let even_part = part_of_a_cpu * f64::from(cpus_for_all_gpus(node)) * held
                / f64::from(installed_gpus(node));
            let mut cpus = cpus_with_gpus(gpus, resources, node, settings);
            if settings.memory_per_cpu_mib.is_some() {
                // A configured figure is for each CPU that the job gets, and it gets whole ones.
                cpus = cpus.floor();
            }
            (per_cpu * cpus).min(even_part)
        }
    };
    // A default must never be what makes a job too large.
    (with_gpus.max(per_cpu * f64::from(cpus)).min(whole) as u64).max(1)
}

/// How many of the node's idle GPUs lack their part of its CPUs or of its memory, with fractions.
pub fn stranded_gpus(free: &FreeResources) -> f64 {
    let node = &free.node.inventory;
    let even_part = f64::from(cpus_for_all_gpus(node)) / f64::from(installed_gpus(node));
    let cpus_each = even_part.min(MAX_DEFAULT_CPUS_PER_GPU);
    let memory_each = node.memory_mib as f64 * cpus_each / f64::from(node.cpus.max(1));
    let served = (f64::from(free.cpus) / cpus_each).min(free.memory_mib as f64 / memory_each);
    (f64::from(free.idle_gpus()) - served).max(0.0)
}
