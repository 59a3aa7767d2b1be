//! What jobs really used. A figure that could not be measured is absent, never 0.

use super::{AttemptId, is_default};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Usage {
    pub user_cpu_ms: Option<u64>,
    pub system_cpu_ms: Option<u64>,
    /// On the fullest node, without the page cache.
    pub peak_memory_kib: Option<u64>,
    /// From and to storage; what the page cache served is left out.
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    /// The cards that were measured.
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: Vec<GpuUse>,
    /// For an attempt on several nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_ms_by_node: BTreeMap<String, u64>,
}

/// Of a card that is shared, the part that the job's own processes had.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct GpuUse {
    pub node: String,
    pub index: u32,
    /// For how long its utilisation was known, and for how much of that it was busy.
    pub measured_ms: u64,
    pub busy_ms: u64,
    pub peak_memory_mib: Option<u64>,
    pub energy_millijoules: Option<u64>,
    /// How long it had been idle without a break when it was last seen.
    pub idle_ms: u64,
}

/// What a running attempt has used on one node so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub attempt: AttemptId,
    pub usage: Usage,
    pub steps: BTreeMap<u32, Usage>,
    /// One of its processes has waited for its user's login profile for over a second.
    #[serde(default)]
    pub waits_for_profile: bool,
    /// Only now and then.
    pub series: Option<super::Series>,
}

pub fn sum_of_known(figures: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    figures.into_iter().flatten().reduce(u64::saturating_add)
}

impl GpuUse {
    /// From 0 to 1.
    pub fn utilization(&self) -> Option<f64> {
        (self.measured_ms > 0).then(|| self.busy_ms as f64 / self.measured_ms as f64)
    }
}

impl Usage {
    /// With counters that began at `earlier`.
    pub fn since(self, earlier: &Usage) -> Usage {
        let less = |now: Option<u64>, then: Option<u64>| {
            now.map(|now| now.saturating_sub(then.unwrap_or(0)))
        };
        Usage {
            user_cpu_ms: less(self.user_cpu_ms, earlier.user_cpu_ms),
            system_cpu_ms: less(self.system_cpu_ms, earlier.system_cpu_ms),
            read_bytes: less(self.read_bytes, earlier.read_bytes),
            written_bytes: less(self.written_bytes, earlier.written_bytes),
            ..self
        }
    }

    pub fn cpu_ms(&self) -> Option<u64> {
        sum_of_known([self.user_cpu_ms, self.system_cpu_ms])
    }

    /// The mean over its cards, from 0 to 1.
    pub fn gpu_utilization(&self) -> Option<f64> {
        let measured: f64 = self.gpus.iter().map(|gpu| gpu.measured_ms as f64).sum();
        (measured > 0.0)
            .then(|| self.gpus.iter().map(|gpu| gpu.busy_ms as f64).sum::<f64>() / measured)
    }

    pub fn peak_gpu_memory_mib(&self) -> Option<u64> {
        self.gpus.iter().filter_map(|gpu| gpu.peak_memory_mib).max()
    }

    pub fn energy_millijoules(&self) -> Option<u64> {
        sum_of_known(self.gpus.iter().map(|gpu| gpu.energy_millijoules))
    }

    /// As [`Usage::merge`], for an attempt on `nodes` nodes. With several, each one's CPU time is kept too.
    pub fn add_node(&mut self, node: &str, nodes: usize, other: &Usage) {
        self.merge(node, other);
        if nodes > 1
            && let Some(millis) = other.cpu_ms()
        {
            self.cpu_ms_by_node.insert(node.to_string(), millis);
        }
    }

    /// Adds what was used on one more node.
    pub fn merge(&mut self, node: &str, other: &Usage) {
        self.user_cpu_ms = sum_of_known([self.user_cpu_ms, other.user_cpu_ms]);
        self.system_cpu_ms = sum_of_known([self.system_cpu_ms, other.system_cpu_ms]);
        self.read_bytes = sum_of_known([self.read_bytes, other.read_bytes]);
        self.written_bytes = sum_of_known([self.written_bytes, other.written_bytes]);
        self.peak_memory_kib = self.peak_memory_kib.max(other.peak_memory_kib);
        self.gpus.extend(other.gpus.iter().map(|gpu| GpuUse {
            node: node.to_string(),
            ..gpu.clone()
        }));
    }
}
