//! Fits one request into what some nodes have free: which nodes, which GPUs, and how many ranks on each.
//!
//! It knows nothing of the queue. Its callers decide what counts as free.

use super::{
    free::{FreeGpu, FreeResources},
    needs::{Portion, stranded_gpus},
};
use crate::model::{
    Capabilities, Node, NodeAllocation, Partition, Place, PlacementPolicy, ResourceRequest,
    Settings, hostlist,
};
use std::{cmp::Reverse, collections::BTreeMap};

/// All that decides where a task may go.
#[derive(Clone, Copy)]
pub struct PlacementRequest<'a> {
    pub resources: &'a ResourceRequest,
    pub user: &'a str,
    /// Nodes that could not launch it, and places where its array has been failing.
    pub avoided: &'a [Place],
    pub capabilities: &'a Capabilities,
}

/// Where a task runs, or would.
#[derive(Clone)]
pub struct Placement {
    pub partition: String,
    pub allocation: Vec<NodeAllocation>,
}

impl<'a> PlacementRequest<'a> {
    /// For a question about the hardware alone.
    pub fn of(resources: &'a ResourceRequest, user: &'a str) -> PlacementRequest<'a> {
        static NONE: Capabilities = Capabilities::new();
        PlacementRequest {
            resources,
            user,
            avoided: &[],
            capabilities: &NONE,
        }
    }

    /// Those of the request's partitions that would take it.
    pub fn partitions(self, settings: &'a Settings) -> impl Iterator<Item = &'a Partition> {
        let named = self
            .resources
            .partitions
            .iter()
            .filter_map(|name| settings.partition(name));
        named.filter(move |partition| {
            partition.allows_time(self.resources.time_limit) && partition.admits(self.user)
        })
    }

    /// Whether it could use the node, however full that is.
    pub fn accepts(self, node: &Node) -> bool {
        let constraint = self.resources.constraint.as_ref();
        node.inventory.accounts.admits(self.user)
            && !self.avoids(&node.name)
            && node.inventory.has_runtime(&self.resources.runtimes)
            && !self.resources.exclude.contains(&node.name)
            && (self.resources.among.is_empty() || self.resources.among.contains(&node.name))
            && constraint.is_none_or(|constraint| constraint.is_met_by(&node.inventory.features))
    }

    pub fn avoids(self, node: &str) -> bool {
        self.avoided.iter().any(|place| place.is_all_of(node))
    }

    pub(super) fn is_candidate(self, partition: &Partition, free: &FreeResources) -> bool {
        free.cpus > 0
            && partition.contains(&free.node.name)
            && self.accepts(free.node)
            && free.may_be_shared_with(self.user, self.resources)
            && free
                .capabilities
                .is_none_or(|has| self.capabilities.is_subset(has))
    }

    /// For a request that asks the same of each of its nodes.
    pub(super) fn place_plainly(
        self,
        partition: &Partition,
        settings: &Settings,
        nodes: &[FreeResources],
    ) -> Option<Vec<NodeAllocation>> {
        let candidates = nodes
            .iter()
            .filter(|free| self.is_candidate(partition, free));
        let fitter = Fitter {
            resources: self.resources,
            settings,
        };
        if self.avoided.iter().all(|place| place.gpus.is_empty()) {
            return fitter.place(candidates.collect());
        }
        let mut narrowed: Vec<FreeResources> = candidates.cloned().collect();
        for free in &mut narrowed {
            let node = &free.node.name;
            let is_avoided = |index| self.avoided.iter().any(|place| place.has_gpu(node, index));
            free.gpus.retain(|card| !is_avoided(card.gpu.index));
        }
        fitter.place(narrowed.iter().collect())
    }
}

/// A test of whether enough is free on a node for it to be one of the request's, whoever may use it.
pub fn size_test<'a>(
    resources: &'a ResourceRequest,
    settings: &'a Settings,
) -> impl Fn(&FreeResources) -> bool {
    let fitter = Fitter {
        resources,
        settings,
    };
    let smallest = fitter.smallest_portion();
    move |free| fitter.fits(free, smallest)
}

struct Fitter<'a> {
    resources: &'a ResourceRequest,
    settings: &'a Settings,
}

impl Fitter<'_> {
    fn place(&self, mut nodes: Vec<&FreeResources>) -> Option<Vec<NodeAllocation>> {
        let resources = self.resources;
        let smallest = self.smallest_portion();
        nodes.retain(|free| self.fits(free, smallest));
        let is_optional = |free: &FreeResources| !resources.nodelist.contains(&free.node.name);
        if nodes.iter().filter(|free| !is_optional(free)).count() < resources.nodelist.len() {
            return None;
        }
        if nodes.len() > 1 {
            let type_counts = self.gpu_type_counts(&nodes);
            nodes.sort_by_cached_key(|free| {
                (
                    is_optional(free),
                    self.preference(free, &type_counts),
                    hostlist::natural_order(&free.node.name),
                )
            });
        }
        let mut largest_first = nodes.clone();
        largest_first.sort_by_cached_key(|free| {
            let gpus = if resources.wants_gpus() {
                free.gpus_for(resources).count()
            } else {
                0
            };
            (
                is_optional(free),
                Reverse((gpus, free.cpus, free.memory_mib)),
            )
        });

        let most = nodes.len().min(resources.max_nodes() as usize);
        let mut counts: Vec<usize> = (resources.min_nodes() as usize..=most).collect();
        if resources.nodes.is_some() {
            // A range of nodes gets as many as it can, and any other request as few.
            counts.reverse();
        }
        for count in counts {
            if count == 1
                && resources.nodelist.is_empty()
                && let Some(allocation) = nodes.iter().find_map(|&free| self.spread(vec![free]))
            {
                return Some(allocation);
            }
            for chosen in [&nodes[..count], &largest_first[..count]] {
                if let Some(allocation) = self.spread(chosen.to_vec()) {
                    return Some(allocation);
                }
            }
        }
        None
    }

    fn smallest_portion(&self) -> Portion {
        if self.resources.max_nodes() == 1 {
            Portion::fullest(self.resources, 1)
        } else {
            Portion::least(self.resources)
        }
    }

    fn fits(&self, free: &FreeResources, portion: Portion) -> bool {
        let need = portion.need(self.resources, free, self.settings);
        let (cpus, memory_mib) = free.open_to(self.resources, self.settings);
        need.cpus <= cpus
            && need.memory_mib <= memory_mib
            && self.resources.tmp_mib <= free.tmp_mib
            && need.gpus as usize <= free.gpus_for(self.resources).count()
            && (free.is_empty || !self.resources.exclusive)
            && self
                .resources
                .ranks_per_node
                .is_none_or(|most| portion.ranks <= most)
    }

    /// How many GPUs of each type these nodes have.
    fn gpu_type_counts<'a>(&self, nodes: &[&FreeResources<'a>]) -> BTreeMap<&'a str, usize> {
        let mut counts = BTreeMap::new();
        if self.resources.wants_gpus() {
            for free in nodes {
                for alike in free.node.inventory.gpus.chunk_by(|a, b| a.kind == b.kind) {
                    *counts.entry(alike[0].kind.as_str()).or_default() += alike.len();
                }
            }
        }
        counts
    }

    /// Lower is better: the least valuable hardware that will do, and then the place that best keeps other nodes free. For
    /// a GPU job that is a node that it fills, or else the one that is least likely to empty soon in any case.
    fn preference(
        &self,
        free: &FreeResources,
        type_counts: &BTreeMap<&str, usize>,
    ) -> impl Ord + use<> {
        let inventory = &free.node.inventory;
        let mut best_gpu = None;
        let mut idle_gpus = 0;
        let mut unwanted_gpus = inventory.gpus.len();
        let mut company = (false, Reverse(0));
        if self.resources.wants_gpus() {
            best_gpu = free
                .gpus_for(self.resources)
                .min_by_key(|card| self.gpu_preference(card));
            idle_gpus = i64::from(free.idle_gpus());
            unwanted_gpus = 0;
            if self.settings.placement == PlacementPolicy::Pack {
                let needed = self
                    .smallest_portion()
                    .need(self.resources, free, self.settings)
                    .gpus;
                company = (free.idle_gpus() > needed, Reverse(free.gpu_job_age));
            }
        }
        let splits_an_empty_gpu =
            self.resources.gpu_slice().is_some() && best_gpu.is_some_and(|card| card.is_empty);
        let gpu_value = best_gpu.map(|card| {
            let of_its_type = type_counts.get(card.gpu.kind.as_str()).copied();
            let is_a_makeshift = card.gpu.is_instance() && self.resources.gpu_memory_mib.is_none();
            (
                is_a_makeshift,
                card.gpu.nominal_memory_mib(),
                Reverse(of_its_type),
            )
        });
        // Boxes of one size differ by some MiB, which must not decide.
        let size_class = (inventory.memory_mib * 3 / 2).checked_ilog2();
        let cpus = i64::from(free.cpus);
        let fit = match self.settings.placement {
            PlacementPolicy::Pack => (idle_gpus, i64::from(free.is_empty), size_class, cpus),
            PlacementPolicy::Spread => (
                -idle_gpus,
                -cpus * 1000 / i64::from(inventory.cpus.max(1)),
                size_class,
                0,
            ),
        };
        (
            splits_an_empty_gpu,
            gpu_value,
            unwanted_gpus,
            inventory.features.len(),
            company,
            fit,
        )
    }

    /// Lower is better. Slices fill the fullest GPU that has room, and whole GPUs are the smallest that will do.
    fn gpu_preference<'a>(&self, card: &FreeGpu<'a>) -> impl Ord + use<'a> {
        match self.resources.gpu_slice() {
            Some(_) => (card.is_empty, Some(card.free_mib), "", Reverse(0)),
            // Of equal GPUs, one that drives a desktop goes last.
            None => (
                false,
                card.gpu.memory_mib,
                card.gpu.kind.as_str(),
                Reverse(card.free_mib),
            ),
        }
    }

    /// Divides the job's GPUs and ranks among exactly these nodes, as evenly as they allow.
    fn spread(&self, mut nodes: Vec<&FreeResources>) -> Option<Vec<NodeAllocation>> {
        let resources = self.resources;
        nodes.sort_by_key(|free| hostlist::natural_order(&free.node.name));
        let mut portions = vec![Portion::least(resources); nodes.len()];
        if let Some(gpus) = &resources.gpus
            && resources.gpus_per_rank.is_none()
        {
            self.deal(&nodes, &mut portions, gpus.count, |portion| {
                portion.gpus += 1
            })?;
        }
        let ranks_follow_gpus = resources.ranks.is_none() && resources.ranks_per_gpu.is_some();
        if let Some(ranks) = resources.total_ranks()
            && !ranks_follow_gpus
        {
            self.deal(&nodes, &mut portions, ranks, |portion| portion.ranks += 1)?;
        }
        Some(
            nodes
                .iter()
                .zip(portions)
                .map(|(free, portion)| self.allocate(free, portion))
                .collect(),
        )
    }

    /// Hands out `total` to the nodes in turn. Each has one already. `None` if they cannot take it all.
    fn deal(
        &self,
        nodes: &[&FreeResources],
        portions: &mut [Portion],
        total: u32,
        add_one: fn(&mut Portion),
    ) -> Option<()> {
        let mut left = total.checked_sub(nodes.len() as u32)?;
        while left > 0 {
            let before = left;
            for (free, portion) in nodes.iter().zip(&mut *portions) {
                let mut larger = *portion;
                add_one(&mut larger);
                if left > 0 && self.fits(free, larger) {
                    *portion = larger;
                    left -= 1;
                }
            }
            if left == before {
                return None;
            }
        }
        Some(())
    }

    fn allocate(&self, free: &FreeResources, portion: Portion) -> NodeAllocation {
        let need = portion.need(self.resources, free, self.settings);
        let exclusive = self.resources.exclusive;
        let mut gpus = self.choose_gpus(free, need.gpus as usize);
        if exclusive {
            let is_chosen =
                |card: &FreeGpu| gpus.iter().any(|chosen| chosen.gpu.index == card.gpu.index);
            gpus = free
                .gpus
                .iter()
                .filter(|card| card.is_empty || is_chosen(card))
                .copied()
                .collect();
        }
        let mut share = NodeAllocation {
            node: free.node.name.clone(),
            ranks: need.ranks,
            cpus: if exclusive { free.cpus } else { need.cpus },
            memory_mib: need.memory_mib,
            tmp_mib: self.resources.tmp_mib,
            gpu_type: gpus.first().map(|card| card.gpu.kind.clone()),
            gpus: gpus.iter().map(|card| card.gpu.index).collect(),
            gpu_memory_mib: match gpus[..] {
                [card] => self
                    .resources
                    .gpu_slice()
                    .filter(|&mib| !card.gpu.is_whole_for_slice(mib)),
                _ => None,
            },
            exclusive,
            ..NodeAllocation::default()
        };
        if free.idle_gpus() as usize > gpus.len() {
            let mut after = free.clone();
            after.take(&share, share.gpu_memory_mib);
            share.stranded_gpu_percent =
                (100.0 * (stranded_gpus(&after) - stranded_gpus(free))) as u32;
        }
        share
    }

    /// Of one type, if they can be.
    fn choose_gpus<'a>(&self, free: &FreeResources<'a>, count: usize) -> Vec<FreeGpu<'a>> {
        let mut gpus: Vec<FreeGpu> = free.gpus_for(self.resources).copied().collect();
        let has_too_few = |kind: &str| {
            free.gpus_for(self.resources)
                .filter(|card| card.gpu.kind == kind)
                .count()
                < count
        };
        gpus.sort_by_cached_key(|card| (has_too_few(&card.gpu.kind), self.gpu_preference(card)));
        gpus.truncate(count);
        gpus.sort_by_key(|card| card.gpu.index);
        gpus
    }
}
