//! What is free on a node and on each of its GPUs, now or under some assumption.

use crate::model::{
    Capabilities, Gpu, Node, NodeAllocation, NodeState, Reservation, ResourceRequest, Settings,
};
use std::sync::Arc;

#[derive(Clone)]
pub struct FreeResources<'a> {
    pub node: &'a Node,
    /// `None` where the question is what the hardware could do, whatever release its worker runs.
    pub capabilities: Option<&'a Capabilities>,
    /// The memory that all jobs together can have, which outside use lessens.
    pub capacity_mib: u64,
    pub cpus: u32,
    pub memory_mib: u64,
    pub tmp_mib: u64,
    /// Those that no job holds whole.
    pub gpus: Vec<FreeGpu<'a>>,
    /// Nothing is booked on the node.
    pub is_empty: bool,
    /// A job of this user keeps others' jobs off the node.
    pub kept_for: Option<Arc<str>>,
    /// A job is there that does not, and that may be anyone's.
    pub is_shared: bool,
    /// How long its GPU jobs have run so far, together, in coarse steps. Jobs that have run long tend to run on.
    pub gpu_job_age: u64,
}

#[derive(Clone, Copy)]
pub struct FreeGpu<'a> {
    pub gpu: &'a Gpu,
    /// What slices may still take.
    pub free_mib: u64,
    /// Nobody computes on it, inside labq or outside.
    pub is_empty: bool,
}

/// Whether the GPU is of the type and size that the request names.
pub fn is_wanted(gpu: &Gpu, resources: &ResourceRequest) -> bool {
    resources.gpu_kind().is_none_or(|kind| kind == gpu.kind)
        && resources.gpu_memory_mib <= gpu.nominal_memory_mib()
}

impl<'a> FreeResources<'a> {
    /// The node as it was built: nothing is booked, broken or used from outside.
    pub fn ideal(node: &'a Node) -> FreeResources<'a> {
        let inventory = &node.inventory;
        let empty = |gpu: &'a Gpu| FreeGpu {
            gpu,
            free_mib: gpu.usable_memory_mib().unwrap_or(0),
            is_empty: true,
        };
        FreeResources {
            node,
            capabilities: None,
            capacity_mib: inventory.memory_mib,
            cpus: inventory.cpus,
            memory_mib: inventory.memory_mib,
            tmp_mib: inventory.scratch_mib,
            gpus: inventory.supported_gpus().map(empty).collect(),
            is_empty: true,
            kept_for: None,
            is_shared: false,
            gpu_job_age: 0,
        }
    }

    /// What there would be if all of its jobs ended now.
    pub fn without_jobs(state: &'a NodeState) -> FreeResources<'a> {
        let readings = &state.observation.readings;
        let mut free = FreeResources::ideal(&state.node);
        free.capabilities = Some(&state.capabilities);
        free.capacity_mib = free
            .capacity_mib
            .saturating_sub(readings.outside_memory_mib);
        free.memory_mib = free.capacity_mib;
        free.tmp_mib = readings.scratch_room_mib;
        free.gpus.retain(|card| {
            card.gpu.fault.is_none() && !state.node.drained_gpus.contains_key(&card.gpu.index)
        });
        for card in &mut free.gpus {
            if let Some(reading) = state.observation.gpu(card.gpu.index) {
                card.free_mib = card.free_mib.saturating_sub(reading.outside_memory_mib());
                card.is_empty = reading.blocking_processes().next().is_none();
            }
        }
        for share in state.unbooked.values() {
            free.take(share, share.gpu_memory_mib);
        }
        free
    }

    pub fn current(state: &'a NodeState) -> FreeResources<'a> {
        let mut free = FreeResources::without_jobs(state);
        for (&attempt, share) in &state.shares {
            free.take(share, state.slice_in_use(attempt, share));
        }
        free
    }

    /// With `slice_mib`, the share takes that much of its GPU. Otherwise it takes its GPUs whole.
    pub fn take(&mut self, share: &NodeAllocation, slice_mib: Option<u64>) {
        if share.remote.is_some() {
            return;
        }
        self.cpus = if share.exclusive {
            0
        } else {
            self.cpus.saturating_sub(share.cpus)
        };
        self.memory_mib = self.memory_mib.saturating_sub(share.memory_mib);
        self.tmp_mib = self.tmp_mib.saturating_sub(share.tmp_mib);
        self.is_empty = false;
        match &share.kept_for {
            Some(user) => self.kept_for = Some(user.as_str().into()),
            None => self.is_shared = true,
        }
        let is_given = |card: &FreeGpu| share.gpus.contains(&card.gpu.index);
        match slice_mib {
            None => self.gpus.retain(|card| !is_given(card)),
            Some(mib) => {
                for card in self.gpus.iter_mut().filter(|card| is_given(card)) {
                    card.free_mib = card.free_mib.saturating_sub(mib);
                    card.is_empty = false;
                }
            }
        }
    }

    /// Takes away what the reservation sets aside here. Reserved GPUs take their part of the CPUs and memory along.
    pub fn take_reserved(&mut self, reservation: &Reservation) {
        if !reservation.nodes.contains(&self.node.name) {
            return;
        }
        self.is_empty = false;
        if reservation.gpus.is_empty() {
            self.gpus.clear();
            self.cpus = 0;
            self.memory_mib = 0;
            return;
        }
        // GPUs that jobs hold have their CPUs already.
        let before = self.gpus.len();
        self.gpus
            .retain(|card| !reservation.gpus.contains(&card.gpu.index));
        let taken = before - self.gpus.len();
        let inventory = &self.node.inventory;
        let all = inventory.gpus.len().max(1);
        self.cpus = self
            .cpus
            .saturating_sub((inventory.cpus as usize * taken / all) as u32);
        self.memory_mib = self
            .memory_mib
            .saturating_sub(inventory.memory_mib * taken as u64 / all as u64);
    }

    /// Keeps only what `other` has too.
    pub fn keep_within(&mut self, other: &FreeResources) {
        self.cpus = self.cpus.min(other.cpus);
        self.memory_mib = self.memory_mib.min(other.memory_mib);
        self.tmp_mib = self.tmp_mib.min(other.tmp_mib);
        self.is_empty &= other.is_empty;
        self.is_shared |= other.is_shared;
        match (&self.kept_for, &other.kept_for) {
            (Some(own), Some(others)) if own != others => self.cpus = 0,
            (None, Some(_)) => self.kept_for = other.kept_for.clone(),
            _ => {}
        }
        self.gpus.retain_mut(|card| {
            let Some(same) = other
                .gpus
                .iter()
                .find(|same| same.gpu.index == card.gpu.index)
            else {
                return false;
            };
            card.free_mib = card.free_mib.min(same.free_mib);
            card.is_empty &= same.is_empty;
            true
        });
    }

    /// Those that the request could be given.
    pub fn gpus_for(&self, resources: &ResourceRequest) -> impl Iterator<Item = &FreeGpu<'a>> {
        let slice_mib = resources.gpu_slice();
        let takes_any = resources.gpu_kind().is_none() && resources.gpu_memory_mib.is_none();
        self.gpus.iter().filter(move |card| {
            let fits = match slice_mib {
                Some(mib) if !card.gpu.is_whole_for_slice(mib) => mib <= card.free_mib,
                _ => card.is_empty && (takes_any || is_wanted(card.gpu, resources)),
            };
            fits && (!card.gpu.is_instance() || self.offers_instance(resources, takes_any))
        })
    }

    /// A program can use only one MIG instance, and whoever asks for just "a GPU" means a whole card if there is one.
    fn offers_instance(&self, resources: &ResourceRequest, takes_any: bool) -> bool {
        let has_only_instances = || self.node.inventory.supported_gpus().all(Gpu::is_instance);
        resources.has_one_gpu_a_node() && (!takes_any || has_only_instances())
    }

    /// Whether `--exclusive=user`, of the request or of a job here, lets the request in.
    pub fn may_be_shared_with(&self, user: &str, resources: &ResourceRequest) -> bool {
        self.kept_for.as_deref().is_none_or(|owner| owner == user)
            && !(self.is_shared && resources.exclusive_to_user)
    }

    pub fn idle_gpus(&self) -> u32 {
        self.gpus.iter().filter(|card| card.is_empty).count() as u32
    }

    /// The CPUs and the memory that the request may take. Without a GPU, it leaves what is kept for idle ones.
    pub fn open_to(&self, resources: &ResourceRequest, settings: &Settings) -> (u32, u64) {
        let idle = if resources.wants_gpus() || resources.exclusive {
            0
        } else {
            self.idle_gpus()
        };
        let cpus = self.cpus.saturating_sub(idle * settings.kept_cpus_per_gpu);
        let memory_mib = self
            .memory_mib
            .saturating_sub(u64::from(idle) * settings.kept_memory_per_gpu_mib);
        (cpus, memory_mib)
    }
}
