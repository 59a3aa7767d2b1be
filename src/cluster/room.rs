//! What is left of a node, and of each of its cards.

use super::{Cluster, NodeState};
use crate::model::{Gpu, Node, NodeAllocation, ResourceRequest, Settings};

#[derive(Clone)]
pub struct Room<'a> {
    pub node: &'a Node,
    /// The memory that all jobs together can have, which outside use lessens.
    pub capacity_mib: u64,
    pub cpus: u32,
    pub memory_mib: u64,
    pub tmp_mib: u64,
    /// Those that no job holds whole.
    pub cards: Vec<Card<'a>>,
    /// Nothing is booked on it.
    pub whole: bool,
}

#[derive(Clone, Copy)]
pub struct Card<'a> {
    pub gpu: &'a Gpu,
    /// What slices may still take.
    pub free_mib: u64,
    /// Nobody computes on it, inside labq or outside.
    pub empty: bool,
}

/// Whether the card is of the type and size that the request names.
pub fn is_wanted(gpu: &Gpu, resources: &ResourceRequest) -> bool {
    resources.gpu_kind().is_none_or(|kind| kind == gpu.kind)
        && resources.gpu_memory_mib <= gpu.nominal_memory_mib()
}

impl<'a> Room<'a> {
    /// The node as it was built: nothing is booked, broken or taken from outside.
    pub fn ideal(node: &'a Node) -> Room<'a> {
        let all = &node.inventory;
        let card = |gpu: &'a Gpu| Card {
            gpu,
            free_mib: gpu.memory_mib.unwrap_or(0),
            empty: true,
        };
        let cards = all.supported_gpus().map(card).collect();
        Room {
            node,
            capacity_mib: all.memory_mib,
            cpus: all.cpus,
            memory_mib: all.memory_mib,
            tmp_mib: all.scratch_mib,
            cards,
            whole: true,
        }
    }

    /// What there would be if all of its jobs ended now.
    pub fn usable(state: &'a NodeState) -> Room<'a> {
        let mut room = Room::ideal(&state.node);
        room.capacity_mib = room
            .capacity_mib
            .saturating_sub(state.observation.readings.outside_memory_mib);
        room.memory_mib = room.capacity_mib;
        room.tmp_mib = state.observation.readings.scratch_room_mib;
        room.cards.retain(|card| {
            card.gpu.fault.is_none() && !state.node.drained_gpus.contains_key(&card.gpu.index)
        });
        for card in &mut room.cards {
            if let Some(reading) = state.observation.gpu(card.gpu.index) {
                card.free_mib = card.free_mib.saturating_sub(reading.outside_memory_mib());
                card.empty = reading.blocking_processes().next().is_none();
            }
        }
        for share in state.unbooked.values() {
            room.take(share, share.gpu_memory_mib);
        }
        room
    }

    pub fn free(state: &'a NodeState) -> Room<'a> {
        let mut room = Room::usable(state);
        for (&attempt, share) in state.shares.iter() {
            room.take(share, state.slice_in_use(attempt, share));
        }
        room
    }

    pub fn take(&mut self, share: &NodeAllocation, slice: Option<u64>) {
        self.cpus = if share.exclusive {
            0
        } else {
            self.cpus.saturating_sub(share.cpus)
        };
        self.memory_mib = self.memory_mib.saturating_sub(share.memory_mib);
        self.tmp_mib = self.tmp_mib.saturating_sub(share.tmp_mib);
        self.whole = false;
        let is_given = |card: &Card| share.gpus.contains(&card.gpu.index);
        let Some(mib) = slice else {
            return self.cards.retain(|card| !is_given(card));
        };
        for card in self.cards.iter_mut().filter(|card| is_given(card)) {
            card.free_mib = card.free_mib.saturating_sub(mib);
            card.empty = false;
        }
    }

    /// Keeps only what `other` has too.
    pub fn keep_within(&mut self, other: &Room) {
        self.cpus = self.cpus.min(other.cpus);
        self.memory_mib = self.memory_mib.min(other.memory_mib);
        self.tmp_mib = self.tmp_mib.min(other.tmp_mib);
        self.whole &= other.whole;
        self.cards.retain_mut(|card| {
            let same = other
                .cards
                .iter()
                .find(|same| same.gpu.index == card.gpu.index);
            same.map(|same| {
                (card.free_mib, card.empty) =
                    (card.free_mib.min(same.free_mib), card.empty && same.empty)
            })
            .is_some()
        });
    }

    pub fn cards_for(&self, resources: &ResourceRequest) -> impl Iterator<Item = &Card<'a>> {
        let slice = resources.gpu_slice();
        let takes_any = resources.gpu_kind().is_none() && resources.gpu_memory_mib.is_none();
        self.cards.iter().filter(move |card| match slice {
            Some(mib) => mib <= card.free_mib,
            None => card.empty && (takes_any || is_wanted(card.gpu, resources)),
        })
    }

    pub fn idle_cards(&self) -> u32 {
        self.cards.iter().filter(|card| card.empty).count() as u32
    }

    /// The CPUs and memory that the request may take: without a GPU, it leaves what is kept for idle ones.
    pub fn open_to(&self, resources: &ResourceRequest, settings: &Settings) -> (u32, u64) {
        let idle = if resources.wants_gpus() || resources.exclusive {
            0
        } else {
            self.idle_cards()
        };
        (
            self.cpus.saturating_sub(idle * settings.kept_cpus_per_gpu),
            self.memory_mib
                .saturating_sub(u64::from(idle) * settings.kept_memory_per_gpu_mib),
        )
    }
}

impl Cluster {
    fn computing_nodes(&self) -> impl Iterator<Item = &NodeState> {
        self.nodes
            .values()
            .filter(|state| state.node.inventory.cpus > 0)
    }

    pub(super) fn ideal_rooms(&self, wanted: impl Fn(&Node) -> bool) -> Vec<Room<'_>> {
        self.computing_nodes()
            .map(|state| &state.node)
            .filter(|node| wanted(node))
            .map(Room::ideal)
            .collect()
    }

    pub(super) fn usable_rooms(&self) -> Vec<Room<'_>> {
        self.computing_nodes()
            .filter(|state| state.is_in_service())
            .map(Room::usable)
            .collect()
    }

    pub(super) fn free_rooms(&self) -> Vec<Room<'_>> {
        self.computing_nodes()
            .filter(|state| state.is_in_service())
            .map(Room::free)
            .collect()
    }
}
