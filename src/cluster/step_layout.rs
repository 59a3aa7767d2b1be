//! Where in its job's allocation a step's ranks go.

use crate::model::{
    Code, Gpus, Memory, NodeAllocation, Refusal, ResourceRequest, Step, StepPart, StepRequest,
    limits, node_list, units,
};

/// What is left of a job's share of one node.
struct Room<'a> {
    share: &'a NodeAllocation,
    cpus: Vec<u32>,
    gpus: Vec<u32>,
    memory_mib: u64,
}

/// A request with the job's defaults filled in.
struct Wish<'a> {
    request: &'a StepRequest,
    cpus_per_rank: u32,
    gpus_per_rank: u32,
    ranks_per_gpu: Option<u32>,
}

pub type Layout = (Vec<NodeAllocation>, Vec<StepPart>);

/// `None` while `others` hold what it needs. What the whole allocation could not hold is refused.
pub fn lay_out(
    request: &StepRequest,
    job: &ResourceRequest,
    allocation: &[NodeAllocation],
    others: &[&Step],
) -> Result<Option<Layout>, Refusal> {
    let resources = &request.resources;
    let shares = candidates(request, allocation)?;
    let own = Wish {
        request,
        cpus_per_rank: resources.cpus_per_rank.unwrap_or(1),
        gpus_per_rank: count(&resources.gpus_per_rank),
        ranks_per_gpu: resources.ranks_per_gpu,
    };
    let names_gpus = request.no_gpus || resources.wants_gpus();
    let inherited = Wish {
        cpus_per_rank: resources.cpus_per_rank.or(job.cpus_per_rank).unwrap_or(1),
        gpus_per_rank: if names_gpus {
            own.gpus_per_rank
        } else {
            count(&job.gpus_per_rank)
        },
        ranks_per_gpu: resources
            .ranks_per_gpu
            .or(job.ranks_per_gpu.filter(|_| !names_gpus)),
        ..own
    };
    let rooms = |others: &[&Step]| {
        shares
            .iter()
            .map(|share| Room::left_by(share, others))
            .collect::<Vec<_>>()
    };
    // What the job said of each rank holds for a step only as long as that step's ranks then fit.
    let wishes = [Some(&inherited).filter(|_| !request.launcher), Some(&own)];
    let Some(wish) = wishes
        .into_iter()
        .flatten()
        .find(|wish| wish.fit(&rooms(&[])).is_some())
    else {
        return Err(too_large(&own, &shares));
    };
    Ok(wish.fit(&rooms(if request.overlap { &[] } else { others })))
}

fn count(gpus: &Option<Gpus>) -> u32 {
    gpus.as_ref().map_or(0, |gpus| gpus.count)
}

/// The job's shares that the step may use, with those that it must use first.
fn candidates<'a>(
    request: &StepRequest,
    allocation: &'a [NodeAllocation],
) -> Result<Vec<&'a NodeAllocation>, Refusal> {
    let resources = &request.resources;
    let nodes = node_list(allocation);
    let kind = resources.gpu_kind();
    if let Some(name) = resources
        .nodelist
        .iter()
        .find(|name| allocation.iter().all(|share| share.node != **name))
    {
        return Err(Code::Unsatisfiable.because(format!(
            "{name} is not one of the job's nodes; name some of {nodes}"
        )));
    }
    let has_kind = |share: &NodeAllocation| kind.is_none() || share.gpu_type.as_deref() == kind;
    let usable =
        |share: &&NodeAllocation| !resources.exclude.contains(&share.node) && has_kind(share);
    let mut shares: Vec<&NodeAllocation> = allocation
        .iter()
        .skip(request.relative)
        .filter(usable)
        .collect();
    shares.sort_by_key(|share| !resources.nodelist.contains(&share.node));
    if shares.is_empty() {
        let detail = format!(
            "--exclude, --relative or the GPU type leave none of the job's nodes, {nodes}; change it"
        );
        return Err(Code::Unsatisfiable.because(detail));
    }
    Ok(shares)
}

fn too_large(wish: &Wish, shares: &[&NodeAllocation]) -> Refusal {
    let describe = |share: &&NodeAllocation| {
        let cpus = units::counted(share.cpus, "CPU");
        let gpus = units::counted(share.gpus.len() as u64, "GPU");
        format!(
            "{cpus}, {gpus} and {} on {}",
            units::size(share.memory_mib),
            share.node
        )
    };
    let has = shares
        .iter()
        .take(8)
        .map(describe)
        .collect::<Vec<_>>()
        .join("; ");
    let least = wish.request.resources.least();
    let nodes = units::counted(least.nodes, "node");
    let ranks = units::counted(least.ranks, "task");
    let cpus = units::counted(least.cpus, "CPU");
    let gpus = units::counted(least.gpus, "GPU");
    let memory = least
        .memory_mib
        .map(|mib| format!(", {}", units::size(mib)))
        .unwrap_or_default();
    Code::Unsatisfiable.because(format!(
        "the step asks for more than its job has: at least {nodes}, {ranks}, {cpus}, {gpus}{memory}, where the job has \
         {has}. Ask for less here, or for more in the job"
    ))
}

impl<'a> Room<'a> {
    fn left_by(share: &'a NodeAllocation, others: &[&Step]) -> Room<'a> {
        let mut room = Room {
            share,
            cpus: (0..share.cpus).collect(),
            gpus: share.gpus.clone(),
            memory_mib: share.memory_mib,
        };
        for step in others {
            let parts = step
                .plan
                .iter()
                .filter(|plan| !plan.request.overlap)
                .flat_map(|plan| &plan.parts);
            for (_, part) in step
                .layout
                .iter()
                .zip(parts)
                .filter(|(own, _)| own.node == share.node && !own.released)
            {
                room.cpus.retain(|cpu| !part.cpus.contains(cpu));
                room.gpus.retain(|gpu| !part.gpus.contains(gpu));
                room.memory_mib = room.memory_mib.saturating_sub(part.memory_mib);
            }
        }
        room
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
            *count = *count + 1;
            total = total - 1;
        }
        if total == before {
            return total;
        }
    }
}

impl Wish<'_> {
    fn fit(&self, rooms: &[Room]) -> Option<Layout> {
        let resources = &self.request.resources;
        let total = resources.total_ranks();
        let gpus = count(&resources.gpus);
        let counted = resources.nodes.is_some()
            || !resources.nodelist.is_empty()
            || total.and(resources.ranks_per_node).is_some();
        let most = resources.nodes.map_or(
            if counted {
                resources.min_nodes()
            } else {
                rooms.len() as u32
            },
            |nodes| nodes.max,
        );
        let most = [Some(most), total, Some(gpus).filter(|&gpus| gpus > 0)]
            .into_iter()
            .flatten()
            .min()?;
        let least = if counted || total.is_some() {
            resources.min_nodes()
        } else {
            most
        };

        let named = |room: &&Room| resources.nodelist.contains(&room.share.node);
        let usual = |room: &Room| self.usual_ranks(room.share);
        let mut open: Vec<&Room> = rooms.iter().collect();
        open.retain(|room| self.capacity(room) >= if total.is_some() { 1 } else { usual(room) });
        let first_are_enough = |open: &[&Room]| {
            let first = || open.iter().take(most as usize);
            first().map(|room| self.capacity(room)).sum::<u32>() >= total.unwrap_or(0)
                && first().map(|room| room.gpus.len()).sum::<usize>() >= gpus as usize
        };
        if !first_are_enough(&open) {
            let size = |room: &Room| {
                (
                    if gpus > 0 { room.gpus.len() } else { 0 },
                    self.capacity(room),
                )
            };
            open.sort_by_key(|room| (!named(room), std::cmp::Reverse(size(room))));
        }
        open.truncate(most as usize);
        if open.len() < least as usize
            || open.iter().copied().filter(named).count() < resources.nodelist.len()
        {
            return None;
        }
        open.sort_by_key(|room| crate::model::hostlist::natural_order(&room.share.node));

        let each =
            |of: &dyn Fn(&Room) -> u32| open.iter().map(|room| of(room)).collect::<Vec<u32>>();
        let mut ranks = each(&usual);
        if let Some(total) = total {
            ranks.fill(0);
            // As the job's own ranks lie, as far as that goes.
            let rest = deal(
                total,
                &mut ranks,
                &each(&|room| usual(room).min(self.capacity(room))),
            );
            (deal(rest, &mut ranks, &each(&|room| self.capacity(room))) == 0).then_some(())?;
        }
        let mut cards: Vec<u32> = ranks
            .iter()
            .map(|ranks| (ranks * self.gpus_per_rank).max(count(&resources.gpus_per_node)))
            .collect();
        let rest = gpus.saturating_sub(cards.iter().sum());
        (deal(rest, &mut cards, &each(&|room| room.gpus.len() as u32)) == 0).then_some(())?;

        let numbers = self.number(&ranks);
        open.iter()
            .zip(numbers)
            .zip(cards)
            .map(|((room, ranks), cards)| self.take(room, ranks, cards))
            .collect()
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
    fn capacity(&self, room: &Room) -> u32 {
        let request = self.request;
        let resources = &self.request.resources;
        let cpus = room.cpus.len() as u32;
        let gpus = room.gpus.len() as u32;
        let by_cpus = match cpus / self.cpus_per_rank {
            _ if request.whole && cpus < room.share.cpus => 0,
            some if some > 0 && request.overcommit => some.max(limits::OVERCOMMITTED_RANKS),
            some => some,
        };
        let by_memory = match resources.memory {
            Some(Memory::PerNode(mib)) if mib > room.memory_mib => Some(0),
            Some(Memory::PerCpu(mib)) => (room.memory_mib / u64::from(self.cpus_per_rank))
                .checked_div(mib)
                .and_then(|ranks| u32::try_from(ranks).ok()),
            _ => None,
        };
        let lacks_gpus =
            gpus < count(&resources.gpus_per_node).max(resources.gpus.is_some().into());
        let bounds = [
            by_memory,
            gpus.checked_div(self.gpus_per_rank),
            resources.ranks_per_node,
            lacks_gpus.then_some(0),
        ];
        bounds.into_iter().flatten().fold(by_cpus, u32::min)
    }

    /// The ranks of each node, given how many each has.
    fn number(&self, counts: &[u32]) -> Vec<Vec<u32>> {
        let mut seats: Vec<(usize, u32)> = counts
            .iter()
            .enumerate()
            .flat_map(|(node, &count)| (0..count).map(move |seat| (node, seat)))
            .collect();
        if self.request.cyclic {
            seats.sort_by_key(|&(_, seat)| seat);
        }
        let mut ranks = vec![Vec::new(); counts.len()];
        for (rank, (node, _)) in (0..).zip(seats) {
            ranks[node].push(rank);
        }
        ranks
    }

    fn take(&self, room: &Room, ranks: Vec<u32>, cards: u32) -> Option<(NodeAllocation, StepPart)> {
        let request = self.request;
        let resources = &self.request.resources;
        let here = ranks.len() as u32;
        let booked = room.gpus.get(..cards as usize)?.to_vec();
        let seen = if cards > 0 || request.no_gpus {
            booked.clone()
        } else {
            room.share.gpus.clone()
        };
        let cards = seen.len() as u32;
        let wanted = here
            .saturating_mul(self.cpus_per_rank)
            .max(cards.saturating_mul(resources.cpus_per_gpu.unwrap_or(0)));
        let cpus = match wanted as usize {
            _ if request.whole => room.cpus.len(),
            wanted if request.overcommit => wanted.min(room.cpus.len()),
            wanted => wanted,
        };
        let memory_mib = match resources.memory {
            None | Some(Memory::PerNode(0)) => 0,
            Some(Memory::PerNode(mib)) => mib,
            Some(Memory::PerCpu(mib)) => mib.saturating_mul(cpus as u64),
            Some(Memory::PerGpu(mib)) => mib.saturating_mul(cards.into()),
        };
        let of_rank = |seat: u32| match (self.gpus_per_rank as usize, self.ranks_per_gpu) {
            (0, None) => seen.clone(),
            (0, Some(each)) => seen
                .iter()
                .copied()
                .cycle()
                .skip((seat / each) as usize)
                .take(1)
                .collect(),
            (each, _) => seen
                .iter()
                .copied()
                .skip(seat as usize * each)
                .take(each)
                .collect(),
        };
        let part = StepPart {
            cpus: room.cpus.get(..cpus)?.to_vec(),
            memory_mib: Some(memory_mib).filter(|&mib| mib <= room.memory_mib)?,
            gpus_of_ranks: (0..here).map(of_rank).collect(),
            gpus: booked,
            ranks,
        };
        let share = NodeAllocation {
            ranks: here,
            cpus: if request.exact {
                cpus as u32
            } else {
                room.share.cpus
            },
            memory_mib: if memory_mib > 0 {
                memory_mib
            } else {
                room.share.memory_mib
            },
            gpus: seen,
            ..room.share.clone()
        };
        Some((share, part))
    }
}
