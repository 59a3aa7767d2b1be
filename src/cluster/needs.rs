//! What a request comes to on one node, once the defaults are applied.

use super::room::Room;
use crate::model::{Gpus, Inventory, Memory, ResourceRequest, Settings};

/// More would rarely feed a card any faster, and on a big box with one card it would shut every other job out.
const MAX_DEFAULT_CPUS_PER_GPU: f64 = 16.0;

/// One CPU in so many, with its memory, comes with no card, so that a small job without GPUs keeps none idle.
const CPUS_PER_CPU_SET_ASIDE: u32 = 8;

/// How many ranks and GPUs a node is to take, before the request's ratios are applied.
#[derive(Clone, Copy)]
pub struct Portion {
    pub ranks: u32,
    pub gpus: u32,
}

pub struct Need {
    pub ranks: u32,
    pub gpus: u32,
    pub cpus: u32,
    pub memory_mib: u64,
}

impl Portion {
    /// The least that each node of the job takes.
    pub fn least(resources: &ResourceRequest) -> Portion {
        let ranks = resources
            .ranks_per_node
            .filter(|_| resources.total_ranks().is_none())
            .unwrap_or(1);
        Portion {
            ranks,
            gpus: u32::from(resources.gpus.is_some()),
        }
    }

    /// The least that the fullest of `nodes` nodes takes.
    pub fn fullest(resources: &ResourceRequest, nodes: u32) -> Portion {
        let ranks = resources
            .total_ranks()
            .map_or(Portion::least(resources).ranks, |ranks| {
                ranks.div_ceil(nodes)
            });
        Portion {
            ranks,
            gpus: resources
                .gpus
                .as_ref()
                .map_or(0, |gpus| gpus.count.div_ceil(nodes)),
        }
    }

    pub fn need(self, resources: &ResourceRequest, room: &Room, settings: &Settings) -> Need {
        let each = |gpus: &Option<Gpus>| gpus.as_ref().map_or(0, |gpus| gpus.count);
        let gpus = (self.gpus.max(each(&resources.gpus_per_node)))
            .max(each(&resources.gpus_per_rank).saturating_mul(self.ranks))
            .max(resources.gpu_slice().is_some().into());
        let ranks = resources
            .ranks_per_gpu
            .filter(|_| resources.ranks.is_none())
            .map_or(self.ranks, |n| n.saturating_mul(gpus));
        let cpus = (ranks.saturating_mul(resources.cpus_per_rank.unwrap_or(1)))
            .max(gpus.saturating_mul(resources.cpus_per_gpu.unwrap_or(0)))
            .max(resources.min_cpus_per_node.unwrap_or(0));
        let memory_mib = match resources.memory {
            Some(Memory::PerNode(0)) => all_memory(resources, room, settings),
            Some(Memory::PerNode(mib)) => mib,
            Some(Memory::PerCpu(mib)) => mib * u64::from(cpus),
            Some(Memory::PerGpu(mib)) => mib * u64::from(gpus),
            None if resources.exclusive => all_memory(resources, room, settings),
            None if gpus > 0 => cards_memory(gpus, cpus, resources, &room.node.inventory, settings),
            // A default must never be what makes a job too large.
            None => default_memory(cpus, room, settings)
                .min(all_memory(resources, room, settings))
                .max(1),
        };
        // More CPUs would multiply --mem-per-cpu.
        let takes_cards_cpus = gpus > 0
            && !resources.exclusive
            && !names_cpus(resources)
            && !matches!(resources.memory, Some(Memory::PerCpu(_)));
        let cpus = match takes_cards_cpus {
            true => cpus.max(cards_cpus(gpus, resources, &room.node.inventory, settings) as u32),
            false => cpus,
        };
        Need {
            ranks,
            gpus,
            cpus,
            memory_mib,
        }
    }
}

fn all_memory(resources: &ResourceRequest, room: &Room, settings: &Settings) -> u64 {
    let cards = if resources.wants_gpus() || resources.exclusive {
        0
    } else {
        room.node.inventory.supported_gpus().count()
    };
    room.capacity_mib
        .saturating_sub(cards as u64 * settings.kept_memory_per_gpu_mib)
        .max(1)
}

/// For a job without GPUs.
fn default_memory(cpus: u32, room: &Room, settings: &Settings) -> u64 {
    // What outsiders take comes off the default, but a box that they fill must not start jobs with crumbs.
    let capacity = room.capacity_mib.max(room.node.inventory.memory_mib / 4);
    let proportional = || capacity * u64::from(cpus) / u64::from(room.node.inventory.cpus.max(1));
    settings
        .memory_per_cpu_mib
        .map_or_else(proportional, |mib| mib * u64::from(cpus))
}

fn names_cpus(resources: &ResourceRequest) -> bool {
    resources.cpus_per_rank.or(resources.cpus_per_gpu).is_some()
}

fn card_count(node: &Inventory) -> u32 {
    node.supported_gpus().count().max(1) as u32
}

/// How many cards the job has. A slice is its part of one.
fn cards_held(gpus: u32, resources: &ResourceRequest, node: &Inventory) -> f64 {
    let largest = node
        .supported_gpus()
        .filter_map(|gpu| gpu.memory_mib)
        .max()
        .unwrap_or(1);
    resources
        .gpu_slice()
        .map_or(gpus.into(), |mib| mib as f64 / largest as f64)
        .min(card_count(node).into())
}

/// The CPUs that the node's cards divide among them. Each card comes before the share that is set aside.
fn cpus_for_all_cards(node: &Inventory) -> u32 {
    node.cpus
        - node
            .cpus
            .div_ceil(CPUS_PER_CPU_SET_ASIDE)
            .min(node.cpus.saturating_sub(card_count(node)))
}

/// The CPUs that come with the job's cards. Like their memory, they depend on the node alone, never on what runs there.
fn cards_cpus(
    gpus: u32,
    resources: &ResourceRequest,
    node: &Inventory,
    settings: &Settings,
) -> f64 {
    let even = (f64::from(cpus_for_all_cards(node)) / f64::from(card_count(node)))
        .min(MAX_DEFAULT_CPUS_PER_GPU);
    (settings.cpus_per_gpu.map_or(even, f64::from) * cards_held(gpus, resources, node))
        .min(node.cpus.into())
}

/// For a GPU job that names no memory: what comes with its cards, or with the `cpus` that it asks for if that is more.
fn cards_memory(
    gpus: u32,
    cpus: u32,
    resources: &ResourceRequest,
    node: &Inventory,
    settings: &Settings,
) -> u64 {
    let whole = node.memory_mib as f64;
    let cpus_part = whole / f64::from(node.cpus.max(1));
    let per_cpu = settings
        .memory_per_cpu_mib
        .map_or(cpus_part, |mib| mib as f64);
    let cards = cards_held(gpus, resources, node);
    let with_cards = match settings.memory_per_gpu_mib {
        Some(mib) => mib as f64 * cards,
        None if names_cpus(resources) && settings.memory_per_cpu_mib.is_some() => 0.0,
        None => {
            let cards_part = cpus_part * f64::from(cpus_for_all_cards(node)) * cards
                / f64::from(card_count(node));
            let cpus = cards_cpus(gpus, resources, node, settings);
            // A configured figure is for each CPU that the job gets, and it gets whole ones.
            let cpus = if settings.memory_per_cpu_mib.is_some() {
                cpus.floor()
            } else {
                cpus
            };
            (per_cpu * cpus).min(cards_part)
        }
    };
    // A default must never be what makes a job too large.
    (with_cards.max(per_cpu * f64::from(cpus)).min(whole) as u64).max(1)
}
