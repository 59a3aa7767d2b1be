//! Fitting one request into the room that nodes have.

use super::{
    Cluster,
    needs::Portion,
    queue::Group,
    room::{Card, Room},
};
use crate::model::{Node, Partition, Placement, Settings, Shape, Share, hostlist};
use std::{cmp::Reverse, collections::BTreeMap};

struct Fitter<'a> {
    shape: &'a Shape,
    settings: &'a Settings,
}

impl Fitter<'_> {
    fn fits(&self, room: &Room, portion: Portion) -> bool {
        let need = portion.need(self.shape, room, self.settings);
        let (cpus, memory_mib) = room.open_to(self.shape, self.settings);
        need.cpus <= cpus
            && need.memory_mib <= memory_mib
            && self.shape.tmp_mib <= room.tmp_mib
            && need.gpus as usize <= room.cards_for(self.shape).count()
            && (room.whole || !self.shape.exclusive)
            && self.shape.ranks_per_node.is_none_or(|most| portion.ranks <= most)
    }

    /// Lower goes first. Slices fill the fullest card that has room, and whole cards are the smallest that will do.
    fn card_order<'a>(&self, card: &Card<'a>) -> impl Ord + use<'a> {
        match self.shape.gpu_slice() {
            Some(_) => (card.empty, Some(card.free_mib), "", Reverse(0)),
            // Of equal cards, one that drives a desktop goes last.
            None => (false, card.gpu.memory_mib, card.gpu.kind.as_str(), Reverse(card.free_mib)),
        }
    }

    /// Of one type, if they can be.
    fn choose_cards<'a>(&self, room: &Room<'a>, count: usize) -> Vec<Card<'a>> {
        let mut cards: Vec<Card> = room.cards_for(self.shape).copied().collect();
        let too_few = |kind: &str| room.cards_for(self.shape).filter(|card| card.gpu.kind == kind).count() < count;
        cards.sort_by_cached_key(|card| (too_few(&card.gpu.kind), self.card_order(card)));
        cards.truncate(count);
        cards.sort_by_key(|card| card.gpu.index);
        cards
    }

    fn share(&self, room: &Room, portion: Portion) -> Share {
        let need = portion.need(self.shape, room, self.settings);
        let exclusive = self.shape.exclusive;
        let mut cards = self.choose_cards(room, need.gpus as usize);
        if exclusive {
            let is_chosen = |card: &Card| cards.iter().any(|chosen| chosen.gpu.index == card.gpu.index);
            cards = room.cards.iter().filter(|card| card.empty || is_chosen(card)).copied().collect();
        }
        Share {
            node: room.node.name.clone(),
            ranks: need.ranks,
            cpus: if exclusive { room.cpus } else { need.cpus },
            memory_mib: need.memory_mib,
            tmp_mib: self.shape.tmp_mib,
            port: None,
            gpu_type: cards.first().map(|card| card.gpu.kind.clone()),
            gpus: cards.iter().map(|card| card.gpu.index).collect(),
            gpu_memory_mib: self.shape.gpu_slice().filter(|_| cards.len() == 1),
            exclusive,
            released: false,
        }
    }

    /// Deals the job's GPUs and ranks out to exactly these rooms, as evenly as they allow.
    fn spread(&self, rooms: &[&Room]) -> Option<Vec<Share>> {
        let mut portions = vec![Portion::least(self.shape); rooms.len()];
        let total_gpus = self.shape.gpus.as_ref().filter(|_| self.shape.gpus_per_rank.is_none()).map(|gpus| gpus.count);
        let by_gpus = self.shape.ranks.is_none() && self.shape.ranks_per_gpu.is_some();
        self.deal(rooms, &mut portions, total_gpus, |portion| &mut portion.gpus)?;
        self.deal(rooms, &mut portions, self.shape.total_ranks().filter(|_| !by_gpus), |portion| &mut portion.ranks)?;
        Some(rooms.iter().zip(portions).map(|(room, portion)| self.share(room, portion)).collect())
    }

    fn deal(
        &self,
        rooms: &[&Room],
        portions: &mut [Portion],
        total: Option<u32>,
        field: fn(&mut Portion) -> &mut u32,
    ) -> Option<()> {
        let mut left = total.map_or(Some(0), |total| total.checked_sub(rooms.len() as u32))?;
        while left > 0 {
            let before = left;
            for (room, portion) in rooms.iter().zip(&mut *portions) {
                let mut larger = *portion;
                *field(&mut larger) += 1;
                if left > 0 && self.fits(room, larger) {
                    (*portion, left) = (larger, left - 1);
                }
            }
            (left < before).then_some(())?;
        }
        Some(())
    }

    /// How many cards of each type these nodes have.
    fn commonness<'a>(&self, rooms: &[&Room<'a>]) -> BTreeMap<&'a str, u32> {
        let mut counts = BTreeMap::new();
        let nodes = rooms.iter().filter(|_| self.shape.wants_gpus()).map(|room| &room.node.inventory);
        let runs = nodes.flat_map(|node| node.gpus.chunk_by(|a, b| a.kind == b.kind));
        runs.for_each(|run| *counts.entry(run[0].kind.as_str()).or_default() += run.len() as u32);
        counts
    }

    /// Lower is better: the humblest hardware that will do, and then the tightest fit, so that large places stay free.
    fn preference(&self, room: &Room, commonness: &BTreeMap<&str, u32>) -> impl Ord + use<> {
        let (shape, all) = (self.shape, &room.node.inventory);
        let card = shape.wants_gpus().then(|| room.cards_for(shape).min_by_key(|card| self.card_order(card))).flatten();
        let breaks_into_a_card = shape.gpu_slice().is_some() && card.is_some_and(|card| card.empty);
        let card_value =
            card.map(|card| (card.gpu.nominal_memory_mib(), Reverse(commonness.get(card.gpu.kind.as_str()).copied())));
        let unused_cards = if shape.wants_gpus() { 0 } else { all.gpus.len() };
        let (idle_cards, cpus) =
            (if shape.wants_gpus() { i64::from(room.idle_cards()) } else { 0 }, i64::from(room.cpus));
        // Boxes of one size differ by some MiB, which must not decide.
        let size = (all.memory_mib * 3 / 2).checked_ilog2();
        let fit = match self.settings.placement {
            Placement::Pack => (idle_cards, i64::from(room.whole), size, cpus),
            Placement::Spread => (-idle_cards, -cpus * 1000 / i64::from(all.cpus.max(1)), size, 0),
        };
        (breaks_into_a_card, card_value, unused_cards, all.features.len(), fit)
    }

    fn place(&self, mut rooms: Vec<&Room>) -> Option<Vec<Share>> {
        let shape = self.shape;
        let (least, most) = node_range(shape);
        let smallest = smallest_portion(shape);
        rooms.retain(|room| self.fits(room, smallest));
        let optional = |room: &Room| !shape.nodelist.contains(&room.node.name);
        if rooms.iter().filter(|room| !optional(room)).count() < shape.nodelist.len() {
            return None;
        }
        if rooms.len() > 1 {
            let commonness = self.commonness(&rooms);
            rooms.sort_by_cached_key(|room| {
                (optional(room), self.preference(room, &commonness), hostlist::natural_order(&room.node.name))
            });
        }
        let mut largest = rooms.clone();
        let gpus = |room: &Room| if shape.wants_gpus() { room.cards_for(shape).count() } else { 0 };
        largest.sort_by_cached_key(|room| (optional(room), Reverse((gpus(room), room.cpus, room.memory_mib))));
        let mut counts: Vec<usize> = (least as usize..=rooms.len().min(most as usize)).collect();
        if shape.nodes.is_some() {
            counts.reverse();
        }
        counts.into_iter().find_map(|count| {
            let lone = rooms.iter().filter(|_| count == 1 && shape.nodelist.is_empty()).map(std::slice::from_ref);
            lone.chain([&rooms[..count], &largest[..count]]).find_map(|chosen| {
                let mut chosen = chosen.to_vec();
                chosen.sort_by_key(|room| hostlist::natural_order(&room.node.name));
                self.spread(&chosen)
            })
        })
    }
}

fn smallest_portion(shape: &Shape) -> Portion {
    if node_range(shape).1 == 1 { Portion::fullest(shape, 1) } else { Portion::least(shape) }
}

/// The fewest and the most nodes that a request allows.
pub fn node_range(shape: &Shape) -> (u32, u32) {
    let least = shape.min_nodes();
    let gpus = shape.gpus.as_ref().map(|gpus| gpus.count);
    let counted = shape.ranks_per_node.is_some() || (gpus.is_some() && shape.gpus_per_node.is_some());
    let most = match shape.nodes {
        Some(nodes) => nodes.max,
        None if counted => least,
        None => shape.ranks.or(gpus.filter(|_| shape.span_nodes && !shape.keep_together)).unwrap_or(least),
    };
    (least, [shape.total_ranks(), gpus].into_iter().flatten().fold(most, u32::min).max(least))
}

/// Whether the node is one that the request could use, however full it is.
pub fn is_candidate(node: &Node, shape: &Shape, user: &str) -> bool {
    node.inventory.accounts.admits(user)
        && !shape.exclude.contains(&node.name)
        && shape.constraint.as_ref().is_none_or(|constraint| constraint.is_met_by(&node.inventory.features))
}

impl Cluster {
    /// Those of the request's partitions that would take it.
    pub(super) fn partitions_for<'a>(&'a self, shape: &'a Shape, user: &'a str) -> impl Iterator<Item = &'a Partition> {
        let named = shape.partitions.iter().filter_map(|name| self.settings.partition(name));
        named.filter(|partition| partition.allows_time(shape.time_limit) && partition.admits(user))
    }

    /// A test of whether a room could be one of the group's, whoever may use it.
    pub(super) fn sieve<'a>(&'a self, group: &'a Group) -> impl Fn(&Room) -> bool {
        let (fitter, smallest) =
            (Fitter { shape: &group.shape, settings: &self.settings }, smallest_portion(&group.shape));
        move |room| group.could_use(room) && fitter.fits(room, smallest)
    }

    pub(super) fn place_in(
        &self,
        partition: &Partition,
        shape: &Shape,
        user: &str,
        avoided: &[String],
        rooms: &[Room],
    ) -> Option<Vec<Share>> {
        let usable = |node: &Node| partition.contains(&node.name) && !avoided.contains(&node.name);
        let candidates =
            rooms.iter().filter(|room| room.cpus > 0 && usable(room.node) && is_candidate(room.node, shape, user));
        Fitter { shape, settings: &self.settings }.place(candidates.collect())
    }

    /// The first of the request's partitions in which it fits, and where.
    pub(super) fn place(
        &self,
        shape: &Shape,
        user: &str,
        avoided: &[String],
        rooms: &[Room],
    ) -> Option<(String, Vec<Share>)> {
        let within = |partition: &Partition| {
            Some((partition.name.clone(), self.place_in(partition, shape, user, avoided, rooms)?))
        };
        self.partitions_for(shape, user).find_map(within)
    }
}
