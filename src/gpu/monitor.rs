//! This node's cards as of the latest scan. No method here waits for the driver, except [`GpuMonitor::next_scan`].

use super::{
    access::Access,
    known::KnownGpus,
    load::{self, Load},
    memory_limit::MemoryLimit,
    outside_use::{self, BusyProcesses, Holder},
    problems,
    sample::CardSample,
    scan::{Scan, ScanTimes},
    scans::{self, Requests},
    vendor::Vendor,
    vendors::{self, Hardware},
};
use crate::{
    model::{Gpu, GpuReading, Gpus, NodeAllocation, SliceMode},
    sys::state_dir,
};
use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tokio::{
    sync::mpsc,
    time::{Instant, Interval, MissedTickBehavior},
};

/// What the cards depend on of the box around them.
#[derive(Default)]
pub struct Host {
    pub boot_id: String,
    /// All of its RAM, and the part that jobs may have.
    pub memory_mib: u64,
    pub offered_memory_mib: u64,
    /// Whether its jobs get cgroups that a driver can set a limit on.
    pub can_limit_memory: bool,
}

pub struct GpuMonitor {
    host: Host,
    known: KnownGpus,
    known_file: Option<PathBuf>,
    busy: BusyProcesses,
    latest: Scan,
    /// Absent if the cards were declared, so that nothing probes them.
    scans: Option<mpsc::Receiver<Scan>>,
    requests: Arc<Requests>,
    /// Stands in for the scans of declared cards.
    ticks: Interval,
}

impl Host {
    /// Adds what the driver cannot know.
    fn complete(&self, gpu: &mut Gpu) {
        if gpu.unified_memory {
            gpu.memory_mib = Some(self.memory_mib);
            gpu.reserved_memory_mib = Some(self.memory_mib.saturating_sub(self.offered_memory_mib));
        }
        if gpu.slices == SliceMode::Limited && !self.can_limit_memory {
            gpu.slices = SliceMode::Watched;
        }
    }
}

impl GpuMonitor {
    fn new(interval: Duration) -> GpuMonitor {
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        GpuMonitor {
            host: Host::default(),
            known: KnownGpus::default(),
            known_file: None,
            busy: BusyProcesses::default(),
            latest: Scan {
                times: ScanTimes::at(Instant::now()),
                hardware: Hardware::none_of(vendors::default()),
                driver_error: None,
                samples: None,
            },
            scans: None,
            requests: Arc::default(),
            ticks,
        }
    }

    /// For cards that the command line declares. No driver is asked about them.
    pub fn declared(declared: &Gpus, interval: Duration) -> GpuMonitor {
        let mut monitor = GpuMonitor::new(interval);
        for index in 0..declared.count {
            monitor.known.gpus.push(Gpu {
                index,
                kind: declared.kind.as_deref().unwrap_or("gpu").to_string(),
                ..Gpu::default()
            });
        }
        monitor
    }

    /// Returns after the first scan. `known_file` keeps the cards and their faults from one start to the next.
    pub async fn detect(known_file: Option<PathBuf>, host: Host, interval: Duration) -> GpuMonitor {
        let known = known_file
            .as_deref()
            .and_then(load_known)
            .unwrap_or_default();
        let vendor = known.vendor.as_deref().and_then(vendors::by_name);
        let (sender, receiver) = mpsc::channel(1);
        let mut monitor = GpuMonitor {
            host,
            known,
            known_file,
            scans: Some(receiver),
            ..GpuMonitor::new(interval)
        };
        tokio::spawn(scans::run(
            vendor.unwrap_or(vendors::default()),
            interval,
            monitor.requests.clone(),
            sender,
        ));
        monitor.next_scan().await;
        monitor
    }

    /// Returns after the next scan. It is safe to cancel.
    pub async fn next_scan(&mut self) -> ScanTimes {
        let Some(scans) = &mut self.scans else {
            return ScanTimes::at(self.ticks.tick().await);
        };
        let Some(mut scan) = scans.recv().await else {
            return ScanTimes::at(self.ticks.tick().await);
        };
        for sample in scan.samples.iter_mut().flatten() {
            self.host.complete(&mut sample.gpu);
        }
        let mut known = self.known.clone();
        known.update(&scan, &self.host.boot_id);
        self.set_known(known);
        self.busy.update(scan.samples());
        self.latest = scan;
        self.latest.times
    }

    fn vendor(&self) -> &'static Vendor {
        self.latest.hardware.vendor
    }

    /// False for declared cards.
    pub fn is_probing(&self) -> bool {
        self.scans.is_some()
    }

    pub fn scan_soon(&self) {
        self.requests.scan.notify_one();
    }

    /// Only a fresh process finds out that the driver has been upgraded under the old one.
    pub fn try_driver_soon(&self) {
        self.requests.fresh_probe.notify_one();
    }

    pub fn clear_fault(&mut self, index: u32) {
        let mut known = self.known.clone();
        known.clear_fault(index);
        self.set_known(known);
        self.scan_soon();
    }

    /// Logs the faults of the cards that have changed, and stores the list.
    fn set_known(&mut self, known: KnownGpus) {
        let before = std::mem::replace(&mut self.known, known);
        for gpu in &self.known.gpus {
            if let Some(fault) = &gpu.fault
                && !before.gpus.contains(gpu)
            {
                tracing::warn!("GPU {} {}", gpu.index, fault.text);
            }
        }
        let has_no_cards = self.known.gpus.is_empty() && before.gpus.is_empty();
        if self.known == before || has_no_cards {
            return;
        }
        if let Some(file) = &self.known_file
            && let Err(error) = save_known(file, &self.known)
        {
            tracing::warn!("cannot write {}: {error}", file.display());
        }
    }

    pub fn all(&self) -> &[Gpu] {
        &self.known.gpus
    }

    pub fn get(&self, index: u32) -> Option<&Gpu> {
        self.all().iter().find(|gpu| gpu.index == index)
    }

    pub fn problems(&self) -> Vec<String> {
        problems::problems(&self.latest, self.all())
    }

    pub fn notes(&self) -> Vec<String> {
        problems::notes(&self.latest)
    }

    fn sample(&self, index: u32) -> Option<&CardSample> {
        self.latest.sample_of(self.get(index)?)
    }

    fn measured_sample(&self, index: u32) -> Option<&CardSample> {
        self.sample(index).filter(|sample| sample.is_measured)
    }

    /// Who uses each card that could be read. `holders_of` gives the attempts that were given a card.
    pub fn readings(&self, holders_of: impl Fn(u32) -> Vec<Holder>) -> Vec<GpuReading> {
        let mut all = Vec::new();
        for gpu in self.all() {
            if let Some(sample) = self.measured_sample(gpu.index) {
                all.push(outside_use::reading(
                    self.vendor(),
                    gpu.index,
                    sample,
                    &holders_of(gpu.index),
                    &self.busy,
                ));
            }
        }
        all
    }

    /// The load of the processes under `root`, or without one that of the whole card.
    pub fn load(&self, index: u32, root: Option<u32>) -> Load {
        let Some(sample) = self.measured_sample(index) else {
            return Load::default();
        };
        match root {
            Some(root) => load::of_processes_under(sample, root),
            None => load::of_whole_card(sample),
        }
    }

    pub fn access(&self, indices: &[u32], can_filter: bool) -> Access<'_> {
        let has_cards = !self.all().is_empty() || !self.latest.hardware.addresses.is_empty();
        if !self.is_probing() || !has_cards {
            return Access::by_index(self.vendor(), indices);
        }
        let cards = indices.iter().filter_map(|&index| self.sample(index));
        Access::to(
            self.vendor(),
            cards.collect(),
            self.latest.samples(),
            can_filter,
        )
    }

    /// `None` unless the share is a slice that the driver can hold the job to.
    pub fn memory_limit(&self, share: &NodeAllocation) -> Option<MemoryLimit> {
        let mib = share.gpu_memory_mib?;
        let gpu = self.get(*share.gpus.first()?)?;
        (gpu.slices == SliceMode::Limited).then(|| MemoryLimit {
            vendor: self.vendor().name.to_string(),
            gpu: gpu.clone(),
            mib,
        })
    }
}

fn load_known(file: &Path) -> Option<KnownGpus> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

fn save_known(file: &Path, known: &KnownGpus) -> io::Result<()> {
    state_dir::replace_durably(file, &serde_json::to_vec(known)?)
}
