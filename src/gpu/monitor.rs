//! This node's cards as of the latest scan. No method here waits for the driver, except [`GpuMonitor::next_scan`].

use super::{
    access::Access,
    known::KnownGpus,
    load::{self, Load},
    pci::{self, PciCard},
    problems,
    readings::{self, Holder},
    sample::{CardSample, Scan},
    scans,
    vendor::Vendor,
    vendors,
};
use crate::{
    model::{Gpu, GpuReading, Gpus},
    sys::state_dir,
};
use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, Interval, MissedTickBehavior},
};

pub struct GpuMonitor {
    vendor: &'static Vendor,
    bus: Vec<PciCard>,
    known: KnownGpus,
    known_file: Option<PathBuf>,
    boot_id: String,
    latest: Scan,
    /// Absent if the cards were declared, so that nothing probes them.
    scans: Option<mpsc::Receiver<Scan>>,
    scan_now: Arc<Notify>,
    /// Stands in for the scans of declared cards.
    ticks: Interval,
}

impl GpuMonitor {
    fn new(interval: Duration) -> GpuMonitor {
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        GpuMonitor {
            vendor: vendors::default(),
            bus: Vec::new(),
            known: KnownGpus::default(),
            known_file: None,
            boot_id: String::new(),
            latest: Scan {
                began: Instant::now(),
                driver_error: None,
                samples: None,
            },
            scans: None,
            scan_now: Arc::default(),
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
    pub async fn detect(
        known_file: Option<PathBuf>,
        boot_id: &str,
        interval: Duration,
    ) -> GpuMonitor {
        let bus = pci::scan();
        let vendor = vendors::choose(&bus);
        let (sender, receiver) = mpsc::channel(1);
        let mut monitor = GpuMonitor {
            vendor,
            bus,
            known: known_file
                .as_deref()
                .and_then(load_known)
                .unwrap_or_default(),
            known_file,
            boot_id: boot_id.to_string(),
            scans: Some(receiver),
            ..GpuMonitor::new(interval)
        };
        tokio::spawn(scans::run(
            vendor,
            interval,
            monitor.scan_now.clone(),
            sender,
        ));
        monitor.next_scan().await;
        monitor
    }

    /// Returns after the next scan, with the time that it began. It is safe to cancel.
    pub async fn next_scan(&mut self) -> Instant {
        let Some(scans) = &mut self.scans else {
            return self.ticks.tick().await;
        };
        let Some(scan) = scans.recv().await else {
            return self.ticks.tick().await;
        };
        let mut known = self.known.clone();
        known.update(self.vendor, &scan, &self.boot_id);
        self.set_known(known);
        self.latest = scan;
        self.latest.began
    }

    /// False for declared cards.
    pub fn is_probing(&self) -> bool {
        self.scans.is_some()
    }

    pub fn scan_soon(&self) {
        self.scan_now.notify_one();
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
        problems::list(self.vendor, &self.latest, self.all(), &self.bus)
    }

    fn sample(&self, index: u32) -> Option<&CardSample> {
        self.latest.sample_of(self.get(index)?)
    }

    fn healthy_sample(&self, index: u32) -> Option<&CardSample> {
        self.sample(index)
            .filter(|sample| sample.gpu.fault.is_none())
    }

    /// Who uses each card that could be read. `holders_of` gives the attempts that were given a card.
    pub fn readings(&self, holders_of: impl Fn(u32) -> Vec<Holder>) -> Vec<GpuReading> {
        let mut all = Vec::new();
        for gpu in self.all() {
            if let Some(sample) = self.healthy_sample(gpu.index) {
                all.push(readings::of_card(
                    self.vendor,
                    gpu.index,
                    sample,
                    &holders_of(gpu.index),
                ));
            }
        }
        all
    }

    /// The load of the processes under `root`, or without one that of the whole card.
    pub fn load(&self, index: u32, root: Option<u32>) -> Load {
        let Some(sample) = self.healthy_sample(index) else {
            return Load::default();
        };
        match root {
            Some(root) => load::of_processes_under(sample, root),
            None => load::of_whole_card(sample),
        }
    }

    pub fn access(&self, indices: &[u32], can_filter: bool) -> Access<'_> {
        let has_cards =
            !self.all().is_empty() || self.bus.iter().any(|card| card.is_of(self.vendor));
        if !self.is_probing() || !has_cards {
            return Access::by_index(self.vendor, indices);
        }
        let cards = indices.iter().filter_map(|&index| self.sample(index));
        Access::to(self.vendor, cards.collect(), can_filter)
    }
}

fn load_known(file: &Path) -> Option<KnownGpus> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

fn save_known(file: &Path, known: &KnownGpus) -> io::Result<()> {
    state_dir::replace_durably(file, &serde_json::to_vec(known)?)
}
