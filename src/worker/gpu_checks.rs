//! What ties the cards to this node's attempts.
//!
//! A job starts only on cards that a scan has just found fit. Its end is reported only after a scan has shown the state in
//! which it left them. After a failure, both also wait until a fresh process has tried the driver. A running job is aborted if its card fails, or if it stays over its slice of a shared one.

use super::{attempts::Attempts, interval::scan_interval};
use crate::{
    gpu::{GpuMonitor, ScanTimes},
    model::{AttemptId, Control, Ending, Exit, GpuObstacle, NodeAllocation, Observation, Outcome},
    wire::link::Launch,
};
use std::collections::BTreeMap;
use tokio::time::Instant;

/// How long a job may stay over its slice, after the warning.
const INTERVALS_OVER_SLICE: u32 = 10;

/// A launch that waits for a scan, and the orders for it that have come meanwhile.
pub struct HeldLaunch {
    since: Instant,
    pub launch: Launch,
    pub controls: Vec<Control>,
}

#[derive(Default)]
pub struct GpuChecks {
    launches: BTreeMap<AttemptId, HeldLaunch>,
    outcomes: Vec<(Instant, Outcome)>,
    over_slice_since: BTreeMap<AttemptId, Instant>,
}

impl GpuChecks {
    pub fn hold_launch(&mut self, launch: Launch) {
        self.launches.entry(launch.attempt).or_insert(HeldLaunch {
            since: Instant::now(),
            launch,
            controls: Vec::new(),
        });
    }

    pub fn cancel_launch(&mut self, id: AttemptId) {
        self.launches.remove(&id);
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.launches.values().map(|held| &held.launch)
    }

    /// `None` unless the attempt's launch is held here.
    pub fn held_controls(&mut self, id: AttemptId) -> Option<&mut Vec<Control>> {
        Some(&mut self.launches.get_mut(&id)?.controls)
    }

    pub fn take_checked_launches(&mut self, scan: ScanTimes) -> Vec<HeldLaunch> {
        // Failures that came after a launch do not hold it up, or a stream of them would do so for ever.
        let failures = self
            .outcomes
            .iter()
            .filter(|(_, outcome)| has_failed(outcome));
        let unchecked_since = failures.map(|(since, _)| *since).min();
        let checked_until = unchecked_since.map_or(scan.began, |since| since.min(scan.began));
        let due = self
            .launches
            .extract_if(.., |_, held| held.since <= checked_until);
        due.map(|(_, held)| held).collect()
    }

    pub fn hold_outcome(&mut self, outcome: Outcome) {
        self.outcomes.push((Instant::now(), outcome));
    }

    pub fn take_checked_outcomes(&mut self, scan: ScanTimes) -> Vec<Outcome> {
        let due = self.outcomes.extract_if(.., |(since, outcome)| {
            let checked_at = if has_failed(outcome) {
                scan.driver_tried_at
            } else {
                scan.began
            };
            *since <= checked_at
        });
        due.map(|(_, outcome)| outcome).collect()
    }

    /// To be called after each scan.
    pub fn jobs_to_abort(
        &mut self,
        attempts: &Attempts,
        gpus: &GpuMonitor,
        observation: &Observation,
    ) -> Vec<(AttemptId, Ending)> {
        let mut aborts = Vec::new();
        let before = std::mem::take(&mut self.over_slice_since);
        for (id, share) in attempts.shares() {
            if let Some(ending) = card_failure(share, gpus) {
                aborts.push((id, ending));
            }
            if let Some(ending) = over_slice(id, share, observation) {
                let since = before.get(&id).copied().unwrap_or_else(Instant::now);
                self.over_slice_since.insert(id, since);
                if since.elapsed() >= scan_interval() * INTERVALS_OVER_SLICE {
                    aborts.push((id, ending));
                }
            }
        }
        aborts
    }
}

fn over_slice(id: AttemptId, share: &NodeAllocation, observation: &Observation) -> Option<Ending> {
    let limit_mib = share.gpu_memory_mib?;
    let used_mib = observation.gpu(*share.gpus.first()?)?.memory_of(id)?;
    (used_mib > limit_mib).then_some(Ending::OutOfGpuMemory {
        limit_mib,
        used_mib,
    })
}

/// Whether the script ended by itself, and without success.
pub fn has_failed(outcome: &Outcome) -> bool {
    outcome.ending == Ending::Exited && outcome.exit != Some(Exit::Code(0))
}

/// The ending of a job that cannot have survived what happened to one of its cards.
pub fn card_failure(share: &NodeAllocation, gpus: &GpuMonitor) -> Option<Ending> {
    share.gpus.iter().find_map(|&index| {
        let fault = gpus.get(index)?.fatal_fault()?;
        Some(Ending::GpuFailed(format!("GPU {index} {}", fault.text)))
    })
}

/// Why a job cannot start on its cards after all.
pub fn why_unusable(
    share: &NodeAllocation,
    attempts: &Attempts,
    gpus: &GpuMonitor,
    observation: &Observation,
) -> Option<String> {
    for &index in &share.gpus {
        let Some(gpu) = gpus.get(index) else {
            return Some(format!("GPU {index} is gone"));
        };
        if let Some(fault) = &gpu.fault {
            return Some(format!("GPU {index} {}", fault.text));
        }
        if let Some(reading) = observation.gpu(index)
            && reading.blocking_processes().next().is_some()
        {
            // A slice may still fit beside the outside use.
            let left_mib = gpu
                .usable_memory_mib()
                .unwrap_or(0)
                .saturating_sub(reading.outside_memory_mib());
            let fits = |slice_mib| sliced_mib(index, attempts) + slice_mib <= left_mib;
            if !share.gpu_memory_mib.is_some_and(fits) {
                let processes = reading.blocking_processes().cloned().collect();
                return Some(format!(
                    "GPU {index} {}",
                    GpuObstacle::OutsideUse(processes)
                ));
            }
        }
    }
    None
}

/// How much of a shared card the running jobs were given.
fn sliced_mib(index: u32, attempts: &Attempts) -> u64 {
    attempts
        .shares()
        .filter(|(_, share)| share.gpus == [index])
        .filter_map(|(_, share)| share.gpu_memory_mib)
        .sum()
}
