//! The resources that a job or a step asks for, and the least that they can come to.

use super::{Constraint, is_default};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

sparse_record! {
    /// The part of a request that decides where a task fits. Tasks with equal ones are interchangeable.
    #[derive(Hash)]
    #[schema(as = Shape)]
    pub struct ResourceRequest {
        /// Any one of these will do. Filled in at submission.
        pub partitions: Vec<String>,
        pub nodes: Option<NodeCount>,
        /// Slurm's `--ntasks`.
        pub ranks: Option<u32>,
        pub ranks_per_node: Option<u32>,
        pub ranks_per_gpu: Option<u32>,
        pub cpus_per_rank: Option<u32>,
        pub cpus_per_gpu: Option<u32>,
        pub min_cpus_per_node: Option<u32>,
        pub memory: Option<Memory>,
        /// Of each node's scratch disk.
        pub tmp_mib: u64,
        pub gpus: Option<Gpus>,
        pub gpus_per_node: Option<Gpus>,
        pub gpus_per_rank: Option<Gpus>,
        /// With a number of GPUs, the least size of each. Alone, a slice of one card.
        pub gpu_memory_mib: Option<u64>,
        /// `gpus` may be spread over nodes although neither nodes nor ranks are counted.
        pub span_nodes: bool,
        /// Filled in at submission: `span_nodes` is not needed, and the job stays on one node or on those that it names.
        pub keep_together: bool,
        pub constraint: Option<Constraint>,
        /// Each node must have one of these, if there are any. Filled in at submission.
        pub runtimes: Vec<super::Runtime>,
        pub nodelist: Vec<String>,
        pub exclude: Vec<String>,
        /// If there are any, it uses only these nodes. They are a `--nodelist` that is longer than `nodes`.
        pub among: Vec<String>,
        pub exclusive: bool,
        /// No other user's job may be on its nodes.
        pub exclusive_to_user: bool,
        /// Those of a heterogeneous job. Of the other fields, only `partitions` and `time_limit` then count.
                pub parts: Vec<JobPart>,
        /// In seconds.
        pub time_limit: Option<u64>,
    }
}

/// What Slurm calls a component of a heterogeneous job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct JobPart {
    pub name: String,
    #[schema(no_recursion)]
    pub resources: ResourceRequest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct NodeCount {
    pub min: u32,
    pub max: u32,
}

/// In MiB. `per_node` 0 means all of the node's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    PerNode(u64),
    PerCpu(u64),
    PerGpu(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Gpus {
    pub count: u32,
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
}

impl Gpus {
    pub fn allows(&self, gpu: &super::Gpu) -> bool {
        self.kind.as_ref().is_none_or(|kind| *kind == gpu.kind)
    }
}

/// `2` or `a100:2`, as the options take it.
impl std::fmt::Display for Gpus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(f, "{kind}:"))?;
        write!(f, "{}", self.count)
    }
}

impl ResourceRequest {
    fn gpu_requests(&self) -> impl Iterator<Item = &Gpus> {
        [&self.gpus, &self.gpus_per_node, &self.gpus_per_rank]
            .into_iter()
            .flatten()
    }

    /// However it is placed, it has room for just one.
    pub fn is_for_one_rank(&self) -> bool {
        self.least().ranks == 1 && self.nodes.is_none_or(|nodes| nodes.max == 1)
    }

    pub fn wants_gpus(&self) -> bool {
        self.gpu_requests().next().is_some() || self.gpu_memory_mib.is_some()
    }

    /// The MiB that it wants of a shared card, on each node.
    pub fn gpu_slice(&self) -> Option<u64> {
        self.gpu_memory_mib
            .filter(|_| self.gpu_requests().next().is_none())
    }

    pub fn gpu_kind(&self) -> Option<&str> {
        self.gpu_requests().find_map(|gpus| gpus.kind.as_deref())
    }

    pub fn has_one_gpu_a_node(&self) -> bool {
        let least = self.least();
        least.gpus <= least.nodes
    }

    /// The number of ranks, where the request fixes it whatever the nodes.
    pub fn total_ranks(&self) -> Option<u32> {
        let gpus = self.gpus.as_ref().map(|gpus| gpus.count);
        let by_gpus_per_rank =
            || Some(gpus? / self.gpus_per_rank.as_ref()?.count).filter(|&ranks| ranks > 0);
        self.ranks
            .or_else(|| Some(gpus?.saturating_mul(self.ranks_per_gpu?)))
            .or_else(by_gpus_per_rank)
    }

    /// Whether it asks for several GPUs, and says nothing of how many nodes or ranks they are for.
    pub fn counts_only_gpus(&self) -> bool {
        let counts_more = self.nodes.is_some()
            || self.total_ranks().is_some()
            || self.ranks_per_node.is_some()
            || self.gpus_per_node.is_some();
        !counts_more && self.gpus.as_ref().is_some_and(|gpus| gpus.count > 1)
    }

    /// The fewest nodes that the request allows.
    pub fn min_nodes(&self) -> u32 {
        let by_ranks = self
            .total_ranks()
            .zip(self.ranks_per_node)
            .map(|(ranks, each)| ranks.div_ceil(each));
        let by_gpus = self
            .gpus
            .as_ref()
            .zip(self.gpus_per_node.as_ref())
            .map(|(all, each)| all.count.div_ceil(each.count));
        let bounds = [
            self.nodes.map(|nodes| nodes.min),
            by_ranks,
            by_gpus,
            Some(self.nodelist.len() as u32),
            self.constraint.as_ref().map(Constraint::counted_nodes),
        ];
        bounds.into_iter().flatten().fold(1, u32::max)
    }

    /// The most nodes that the request allows.
    pub fn max_nodes(&self) -> u32 {
        if !self.parts.is_empty() {
            return self
                .parts
                .iter()
                .map(|part| part.resources.max_nodes())
                .sum();
        }
        let least = self.min_nodes();
        let gpus = self.gpus.as_ref().map(|gpus| gpus.count);
        let counts_per_node =
            self.ranks_per_node.is_some() || (gpus.is_some() && self.gpus_per_node.is_some());
        let may_split_gpus = self.span_nodes && !self.keep_together;
        let most = match (self.nodes, self.ranks, gpus) {
            (Some(nodes), _, _) => nodes.max,
            _ if counts_per_node => least,
            (None, Some(ranks), _) => ranks,
            (None, None, Some(gpus)) if may_split_gpus => gpus,
            (None, None, _) => least,
        };
        // Each node has at least one of the ranks, and one of the GPUs.
        [self.total_ranks(), gpus]
            .into_iter()
            .flatten()
            .fold(most, u32::min)
            .max(least)
    }

    /// The fewest ranks, CPUs and GPUs that the request can come to, for showing a task that waits.
    pub fn least(&self) -> MinimumResources {
        let of_parts = self.parts.iter().map(|part| part.resources.least());
        if let Some(together) = of_parts.reduce(MinimumResources::beside) {
            return together;
        }
        let nodes = self.min_nodes();
        let count = |gpus: &Option<Gpus>| gpus.as_ref().map_or(0, |gpus| gpus.count);
        let on_nodes = count(&self.gpus_per_node)
            .max(self.gpu_slice().is_some().into())
            .saturating_mul(nodes);
        let by_gpus = self.ranks_per_gpu.map(|each| on_nodes.saturating_mul(each));
        let ranks = self
            .total_ranks()
            .or(by_gpus)
            .unwrap_or(nodes.saturating_mul(self.ranks_per_node.unwrap_or(1)));
        let gpus = count(&self.gpus)
            .max(on_nodes)
            .max(count(&self.gpus_per_rank).saturating_mul(ranks));
        let cpus = (ranks.saturating_mul(self.cpus_per_rank.unwrap_or(1)))
            .max(gpus.saturating_mul(self.cpus_per_gpu.unwrap_or(0)))
            .max(nodes.saturating_mul(self.min_cpus_per_node.unwrap_or(0)));
        let memory_mib = self.memory.map(|memory| match memory {
            Memory::PerNode(mib) => mib * u64::from(nodes),
            Memory::PerCpu(mib) => mib * u64::from(cpus),
            Memory::PerGpu(mib) => mib * u64::from(gpus),
        });
        MinimumResources {
            nodes,
            ranks,
            cpus,
            gpus,
            memory_mib,
        }
    }
}

/// Totals over all nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MinimumResources {
    pub nodes: u32,
    pub ranks: u32,
    pub cpus: u32,
    pub gpus: u32,
    pub memory_mib: Option<u64>,
}

impl MinimumResources {
    /// Of two parts of one job, which may share nodes.
    fn beside(self, other: MinimumResources) -> MinimumResources {
        MinimumResources {
            nodes: self.nodes.max(other.nodes),
            ranks: self.ranks.saturating_add(other.ranks),
            cpus: self.cpus.saturating_add(other.cpus),
            gpus: self.gpus.saturating_add(other.gpus),
            memory_mib: self
                .memory_mib
                .zip(other.memory_mib)
                .map(|(a, b)| a.saturating_add(b)),
        }
    }
}
