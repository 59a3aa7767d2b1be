//! What a waiting job could ask for instead, and start at once.

use super::{
    outlook::{Seeker, fewest},
    queue::Group,
    schedule::Plan,
};
use crate::model::{Gpus, Memory, NodeCount, ResourceRequest, units};

/// In minutes.
const TIME_LIMITS: [u64; 12] = [2880, 1440, 720, 480, 360, 240, 180, 120, 60, 30, 15, 5];

/// The plan must not hold the job's own claims.
pub fn list(plan: &Plan, seeker: &Seeker) -> Vec<String> {
    let resources = &seeker.group.resources;
    let starts_as = |group: &Group| {
        let limit = group.resources.time_limit.or(seeker.limit);
        plan.would_start(&Seeker {
            group,
            limit,
            predicted: plan.outlook.cluster.predict(seeker.task, limit),
            ..*seeker
        })
    };
    let starts = |change: &dyn Fn(&mut ResourceRequest)| {
        let mut changed = resources.clone();
        change(&mut changed);
        starts_as(&seeker.group.with_shape(changed))
    };
    let most_below = |asked: u64, set: &dyn Fn(&mut ResourceRequest, u64)| {
        let less = |by: usize| {
            Some(asked - 1 - by as u64)
                .filter(|&amount| starts(&|resources| set(resources, amount)))
        };
        fewest(asked.checked_sub(2)? as usize, less).map(|(_, amount)| amount)
    };
    let kind = resources
        .gpu_kind()
        .map(|kind| format!("{kind}:"))
        .unwrap_or_default();
    let fewer_gpus = |option: &str, field: fn(&mut ResourceRequest) -> &mut Option<Gpus>| {
        let asked = field(&mut resources.clone()).as_ref()?.count;
        let count = most_below(asked.into(), &|resources, count| {
            for gpus in field(resources).iter_mut() {
                gpus.count = count as u32;
            }
        })?;
        Some(format!("{option}{kind}{count}"))
    };
    let any_type = || {
        let untype = |resources: &mut ResourceRequest| {
            for gpus in [
                &mut resources.gpus,
                &mut resources.gpus_per_node,
                &mut resources.gpus_per_rank,
            ]
            .into_iter()
            .flatten()
            {
                gpus.kind = None;
            }
        };
        (!kind.is_empty() && starts(&untype)).then(|| "any type of GPU".to_string())
    };
    let slice = || {
        let largest = plan
            .free
            .iter()
            .flat_map(|room| &room.cards)
            .map(|card| card.free_mib >> 10)
            .max()?;
        let asked = resources
            .gpu_slice()
            .map_or(u64::MAX, |mib| mib.div_ceil(1024))
            .min(largest + 1);
        let set = |resources: &mut ResourceRequest, gib: u64| {
            (
                resources.gpus,
                resources.gpus_per_node,
                resources.gpu_memory_mib,
            ) = (None, None, Some(gib << 10))
        };
        let instead = if resources.gpu_slice().is_some() {
            ""
        } else {
            " and no whole card"
        };
        (seeker.group.gpus == 1)
            .then(|| most_below(asked, &set))?
            .map(|gib| format!("--gpu-mem {gib}G{instead}"))
    };
    let memory = || {
        let Some(Memory::PerNode(mib)) = resources.memory else {
            return None;
        };
        most_below(mib.div_ceil(1024), &|resources, gib| {
            resources.memory = Some(Memory::PerNode(gib << 10))
        })
        .map(|gib| format!("--mem {gib}G"))
    };
    let count = |option: &str, asked: Option<u32>, set: fn(&mut ResourceRequest, u32)| {
        most_below(asked?.into(), &|resources, count| {
            set(resources, count as u32)
        })
        .map(|count| format!("{option} {count}"))
    };
    let shorter = TIME_LIMITS
        .into_iter()
        .map(|minutes| minutes * 60)
        .filter(|&seconds| seeker.limit.is_none_or(|limit| seconds < limit));
    let time = shorter
        .into_iter()
        .find(|&seconds| starts(&|resources| resources.time_limit = Some(seconds)));
    let mut opportunist = seeker.group.clone();
    opportunist.preemptible = true;
    let found = [
        fewer_gpus("--gpus ", |resources| &mut resources.gpus),
        fewer_gpus("--gres gpu:", |resources| &mut resources.gpus_per_node),
        any_type(),
        slice(),
        count(
            "--nodes",
            resources.nodes.map(|nodes| nodes.min),
            |resources, min| resources.nodes = Some(NodeCount { min, max: min }),
        ),
        count("--ntasks", resources.ranks, |resources, ranks| {
            resources.ranks = Some(ranks)
        }),
        count(
            "--cpus-per-task",
            resources.cpus_per_rank,
            |resources, cpus| resources.cpus_per_rank = Some(cpus),
        ),
        memory(),
        time.map(|seconds| format!("--time {}", units::duration(seconds))),
        starts_as(&opportunist).then(|| "--preemptible".to_string()),
    ];
    found.into_iter().flatten().collect()
}
