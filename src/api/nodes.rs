//! Nodes and GPUs as the API shows them. Sizes are in MiB, and lengths of time in seconds.

use crate::model::{Gpu, Inventory, NodeAllocation, OutsideProcess, Readings, Selector, Time};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeCondition {
    Idle,
    /// Some of its CPUs are booked.
    Mixed,
    Allocated,
    /// Taken out of service, with jobs still running.
    Draining,
    Drained,
    Down,
    Unreachable,
}

impl std::fmt::Display for NodeCondition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    pub name: String,
    pub state: NodeCondition,
    /// Why it takes no new work.
    pub reason: Option<String>,
    pub withdrawal: Option<WithdrawalView>,
    /// What keeps some of its cards or memory from jobs.
    pub notes: Vec<String>,
    /// Null while its worker is connected.
    pub silent_since: Option<Time>,
    pub partitions: Vec<String>,
    #[serde(flatten)]
    pub inventory: Inventory,
    pub booked_cpus: u32,
    pub booked_memory_mib: u64,
    pub booked_gpus: Vec<u32>,
    pub jobs: Vec<NodeJob>,
    #[serde(flatten)]
    pub readings: Readings,
}

/// A task on a node.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Tenant)]
pub struct NodeJob {
    pub label: Selector,
    pub user: String,
    pub name: String,
    pub share: NodeAllocation,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Nodes {
    pub nodes: Vec<NodeView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GpuView {
    pub node: String,
    #[serde(flatten)]
    pub gpu: Gpu,
    pub state: GpuCondition,
    /// Why no job can have it whole, other than that jobs hold it.
    pub reason: Option<String>,
    pub withdrawal: Option<WithdrawalView>,
    /// In percent. Like the memory in use, it is null where nothing has measured it.
    pub utilization: Option<u32>,
    pub used_memory_mib: Option<u64>,
    pub jobs: Vec<GpuJob>,
    pub outsiders: Vec<OutsideProcess>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GpuCondition {
    Free,
    /// It is idle, and a reservation has it.
    Reserved,
    /// It is idle, and kept for a job that waits. A job that ends in time may still use it.
    Claimed,
    /// It is idle, and its node lacks the memory or the CPUs that come with it.
    Stranded,
    /// One job has all of it.
    Held,
    /// Jobs have slices of it.
    Shared,
    /// No job has it, and somebody computes on it.
    Outside,
    Drained,
    Faulty,
    Unsupported,
    /// Its node takes no work.
    Offline,
}

impl std::fmt::Display for GpuCondition {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A task on a card.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = GpuTenant)]
pub struct GpuJob {
    pub label: Selector,
    pub user: String,
    pub name: String,
    /// Null if it has the whole card.
    pub declared_memory_mib: Option<u64>,
    pub used_memory_mib: Option<u64>,
    /// For how many seconds it has left this card idle, once that is past the threshold.
    pub idle_for: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GpuList {
    pub gpus: Vec<GpuView>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NodeQuery {
    /// Shown with the node until it is resumed.
    pub reason: Option<String>,
    /// Drain or resume only the card with this index.
    pub gpu: Option<u32>,
}

/// Why a node takes no new work.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Withdrawal)]
pub struct WithdrawalView {
    /// Its attempts were given up; otherwise they run to their end.
    pub down: bool,
    pub reason: String,
    /// Absent if labq did it by itself.
    pub by: Option<String>,
    pub at: Time,
}
