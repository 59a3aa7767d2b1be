//! What a person asked for. A request records only what was said: defaults are applied where they are used.

use super::{Constraint, IndexSet, SharedShape, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// For `skip_serializing_if`, so that stored and sent requests hold only what was set.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a record whose fields are all optional in JSON and left out while unset.
macro_rules! sparse_record {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $kind:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(default)]
        pub struct $name { $($(#[$doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $kind,)* }
    };
}

sparse_record! {
    /// The part of a request that decides where a task fits. Tasks of equal shape are interchangeable.
    #[derive(Hash)]
    pub struct Shape {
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
        pub nodelist: Vec<String>,
        pub exclude: Vec<String>,
        pub exclusive: bool,
        /// In seconds.
        pub time_limit: Option<u64>,
    }
}

sparse_record! {
    pub struct Request {
        pub name: String,
        #[schema(value_type = Shape)]
        pub resources: SharedShape,
        /// `gpus_per_node` was written as `--gres`, for which Slurm sets no variable.
        pub gpus_as_gres: bool,
        /// Without one, the job runs in its user's home.
        pub chdir: Option<String>,
        /// With one, `chdir` only says where that was taken.
        pub snapshot: Option<super::CodeSnapshot>,
        pub commit: Option<String>,
        /// `--export` names `TMPDIR`, so labq leaves it alone.
        pub own_tmpdir: bool,
        pub args: Vec<String>,
        pub input: Option<String>,
        pub output: Option<String>,
        pub error: Option<String>,
        /// Unset, the first attempt truncates its output and later ones append.
        pub append: Option<bool>,
        pub umask: Option<u32>,
        /// Start from the user's login environment although variables were sent.
        pub login_environment: bool,
        pub array: Option<IndexSet>,
        /// The most tasks of the array that run at once.
        pub throttle: Option<u32>,
        pub dependency: Option<String>,
        pub cancel_if_dependency_fails: bool,
        pub hold: bool,
        pub begin: Option<Time>,
        pub deadline: Option<Time>,
        pub nice: i32,
        pub no_requeue: bool,
        /// It has no script: a client starts its steps, and it is cancelled once that client is gone.
        pub interactive: bool,
        /// It is interactive, and stays without a client.
        pub unattended: bool,
        /// The node whose worker relayed the submission of an interactive job.
        pub relay: Option<String>,
    /// It may use idle hardware beyond its owner's limits, and yields to ordinary jobs.
    pub preemptible: bool,
        pub warning: Option<Warning>,
        pub account: Option<String>,
        pub qos: Option<String>,
        pub wckey: Option<String>,
        pub comment: Option<String>,
        pub mail_user: Option<String>,
        pub mail_types: Vec<String>,
        /// The script's path, and where it was submitted from.
        pub command: Option<String>,
        pub submit_dir: Option<String>,
        pub submit_host: Option<String>,
    }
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

/// `2` or `a100:2`, as the options take it.
impl std::fmt::Display for Gpus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(f, "{kind}:"))?;
        write!(f, "{}", self.count)
    }
}

/// A signal sent shortly before the time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub signal: i32,
    pub seconds_before: u64,
    pub target: SignalTarget,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SignalTarget {
    /// Every process of the job.
    #[default]
    All,
    /// Only the shell that runs the script.
    Batch,
    /// The ranks of its steps, and not the script.
    Steps,
}

impl Shape {
    fn gpu_requests(&self) -> impl Iterator<Item = &Gpus> {
        [&self.gpus, &self.gpus_per_node, &self.gpus_per_rank].into_iter().flatten()
    }

    pub fn wants_gpus(&self) -> bool {
        self.gpu_requests().next().is_some() || self.gpu_memory_mib.is_some()
    }

    /// The MiB that it wants of a shared card, on each node.
    pub fn gpu_slice(&self) -> Option<u64> {
        self.gpu_memory_mib.filter(|_| self.gpu_requests().next().is_none())
    }

    pub fn gpu_kind(&self) -> Option<&str> {
        self.gpu_requests().find_map(|gpus| gpus.kind.as_deref())
    }

    /// The number of ranks, where the request fixes it whatever the nodes.
    pub fn total_ranks(&self) -> Option<u32> {
        let gpus = self.gpus.as_ref().map(|gpus| gpus.count);
        let by_gpus_per_rank = || Some(gpus? / self.gpus_per_rank.as_ref()?.count).filter(|&ranks| ranks > 0);
        self.ranks.or_else(|| Some(gpus?.saturating_mul(self.ranks_per_gpu?))).or_else(by_gpus_per_rank)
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
        let by_ranks = self.total_ranks().zip(self.ranks_per_node).map(|(ranks, each)| ranks.div_ceil(each));
        let by_gpus =
            self.gpus.as_ref().zip(self.gpus_per_node.as_ref()).map(|(all, each)| all.count.div_ceil(each.count));
        let bounds = [self.nodes.map(|nodes| nodes.min), by_ranks, by_gpus, Some(self.nodelist.len() as u32)];
        bounds.into_iter().flatten().fold(1, u32::max)
    }

    /// The fewest ranks, CPUs and GPUs that the request can come to, for showing a task that waits.
    pub fn least(&self) -> Least {
        let nodes = self.min_nodes();
        let count = |gpus: &Option<Gpus>| gpus.as_ref().map_or(0, |gpus| gpus.count);
        let on_nodes = count(&self.gpus_per_node).max(self.gpu_slice().is_some().into()).saturating_mul(nodes);
        let by_gpus = self.ranks_per_gpu.map(|each| on_nodes.saturating_mul(each));
        let ranks = self.total_ranks().or(by_gpus).unwrap_or(nodes.saturating_mul(self.ranks_per_node.unwrap_or(1)));
        let gpus = count(&self.gpus).max(on_nodes).max(count(&self.gpus_per_rank).saturating_mul(ranks));
        let cpus = (ranks.saturating_mul(self.cpus_per_rank.unwrap_or(1)))
            .max(gpus.saturating_mul(self.cpus_per_gpu.unwrap_or(0)))
            .max(nodes.saturating_mul(self.min_cpus_per_node.unwrap_or(0)));
        let memory_mib = self.memory.map(|memory| match memory {
            Memory::PerNode(mib) => mib * u64::from(nodes),
            Memory::PerCpu(mib) => mib * u64::from(cpus),
            Memory::PerGpu(mib) => mib * u64::from(gpus),
        });
        Least { nodes, ranks, cpus, gpus, memory_mib }
    }
}

/// Totals over all nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Least {
    pub nodes: u32,
    pub ranks: u32,
    pub cpus: u32,
    pub gpus: u32,
    pub memory_mib: Option<u64>,
}
