//! Where in its job's allocation a step's ranks go, and which of the job's CPUs, GPUs and memory the step books.

use super::needs::gpu_count;
use crate::model::{
    Memory, MinimumResources, NodeAllocation, ResourceRequest, StepPart, StepRequest, hostlist,
    limits,
};

/// Why a step could not run even in an empty allocation.
#[derive(Clone, Debug)]
pub enum StepMisfit {
    NotTheJobsNode {
        name: String,
        allocation: Vec<NodeAllocation>,
    },
    /// The node has none of the runtimes that can run the step's container.
    NoRuntime {
        wanted: Vec<crate::model::Runtime>,
        node: String,
    },
    NoSuchPart {
        asked: usize,
        parts: usize,
    },
    /// Its binding names a GPU beyond those of its share.
    NoSuchGpu {
        node: String,
        gpus: usize,
    },
    /// Its options rule out every node of the allocation.
    NoNodeLeft {
        allocation: Vec<NodeAllocation>,
    },
    TooLarge {
        asked: MinimumResources,
        usable: Vec<NodeAllocation>,
    },
}

/// What is left of a job's share of one node.
struct FreeInJob<'a> {
    share: &'a NodeAllocation,
    cpus: Vec<u32>,
    gpus: Vec<u32>,
    memory_mib: u64,
}

/// A request with the job's defaults filled in.
struct RankNeeds<'a> {
    request: &'a StepRequest,
    cpus_per_rank: u32,
    gpus_per_rank: u32,
    ranks_per_gpu: Option<u32>,
}

pub type StepLayout = (Vec<NodeAllocation>, Vec<StepPart>);

/// The job, or the part of a heterogeneous job, that a command runs in.
pub(super) struct Room<'a> {
    pub resources: &'a ResourceRequest,
    pub allocation: &'a [NodeAllocation],
    /// For each share, how many of the job's CPUs on that node come before its own.
    pub cpus_before: Vec<u32>,
}

/// What another step, or another command of this one, has booked on a node.
pub(super) type Booking<'a> = (&'a str, &'a StepPart);

/// For one command. `None` while `others` hold what it needs. What does not fit beside `siblings` is refused.
pub(super) fn lay_out_command(
    request: &StepRequest,
    room: &Room,
    siblings: &[Booking],
    others: &[Booking],
) -> Result<Option<StepLayout>, StepMisfit> {
    let (job, allocation) = (room.resources, room.allocation);
    let resources = &request.resources;
    let shares = candidates(request, allocation)?;
    let own = RankNeeds {
        request,
        cpus_per_rank: resources.cpus_per_rank.unwrap_or(1),
        gpus_per_rank: gpu_count(&resources.gpus_per_rank),
        ranks_per_gpu: resources.ranks_per_gpu,
    };
    let names_gpus = request.no_gpus || resources.wants_gpus();
    let inherited = RankNeeds {
        cpus_per_rank: resources.cpus_per_rank.or(job.cpus_per_rank).unwrap_or(1),
        gpus_per_rank: if names_gpus {
            own.gpus_per_rank
        } else {
            gpu_count(&job.gpus_per_rank)
        },
        ranks_per_gpu: resources
            .ranks_per_gpu
            .or(job.ranks_per_gpu.filter(|_| !names_gpus)),
        ..own
    };
    let nodes = |others: &[Booking]| {
        shares
            .iter()
            .map(|share| FreeInJob::left_by(share, room, &[siblings, others].concat()))
            .collect::<Vec<_>>()
    };
    // What the job said of each rank holds for a step only as long as that step's ranks then fit.
    let choices = if request.launcher {
        vec![own]
    } else {
        vec![inherited, own]
    };
    let Some(needs) = choices
        .into_iter()
        .find(|needs| needs.fit(&nodes(&[])).is_some())
    else {
        let usable = shares.into_iter().cloned().collect();
        return Err(StepMisfit::TooLarge {
            asked: resources.least(),
            usable,
        });
    };
    let laid_out = needs.fit(&nodes(if request.overlap { &[] } else { others }));
    for (share, part) in laid_out
        .iter()
        .flat_map(|(shares, parts)| shares.iter().zip(parts))
    {
        if !share.gpus.is_empty() && part.gpus_of_ranks.iter().any(Vec::is_empty) {
            return Err(StepMisfit::NoSuchGpu {
                node: share.node.clone(),
                gpus: share.gpus.len(),
            });
        }
    }
    Ok(laid_out)
}

/// The job's shares that the step may use, with those that it must use first.
fn candidates<'a>(
    request: &StepRequest,
    allocation: &'a [NodeAllocation],
) -> Result<Vec<&'a NodeAllocation>, StepMisfit> {
    let resources = &request.resources;
    if let Some(name) = resources
        .nodelist
        .iter()
        .find(|name| allocation.iter().all(|share| share.node != **name))
    {
        return Err(StepMisfit::NotTheJobsNode {
            name: name.clone(),
            allocation: allocation.to_vec(),
        });
    }
    let kind = resources.gpu_kind();
    let is_usable = |share: &&NodeAllocation| {
        !resources.exclude.contains(&share.node)
            && (resources.among.is_empty() || resources.among.contains(&share.node))
            && (kind.is_none() || share.gpu_type.as_deref() == kind)
    };
    let mut shares: Vec<&NodeAllocation> = allocation
        .iter()
        .skip(request.relative)
        .filter(is_usable)
        .collect();
    if shares.is_empty() {
        return Err(StepMisfit::NoNodeLeft {
            allocation: allocation.to_vec(),
        });
    }
    shares.sort_by_key(|share| !resources.nodelist.contains(&share.node));
    Ok(shares)
}

impl<'a> FreeInJob<'a> {
    fn left_by(share: &'a NodeAllocation, room: &Room, others: &[Booking]) -> FreeInJob<'a> {
        let position = room
            .allocation
            .iter()
            .position(|own| own.node == share.node);
        let first = position
            .and_then(|at| room.cpus_before.get(at).copied())
            .unwrap_or(0);
        let own_cpus = first..first + share.cpus;
        let mut free = FreeInJob {
            share,
            cpus: own_cpus.clone().collect(),
            gpus: share.gpus.clone(),
            memory_mib: share.memory_mib,
        };
        for (node, part) in others {
            if *node == share.node && part.cpus.iter().any(|cpu| own_cpus.contains(cpu)) {
                free.cpus.retain(|cpu| !part.cpus.contains(cpu));
                free.gpus.retain(|gpu| !part.gpus.contains(gpu));
                free.memory_mib = free.memory_mib.saturating_sub(part.memory_mib);
            }
        }
        free
    }
}

/// Hands out `total` one at a time, in turn, to those that are below their limit. Returns what is left.
fn deal(mut total: u32, counts: &mut [u32], limits: &[u32]) -> u32 {
    loop {
        let before = total;
        for (count, _) in counts
            .iter_mut()
            .zip(limits)
            .filter(|(count, limit)| **count < **limit)
            .take(total as usize)
        {
            *count += 1;
            total -= 1;
        }
        if total == before {
            return total;
        }
    }
}

impl RankNeeds<'_> {
    fn fit(&self, nodes: &[FreeInJob]) -> Option<StepLayout> {
        let resources = &self.request.resources;
        let nodes = self.choose_nodes(nodes)?;
        let of_each = |figure: &dyn Fn(&FreeInJob) -> u32| {
            nodes.iter().map(|free| figure(free)).collect::<Vec<u32>>()
        };

        let mut ranks = of_each(&|free| self.usual_ranks(free.share));
        let rank_nodes = &self.request.rank_nodes;
        if !rank_nodes.is_empty() {
            ranks = of_each(&|free| {
                rank_nodes
                    .iter()
                    .filter(|name| **name == free.share.node)
                    .count() as u32
            });
            if nodes
                .iter()
                .zip(&ranks)
                .any(|(free, &count)| count > self.capacity(free))
            {
                return None;
            }
        } else if let Some(total) = resources.total_ranks() {
            ranks.fill(0);
            // As the job's own ranks lie, as far as that goes.
            let usual = of_each(&|free| self.usual_ranks(free.share).min(self.capacity(free)));
            let rest = deal(total, &mut ranks, &usual);
            if deal(rest, &mut ranks, &of_each(&|free| self.capacity(free))) > 0 {
                return None;
            }
        }

        let per_node = gpu_count(&resources.gpus_per_node);
        let mut gpus: Vec<u32> = ranks
            .iter()
            .map(|ranks| (ranks * self.gpus_per_rank).max(per_node))
            .collect();
        let rest = gpu_count(&resources.gpus).saturating_sub(gpus.iter().sum());
        if deal(rest, &mut gpus, &of_each(&|free| free.gpus.len() as u32)) > 0 {
            return None;
        }
        let parts = nodes.iter().zip(self.number(&nodes, &ranks)).zip(gpus);
        parts
            .map(|((free, ranks), gpus)| self.take(free, ranks, gpus))
            .collect()
    }

    /// In order of name.
    fn choose_nodes<'f, 'a>(&self, nodes: &'f [FreeInJob<'a>]) -> Option<Vec<&'f FreeInJob<'a>>> {
        let resources = &self.request.resources;
        let ranks = resources.total_ranks();
        let gpus = gpu_count(&resources.gpus);
        let counts_nodes = resources.nodes.is_some()
            || !resources.nodelist.is_empty()
            || (ranks.is_some() && resources.ranks_per_node.is_some());
        let mut most = match resources.nodes {
            Some(count) => count.max,
            None if counts_nodes => resources.min_nodes(),
            None => nodes.len() as u32,
        };
        if let Some(ranks) = ranks {
            most = most.min(ranks);
        }
        if gpus > 0 {
            most = most.min(gpus);
        }
        let least = if counts_nodes || ranks.is_some() {
            resources.min_nodes()
        } else {
            most
        };

        let is_named = |free: &FreeInJob| resources.nodelist.contains(&free.share.node);
        let ranks_needed = |free: &FreeInJob| {
            if ranks.is_some() {
                1
            } else {
                self.usual_ranks(free.share)
            }
        };
        let mut chosen: Vec<&FreeInJob> = nodes
            .iter()
            .filter(|free| self.capacity(free) >= ranks_needed(free))
            .collect();
        let first = || chosen.iter().take(most as usize);
        let first_are_enough = first().map(|free| self.capacity(free)).sum::<u32>()
            >= ranks.unwrap_or(0)
            && first().map(|free| free.gpus.len()).sum::<usize>() >= gpus as usize;
        if !first_are_enough {
            let size = |free: &FreeInJob| {
                (
                    if gpus > 0 { free.gpus.len() } else { 0 },
                    self.capacity(free),
                )
            };
            chosen.sort_by_key(|free| (!is_named(free), std::cmp::Reverse(size(free))));
        }
        chosen.truncate(most as usize);
        let named = chosen.iter().filter(|free| is_named(free)).count();
        if chosen.len() < least as usize || named < resources.nodelist.len() {
            return None;
        }
        chosen.sort_by_key(|free| hostlist::natural_order(&free.share.node));
        Some(chosen)
    }

    fn usual_ranks(&self, share: &NodeAllocation) -> u32 {
        let resources = &self.request.resources;
        let gpus = resources
            .gpus_per_node
            .as_ref()
            .map_or(share.gpus.len() as u32, |gpus| gpus.count);
        let by_gpus = resources
            .ranks_per_gpu
            .map(|each| each.saturating_mul(gpus));
        resources
            .ranks_per_node
            .or(by_gpus)
            .unwrap_or(share.ranks)
            .max(1)
    }

    /// The most ranks that fit.
    fn capacity(&self, free: &FreeInJob) -> u32 {
        let request = self.request;
        let resources = &self.request.resources;
        let cpus = free.cpus.len() as u32;
        let gpus = free.gpus.len() as u32;
        let by_cpus = match cpus / self.cpus_per_rank {
            _ if request.whole && cpus < free.share.cpus => 0,
            some if some > 0 && request.overcommit => some.max(limits::OVERCOMMITTED_RANKS),
            some => some,
        };
        let by_memory = match resources.memory {
            Some(Memory::PerNode(mib)) if mib > free.memory_mib => Some(0),
            Some(Memory::PerCpu(mib)) => (free.memory_mib / u64::from(self.cpus_per_rank))
                .checked_div(mib)
                .and_then(|ranks| u32::try_from(ranks).ok()),
            _ => None,
        };
        let lacks_gpus =
            gpus < gpu_count(&resources.gpus_per_node).max(resources.gpus.is_some().into());
        let bounds = [
            by_memory,
            gpus.checked_div(self.gpus_per_rank),
            resources.ranks_per_node,
            lacks_gpus.then_some(0),
        ];
        bounds.into_iter().flatten().fold(by_cpus, u32::min)
    }

    /// The ranks of each node, given how many each has.
    fn number(&self, nodes: &[&FreeInJob], counts: &[u32]) -> Vec<Vec<u32>> {
        let mut slots: Vec<(usize, u32)> = counts
            .iter()
            .enumerate()
            .flat_map(|(node, &count)| (0..count).map(move |local_rank| (node, local_rank)))
            .collect();
        let request = self.request;
        if !request.rank_nodes.is_empty() {
            slots.sort_by_cached_key(|&(node, local_rank)| {
                let listed = request.rank_nodes.iter().enumerate();
                let mut places = listed.filter(|(_, name)| **name == nodes[node].share.node);
                places.nth(local_rank as usize).map(|(place, _)| place)
            });
        } else if let Some(plane) = request.plane.or(request.cyclic.then_some(1)) {
            slots.sort_by_key(|&(_, local_rank)| local_rank / plane.max(1));
        }
        let mut ranks = vec![Vec::new(); counts.len()];
        for (rank, (node, _)) in (0..).zip(slots) {
            ranks[node].push(rank);
        }
        ranks
    }

    fn take(
        &self,
        free: &FreeInJob,
        ranks: Vec<u32>,
        gpus_here: u32,
    ) -> Option<(NodeAllocation, StepPart)> {
        let request = self.request;
        let resources = &self.request.resources;
        let here = ranks.len() as u32;
        let booked = free.gpus.get(..gpus_here as usize)?.to_vec();
        let seen = if gpus_here > 0 || request.no_gpus {
            booked.clone()
        } else {
            free.share.gpus.clone()
        };
        let gpus_here = seen.len() as u32;
        let wanted = here
            .saturating_mul(self.cpus_per_rank)
            .max(gpus_here.saturating_mul(resources.cpus_per_gpu.unwrap_or(0)));
        let cpus = match wanted as usize {
            _ if request.whole => free.cpus.len(),
            wanted if request.overcommit => wanted.min(free.cpus.len()),
            wanted => wanted,
        };
        let memory_mib = match resources.memory {
            None | Some(Memory::PerNode(0)) => 0,
            Some(Memory::PerNode(mib)) => mib,
            Some(Memory::PerCpu(mib)) => mib.saturating_mul(cpus as u64),
            Some(Memory::PerGpu(mib)) => mib.saturating_mul(gpus_here.into()),
        };
        let of_rank = |local_rank: u32| match (self.gpus_per_rank as usize, self.ranks_per_gpu) {
            _ if let Some(binding) = &request.gpu_binding => {
                binding.of_rank(local_rank, &seen).unwrap_or_default()
            }
            (0, None) => seen.clone(),
            (0, Some(each)) => seen
                .iter()
                .copied()
                .cycle()
                .skip((local_rank / each) as usize)
                .take(1)
                .collect(),
            (each, _) => seen
                .iter()
                .copied()
                .skip(local_rank as usize * each)
                .take(each)
                .collect(),
        };
        let part = StepPart {
            cpus: free.cpus.get(..cpus)?.to_vec(),
            memory_mib: Some(memory_mib).filter(|&mib| mib <= free.memory_mib)?,
            gpus_of_ranks: (0..here).map(of_rank).collect(),
            commands_of_ranks: Vec::new(),
            gpus: booked,
            ranks,
        };
        let share = NodeAllocation {
            ranks: here,
            cpus: if request.exact {
                cpus as u32
            } else {
                free.share.cpus
            },
            memory_mib: if memory_mib > 0 {
                memory_mib
            } else {
                free.share.memory_mib
            },
            gpus: seen,
            ..free.share.clone()
        };
        Some((share, part))
    }
}
