//! The CPUs, memory and GPUs that an attempt or a step holds on each of its nodes.

use super::is_default;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The part of an allocation that is on one node, called a share for short.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Share)]
pub struct NodeAllocation {
    pub node: String,
    pub ranks: u32,
    pub cpus: u32,
    pub memory_mib: u64,
    /// Of the node's scratch disk.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tmp_mib: u64,
    /// Indices into the node's GPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_type: Option<String>,
    /// Its one card is shared, and this much of it is the job's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_memory_mib: Option<u64>,
    /// How much of the node's idle GPUs it left without their CPUs or memory when it started. 100 is one card.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stranded_gpu_percent: u32,
    /// No other job may use the node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive: bool,
    /// No job of another user than this may use the node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept_for: Option<String>,
    /// In a heterogeneous job: what each of its parts on this node has of all this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parts: Vec<PartShare>,
    /// A TCP port for the job's ranks to meet at, which no other job on the node is given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub port: Option<u16>,
    /// It holds nothing, and the node only follows the task on another cluster. The API never shows such a share.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(ignore)]
    pub remote: Option<Box<super::RemoteJob>>,
    /// The node has reported that nothing of the attempt is left there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PartShare {
    /// Counted from 0.
    pub part: usize,
    pub ranks: u32,
    pub cpus: u32,
    pub memory_mib: u64,
    pub gpus: Vec<u32>,
    pub gpu_type: Option<String>,
}

impl NodeAllocation {
    /// Adds what a further part of the job, or of a step, has on the same node.
    pub fn absorb(&mut self, other: NodeAllocation) {
        self.ranks += other.ranks;
        self.cpus += other.cpus;
        self.memory_mib += other.memory_mib;
        self.tmp_mib += other.tmp_mib;
        self.gpus.extend(other.gpus);
        self.gpus.sort_unstable();
        self.gpus.dedup();
        self.gpu_type = self.gpu_type.take().or(other.gpu_type);
        self.stranded_gpu_percent += other.stranded_gpu_percent;
        self.exclusive |= other.exclusive;
        self.kept_for = self.kept_for.take().or(other.kept_for);
        self.parts.extend(other.parts);
    }

    /// The part's CPUs come after so many of the job's.
    pub fn cpus_before(&self, part: usize) -> u32 {
        let earlier = self.parts.iter().filter(|other| other.part < part);
        earlier.map(|other| other.cpus).sum()
    }
}

/// The allocation of one part of a heterogeneous job, as if that were a job.
pub fn shares_of_part(shares: &[NodeAllocation], part: usize) -> Vec<NodeAllocation> {
    let of_part = |share: &NodeAllocation| {
        let own = share.parts.iter().find(|own| own.part == part)?.clone();
        Some(NodeAllocation {
            ranks: own.ranks,
            cpus: own.cpus,
            memory_mib: own.memory_mib,
            gpus: own.gpus,
            gpu_type: own.gpu_type,
            parts: Vec::new(),
            ..share.clone()
        })
    };
    shares.iter().filter_map(of_part).collect()
}

pub fn node_list(shares: &[NodeAllocation]) -> String {
    super::hostlist::compress(shares.iter().map(|share| &share.node))
}

/// A number for each node, as Slurm writes it: `2(x3),1`.
pub fn per_node(shares: &[NodeAllocation], count: impl Fn(&NodeAllocation) -> u32) -> String {
    let counts: Vec<u32> = shares.iter().map(count).collect();
    let runs = counts.chunk_by(|a, b| a == b).map(|run| match run.len() {
        1 => run[0].to_string(),
        nodes => format!("{}(x{nodes})", run[0]),
    });
    runs.collect::<Vec<_>>().join(",")
}
