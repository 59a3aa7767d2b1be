//! What an attempt was given against what it used.

use super::{Attempt, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The parts are from 0 to 1, and null where use is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Efficiency {
    pub seconds: u64,
    pub cpus: u64,
    pub cpu: Option<f64>,
    /// On the node that has the most.
    pub memory_mib: u64,
    pub peak_memory_mib: Option<u64>,
    pub gpus: u64,
    pub gpu: Option<f64>,
    /// Cards that were measured, and never did anything.
    pub unused_gpus: u64,
    pub peak_gpu_memory_mib: Option<u64>,
    pub time_limit: Option<u64>,
}

/// Of a figure over an array's tasks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(figures: impl Iterator<Item = f64>) -> Option<Spread> {
        let mut sorted: Vec<f64> = figures.collect();
        sorted.sort_by(f64::total_cmp);
        let least = *sorted.first()?;
        let most = *sorted.last()?;
        Some(Spread {
            least,
            median: sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]),
            most,
        })
    }
}

impl Efficiency {
    pub fn of(attempt: &Attempt, now: Time) -> Efficiency {
        let allocation = attempt.shown_allocation();
        let shares = allocation.iter();
        let usage = &attempt.usage;
        let millis = attempt
            .ended_at
            .unwrap_or(now)
            .millis_since(attempt.started_at);
        let cpus: u64 = shares.clone().map(|share| u64::from(share.cpus)).sum();
        Efficiency {
            seconds: millis / 1000,
            cpus,
            cpu: usage
                .cpu_ms()
                .map(|used| used as f64 / (millis as f64 * cpus as f64).max(1.0)),
            memory_mib: shares
                .clone()
                .map(|share| share.memory_mib)
                .max()
                .unwrap_or(0),
            peak_memory_mib: usage.peak_memory_kib.map(|kib| kib.div_ceil(1024)),
            gpus: shares.map(|share| share.gpus.len() as u64).sum(),
            gpu: usage.gpu_utilization(),
            unused_gpus: usage
                .gpus
                .iter()
                .filter(|gpu| gpu.measured_ms > 0 && gpu.busy_ms == 0)
                .count() as u64,
            peak_gpu_memory_mib: usage.peak_gpu_memory_mib(),
            time_limit: attempt.time_limit,
        }
    }

    /// The greater need of two tasks, so that advice for an array suits all of it.
    pub fn widest(self, other: Efficiency) -> Efficiency {
        let most = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
        Efficiency {
            seconds: self.seconds.max(other.seconds),
            cpu: most(self.cpu, other.cpu),
            gpu: most(self.gpu, other.gpu),
            peak_memory_mib: self.peak_memory_mib.max(other.peak_memory_mib),
            peak_gpu_memory_mib: self.peak_gpu_memory_mib.max(other.peak_gpu_memory_mib),
            unused_gpus: self.unused_gpus.min(other.unused_gpus),
            ..self
        }
    }
}
