//! What the head is told about this box: its inventory, and an observation of how it is used.
//!
//! A change that bears on scheduling is sent at once. Figures that change all the time are sent every few scans.

use super::{attempts::Attempts, inventory, scratch::Scratch};
use crate::{
    gpu::GpuMonitor,
    model::{AttemptId, GpuReading, Inventory, Mount, Observation, RemoteStatus},
    wire::link::ToHead,
};
use std::collections::BTreeMap;

/// How often the head hears what running jobs have used.
const SCANS_BETWEEN_FIGURES: u64 = 5;
/// How often it gets their series too.
const SCANS_BETWEEN_SERIES: u64 = 30;

pub struct NodeStatus {
    inventory: Inventory,
    observation: Observation,
    /// Otherwise it was declared, and need not be what the box has.
    memory_is_measured: bool,
    inventory_is_due: bool,
    observation_is_due: bool,
    scans: u64,
    series_due_at_scan: u64,
}

/// The part of an observation whose changes are sent at once.
#[derive(PartialEq)]
struct Urgent<'a> {
    outside_memory_mib: u64,
    gpus: Vec<GpuReading>,
    mount_faults: Vec<(&'a String, Option<&'a str>)>,
    scratch_percent: u64,
    waiting_for_profile: Vec<AttemptId>,
    forwarded: &'a [(AttemptId, RemoteStatus)],
}

fn urgent_part(observation: &Observation, scratch_mib: u64) -> Urgent<'_> {
    let without_load = |reading: &GpuReading| GpuReading {
        utilization: None,
        used_memory_mib: None,
        ..reading.clone()
    };
    let waiting = observation.jobs.iter().filter(|job| job.waits_for_profile);
    Urgent {
        outside_memory_mib: observation.readings.outside_memory_mib,
        gpus: observation.gpus.iter().map(without_load).collect(),
        mount_faults: observation
            .mounts
            .iter()
            .map(|(path, mount)| (path, mount.fault()))
            .collect(),
        scratch_percent: observation.readings.scratch_room_mib * 100 / scratch_mib.max(1),
        forwarded: &observation.forwarded,
        waiting_for_profile: waiting.map(|job| job.attempt).collect(),
    }
}

impl NodeStatus {
    pub fn new(inventory: Inventory, memory_is_measured: bool) -> NodeStatus {
        NodeStatus {
            inventory,
            observation: Observation::default(),
            memory_is_measured,
            inventory_is_due: false,
            observation_is_due: false,
            scans: 0,
            series_due_at_scan: 0,
        }
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub fn observation(&self) -> &Observation {
        &self.observation
    }

    pub fn update(
        &mut self,
        attempts: &Attempts,
        gpus: &GpuMonitor,
        scratch: &Scratch,
        mounts: BTreeMap<String, Mount>,
    ) {
        let inventory = Inventory {
            gpus: gpus.all().to_vec(),
            gpu_problems: gpus.problems(),
            gpu_notes: gpus.notes(),
            container_runtimes: attempts.setup().runtimes.kinds(),
            ..self.inventory.clone()
        };
        self.inventory_is_due |= inventory != self.inventory;
        self.inventory = inventory;
        let gpu_readings = gpus.readings(|index| attempts.holders(index));
        // No cgroup counts the RAM that a job takes through a GPU.
        let through_gpus_mib = |attempt| {
            let is_ram = |reading: &&GpuReading| {
                gpus.get(reading.index)
                    .is_some_and(|gpu| gpu.unified_memory)
            };
            let in_ram = gpu_readings.iter().filter(is_ram);
            in_ram
                .filter_map(|reading| reading.memory_of(attempt))
                .sum()
        };
        let offered_mib = self.memory_is_measured.then_some(self.inventory.memory_mib);
        let observation = Observation {
            readings: inventory::readings(
                offered_mib,
                || attempts.memory_in_use_mib(through_gpus_mib),
                scratch.room_mib(),
            ),
            mounts,
            gpus: gpu_readings,
            jobs: attempts.meters().progress(),
            forwarded: attempts.remote_statuses(),
        };
        if urgent_part(&observation, scratch.size_mib)
            != urgent_part(&self.observation, scratch.size_mib)
        {
            self.observation_is_due = true;
        }
        self.observation = observation;
    }

    pub fn count_scan(&mut self) {
        self.scans += 1;
        if !self.observation.jobs.is_empty() && self.scans.is_multiple_of(SCANS_BETWEEN_FIGURES) {
            self.observation_is_due = true;
        }
    }

    /// For when both have gone out in a hello.
    pub fn mark_sent(&mut self) {
        self.inventory_is_due = false;
        self.observation_is_due = false;
    }

    pub fn next_message(&mut self, attempts: &Attempts) -> Option<ToHead> {
        if std::mem::take(&mut self.inventory_is_due) {
            return Some(ToHead::Inventory(self.inventory.clone()));
        }
        if !std::mem::take(&mut self.observation_is_due) {
            return None;
        }
        let mut observation = self.observation.clone();
        if self.scans >= self.series_due_at_scan {
            self.series_due_at_scan = self.scans + SCANS_BETWEEN_SERIES;
            for job in &mut observation.jobs {
                job.series = attempts.meters().series(job.attempt).cloned();
            }
        }
        Some(ToHead::Observation(observation))
    }
}
