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
    /// A TCP port for the job's ranks to meet at, which no other job on the node is given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub port: Option<u16>,
    /// The node has reported that nothing of the attempt is left there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: bool,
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
