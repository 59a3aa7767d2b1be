//! Fitting one request into the room that nodes have.

use super::{
    Cluster,
    needs::Portion,
    queue::Group,
    room::{Card, Room},
};
use crate::model::{
    Node, NodeAllocation, Partition, PlacementPolicy, ResourceRequest, Settings, hostlist,
};
use std::{cmp::Reverse, collections::BTreeMap};

struct Fitter<'a> {
    resources: &'a ResourceRequest,
    settings: &'a Settings,
}

impl Fitter<'_> {
    fn fits(&self, room: &Room, portion: Portion) -> bool {
        let need = portion.need(self.resources, room, self.settings);
        let (cpus, memory_mib) = room.open_to(self.resources, self.settings);
        need.cpus <= cpus
            && need.memory_mib <= memory_mib
            && self.resources.tmp_mib <= room.tmp_mib
            && need.gpus as usize <= room.cards_for(self.resources).count()
            && (room.whole || !self.resources.exclusive)
            && self
                .resources
                .ranks_per_node
                .is_none_or(|most| portion.ranks <= most)
    }

    /// Lower goes first. Slices fill the fullest card that has room, and whole cards are the smallest that will do.
    fn card_order<'a>(&self, card: &Card<'a>) -> impl Ord + use<'a> {
        match self.resources.gpu_slice() {
            Some(_) => (card.empty, Some(card.free_mib), "", Reverse(0)),
            // Of equal cards, one that drives a desktop goes last.
            None => (
                false,
                card.gpu.memory_mib,
                card.gpu.kind.as_str(),
                Reverse(card.free_mib),
            ),
        }
    }

    /// Of one type, if they can be.
    fn choose_cards<'a>(&self, room: &Room<'a>, count: usize) -> Vec<Card<'a>> {
        let mut cards: Vec<Card> = room.cards_for(self.resources).copied().collect();
        let too_few = |kind: &str| {
            room.cards_for(self.resources)
                .filter(|card| card.gpu.kind == kind)
                .count()
                < count
        };
        cards.sort_by_cached_key(|card| (too_few(&card.gpu.kind), self.card_order(card)));
        cards.truncate(count);
        cards.sort_by_key(|card| card.gpu.index);
        cards
    }

    fn share(&self, room: &Room, portion: Portion) -> NodeAllocation {
        let need = portion.need(self.resources, room, self.settings);
        let exclusive = self.resources.exclusive;
        let mut cards = self.choose_cards(room, need.gpus as usize);
        if exclusive {
            let is_chosen = |card: &Card| {
                cards
                    .iter()
                    .any(|chosen| chosen.gpu.index == card.gpu.index)
            };
            cards = room
                .cards
                .iter()
                .filter(|card| card.empty || is_chosen(card))
                .copied()
                .collect();
        }
        NodeAllocation {
            node: room.node.name.clone(),
            ranks: need.ranks,
            cpus: if exclusive { room.cpus } else { need.cpus },
            memory_mib: need.memory_mib,
            tmp_mib: self.resources.tmp_mib,
            port: None,
            gpu_type: cards.first().map(|card| card.gpu.kind.clone()),
            gpus: cards.iter().map(|card| card.gpu.index).collect(),
            gpu_memory_mib: self.resources.gpu_slice().filter(|_| cards.len() == 1),
            exclusive,
            released: false,
        }
    }

    /// Deals the job's GPUs and ranks out to exactly these rooms, as evenly as they allow.
    fn spread(&self, rooms: &[&Room]) -> Option<Vec<NodeAllocation>> {
        let mut portions = vec![Portion::least(self.resources); rooms.len()];
        let total_gpus = self
            .resources
            .gpus
            .as_ref()
            .filter(|_| self.resources.gpus_per_rank.is_none())
            .map(|gpus| gpus.count);
        let by_gpus = self.resources.ranks.is_none() && self.resources.ranks_per_gpu.is_some();
        self.deal(rooms, &mut portions, total_gpus, |portion| {
            &mut portion.gpus
        })?;
        self.deal(
            rooms,
            &mut portions,
            self.resources.total_ranks().filter(|_| !by_gpus),
            |portion| &mut portion.ranks,
        )?;
        Some(
            rooms
                .iter()
                .zip(portions)
                .map(|(room, portion)| self.share(room, portion))
                .collect(),
        )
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
                    *portion = larger;
                    left = left - 1;
                }
            }
            (left < before).then_some(())?;
        }
        Some(())
    }

    /// How many cards of each type these nodes have.
    fn commonness<'a>(&self, rooms: &[&Room<'a>]) -> BTreeMap<&'a str, u32> {
        let mut counts = BTreeMap::new();
        let nodes = rooms
            .iter()
            .filter(|_| self.resources.wants_gpus())
            .map(|room| &room.node.inventory);
        let runs = nodes.flat_map(|node| node.gpus.chunk_by(|a, b| a.kind == b.kind));
        for run in runs {
            *counts.entry(run[0].kind.as_str()).or_default() += run.len() as u32;
        }
        counts
    }

    /// Lower is better: the humblest hardware that will do, and then the tightest fit, so that large places stay free.
    fn preference(&self, room: &Room, commonness: &BTreeMap<&str, u32>) -> impl Ord + use<> {
        let resources = self.resources;
        let all = &room.node.inventory;
        let card = resources
            .wants_gpus()
            .then(|| {
                room.cards_for(resources)
                    .min_by_key(|card| self.card_order(card))
            })
            .flatten();
        let breaks_into_a_card =
            resources.gpu_slice().is_some() && card.is_some_and(|card| card.empty);
        let card_value = card.map(|card| {
            (
                card.gpu.nominal_memory_mib(),
                Reverse(commonness.get(card.gpu.kind.as_str()).copied()),
            )
        });
        let unused_cards = if resources.wants_gpus() {
            0
        } else {
            all.gpus.len()
        };
        let idle_cards = if resources.wants_gpus() {
            i64::from(room.idle_cards())
        } else {
            0
        };
        let cpus = i64::from(room.cpus);
        // Boxes of one size differ by some MiB, which must not decide.
        let size = (all.memory_mib * 3 / 2).checked_ilog2();
        let fit = match self.settings.placement {
            PlacementPolicy::Pack => (idle_cards, i64::from(room.whole), size, cpus),
            PlacementPolicy::Spread => (
                -idle_cards,
                -cpus * 1000 / i64::from(all.cpus.max(1)),
                size,
                0,
            ),
        };
        (
            breaks_into_a_card,
            card_value,
            unused_cards,
            all.features.len(),
            fit,
        )
    }

    fn place(&self, mut rooms: Vec<&Room>) -> Option<Vec<NodeAllocation>> {
        let resources = self.resources;
        let (least, most) = node_range(resources);
        let smallest = smallest_portion(resources);
        rooms.retain(|room| self.fits(room, smallest));
        let optional = |room: &Room| !resources.nodelist.contains(&room.node.name);
        if rooms.iter().filter(|room| !optional(room)).count() < resources.nodelist.len() {
            return None;
        }
        if rooms.len() > 1 {
            let commonness = self.commonness(&rooms);
            rooms.sort_by_cached_key(|room| {
                (
                    optional(room),
                    self.preference(room, &commonness),
                    hostlist::natural_order(&room.node.name),
                )
            });
        }
        let mut largest = rooms.clone();
        let gpus = |room: &Room| {
            if resources.wants_gpus() {
                room.cards_for(resources).count()
            } else {
                0
            }
        };
        largest.sort_by_cached_key(|room| {
            (
                optional(room),
                Reverse((gpus(room), room.cpus, room.memory_mib)),
            )
        });
        let mut counts: Vec<usize> = (least as usize..=rooms.len().min(most as usize)).collect();
        if resources.nodes.is_some() {
            counts.reverse();
        }
        counts.into_iter().find_map(|count| {
            let lone = rooms
                .iter()
                .filter(|_| count == 1 && resources.nodelist.is_empty())
                .map(std::slice::from_ref);
            lone.chain([&rooms[..count], &largest[..count]])
                .find_map(|chosen| {
                    let mut chosen = chosen.to_vec();
                    chosen.sort_by_key(|room| hostlist::natural_order(&room.node.name));
                    self.spread(&chosen)
                })
        })
    }
}

fn smallest_portion(resources: &ResourceRequest) -> Portion {
    if node_range(resources).1 == 1 {
        Portion::fullest(resources, 1)
    } else {
        Portion::least(resources)
    }
}

/// The fewest and the most nodes that a request allows.
pub fn node_range(resources: &ResourceRequest) -> (u32, u32) {
    let least = resources.min_nodes();
    let gpus = resources.gpus.as_ref().map(|gpus| gpus.count);
    let counted =
        resources.ranks_per_node.is_some() || (gpus.is_some() && resources.gpus_per_node.is_some());
    let most = match resources.nodes {
        Some(nodes) => nodes.max,
        None if counted => least,
        None => resources
            .ranks
            .or(gpus.filter(|_| resources.span_nodes && !resources.keep_together))
            .unwrap_or(least),
    };
    (
        least,
        [resources.total_ranks(), gpus]
            .into_iter()
            .flatten()
            .fold(most, u32::min)
            .max(least),
    )
}

/// Whether the node is one that the request could use, however full it is.
pub fn is_candidate(node: &Node, resources: &ResourceRequest, user: &str) -> bool {
    node.inventory.accounts.admits(user)
        && !resources.exclude.contains(&node.name)
        && resources
            .constraint
            .as_ref()
            .is_none_or(|constraint| constraint.is_met_by(&node.inventory.features))
}

impl Cluster {
    /// Those of the request's partitions that would take it.
    pub(super) fn partitions_for<'a>(
        &'a self,
        resources: &'a ResourceRequest,
        user: &'a str,
    ) -> impl Iterator<Item = &'a Partition> {
        let named = resources
            .partitions
            .iter()
            .filter_map(|name| self.settings.partition(name));
        named.filter(|partition| {
            partition.allows_time(resources.time_limit) && partition.admits(user)
        })
    }

    /// A test of whether a room could be one of the group's, whoever may use it.
    pub(super) fn sieve<'a>(&'a self, group: &'a Group) -> impl Fn(&Room) -> bool {
        let fitter = Fitter {
            resources: &group.resources,
            settings: &self.settings,
        };
        let smallest = smallest_portion(&group.resources);
        move |room| group.could_use(room) && fitter.fits(room, smallest)
    }

    pub(super) fn place_in(
        &self,
        partition: &Partition,
        resources: &ResourceRequest,
        user: &str,
        avoided: &[String],
        rooms: &[Room],
    ) -> Option<Vec<NodeAllocation>> {
        let usable = |node: &Node| partition.contains(&node.name) && !avoided.contains(&node.name);
        let candidates = rooms.iter().filter(|room| {
            room.cpus > 0 && usable(room.node) && is_candidate(room.node, resources, user)
        });
        Fitter {
            resources,
            settings: &self.settings,
        }
        .place(candidates.collect())
    }

    /// The first of the request's partitions in which it fits, and where.
    pub(super) fn place(
        &self,
        resources: &ResourceRequest,
        user: &str,
        avoided: &[String],
        rooms: &[Room],
    ) -> Option<(String, Vec<NodeAllocation>)> {
        let within = |partition: &Partition| {
            Some((
                partition.name.clone(),
                self.place_in(partition, resources, user, avoided, rooms)?,
            ))
        };
        self.partitions_for(resources, user).find_map(within)
    }
}
