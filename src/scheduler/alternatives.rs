//! What a waiting job could ask for instead, and start at once.

use super::{plan::Plan, projection::PendingTask, queue::Group, search::fewest};
use crate::model::{Gpus, Memory, NodeCount, ResourceRequest};

const TIME_LIMITS_IN_MINUTES: [u64; 12] = [2880, 1440, 720, 480, 360, 240, 180, 120, 60, 30, 15, 5];

/// One change to a request. Each has the largest figure with which the job would start.
#[derive(Clone, Debug)]
pub enum Alternative {
    Gpus(Gpus),
    GpusPerNode(Gpus),
    AnyGpuType,
    GpuSlice { gib: u64, replaces_whole_gpu: bool },
    Nodes(u32),
    Ranks(u32),
    CpusPerRank(u32),
    Memory { gib: u64 },
    TimeLimit { seconds: u64 },
    Preemptible,
}

/// The plan must not have the task's own claims.
pub fn alternatives(plan: &Plan, pending: &PendingTask) -> Vec<Alternative> {
    let trial = Trial { plan, pending };
    let resources = &pending.group.resources;
    let min_nodes = resources.nodes.map(|nodes| nodes.min);
    let found = [
        trial
            .fewer_gpus(|resources| &mut resources.gpus)
            .map(Alternative::Gpus),
        trial
            .fewer_gpus(|resources| &mut resources.gpus_per_node)
            .map(Alternative::GpusPerNode),
        trial.any_gpu_type(),
        trial.gpu_slice(),
        trial
            .fewer(min_nodes, |resources, min| {
                resources.nodes = Some(NodeCount { min, max: min })
            })
            .map(Alternative::Nodes),
        trial
            .fewer(resources.ranks, |resources, ranks| {
                resources.ranks = Some(ranks)
            })
            .map(Alternative::Ranks),
        trial
            .fewer(resources.cpus_per_rank, |resources, cpus| {
                resources.cpus_per_rank = Some(cpus)
            })
            .map(Alternative::CpusPerRank),
        trial.less_memory(),
        trial.shorter_time(),
        trial.preemptible(),
    ];
    found.into_iter().flatten().collect()
}

/// Tries changed requests against a plan.
struct Trial<'a> {
    plan: &'a Plan<'a>,
    pending: &'a PendingTask<'a>,
}

impl Trial<'_> {
    fn resources(&self) -> &ResourceRequest {
        &self.pending.group.resources
    }

    fn starts_as(&self, group: &Group) -> bool {
        let task = self.pending.task;
        let limit = group.resources.time_limit.or(self.pending.limit);
        let predicted = self.plan.projection.view.predict(task, limit);
        self.plan.would_start(&PendingTask {
            task,
            group,
            limit,
            predicted,
        })
    }

    fn starts_with(&self, change: impl FnOnce(&mut ResourceRequest)) -> bool {
        let mut resources = self.resources().clone();
        change(&mut resources);
        self.starts_as(&self.pending.group.with_resources(resources))
    }

    /// The largest amount from 1 to below `asked` with which it would start.
    fn most_below(&self, asked: u64, set: impl Fn(&mut ResourceRequest, u64)) -> Option<u64> {
        let (_, amount) = fewest(asked.checked_sub(2)? as usize, |reduction| {
            let amount = asked - 1 - reduction as u64;
            self.starts_with(|resources| set(resources, amount))
                .then_some(amount)
        })?;
        Some(amount)
    }

    fn fewer(&self, asked: Option<u32>, set: impl Fn(&mut ResourceRequest, u32)) -> Option<u32> {
        let count = self.most_below(asked?.into(), |resources, count| {
            set(resources, count as u32)
        })?;
        Some(count as u32)
    }

    fn fewer_gpus(&self, field: fn(&mut ResourceRequest) -> &mut Option<Gpus>) -> Option<Gpus> {
        let asked = field(&mut self.resources().clone()).take()?;
        let count = self.fewer(Some(asked.count), |resources, count| {
            *field(resources) = Some(Gpus {
                count,
                ..asked.clone()
            });
        })?;
        Some(Gpus {
            count,
            kind: self.resources().gpu_kind().map(String::from),
        })
    }

    fn any_gpu_type(&self) -> Option<Alternative> {
        self.resources().gpu_kind()?;
        let starts = self.starts_with(|resources| {
            let requests = [
                &mut resources.gpus,
                &mut resources.gpus_per_node,
                &mut resources.gpus_per_rank,
            ];
            for gpus in requests.into_iter().flatten() {
                gpus.kind = None;
            }
        });
        starts.then_some(Alternative::AnyGpuType)
    }

    fn gpu_slice(&self) -> Option<Alternative> {
        if self.pending.group.least.gpus != 1 {
            return None;
        }
        let slice_mib = self.resources().gpu_slice();
        let most_free_gib = self
            .plan
            .free
            .iter()
            .flat_map(|free| &free.gpus)
            .map(|card| card.free_mib >> 10)
            .max()?;
        let asked_gib = slice_mib.map_or(u64::MAX, |mib| mib.div_ceil(1024));
        let gib = self.most_below(asked_gib.min(most_free_gib + 1), |resources, gib| {
            resources.gpus = None;
            resources.gpus_per_node = None;
            resources.gpu_memory_mib = Some(gib << 10);
        })?;
        Some(Alternative::GpuSlice {
            gib,
            replaces_whole_gpu: slice_mib.is_none(),
        })
    }

    fn less_memory(&self) -> Option<Alternative> {
        let Some(Memory::PerNode(mib)) = self.resources().memory else {
            return None;
        };
        let set = |resources: &mut ResourceRequest, gib: u64| {
            resources.memory = Some(Memory::PerNode(gib << 10))
        };
        self.most_below(mib.div_ceil(1024), set)
            .map(|gib| Alternative::Memory { gib })
    }

    fn shorter_time(&self) -> Option<Alternative> {
        for seconds in TIME_LIMITS_IN_MINUTES.map(|minutes| minutes * 60) {
            let is_shorter = self.pending.limit.is_none_or(|limit| seconds < limit);
            if is_shorter && self.starts_with(|resources| resources.time_limit = Some(seconds)) {
                return Some(Alternative::TimeLimit { seconds });
            }
        }
        None
    }

    fn preemptible(&self) -> Option<Alternative> {
        let mut group = self.pending.group.clone();
        group.preemptible = true;
        self.starts_as(&group).then_some(Alternative::Preemptible)
    }
}
