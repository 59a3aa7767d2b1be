//! Measuring attempts and their steps while they run. A meter is kept beside its attempt's other files, so it outlasts
//! the head's absence and the worker's restart.

use super::{
    interval::scan_interval,
    process_usage::{self, ProcessUsage},
};
use crate::{
    gpu::{GpuMonitor, Load},
    model::{AttemptId, GpuUse, Point, Progress, Series, Usage},
    runner::spool::JobStart,
    sys::process_table::ProcessTable,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Instant,
};

/// A card that only holds a context flickers up to this, in per cent.
const IDLE_UTILIZATION: u32 = 1;
/// Processes are counted at each scan while a job is young, and then less and less often.
const MAX_SCANS_BETWEEN_COUNTS: u32 = 10;

/// An attempt, or one of its steps.
pub type Key = (AttemptId, Option<u32>);

/// Something to measure.
pub struct Subject {
    pub key: Key,
    /// The attempt's or the step's supervisor, from which all its processes descend.
    pub root: JobStart,
    pub cards: Vec<u32>,
    pub has_whole_cards: bool,
    /// From its cgroup, which counts the pages that processes share only once.
    pub memory_kib: Option<u64>,
    pub dir: PathBuf,
}

impl Subject {
    /// By card. Nothing is known of cards that were only declared.
    fn loads(&self, gpus: &GpuMonitor) -> Vec<(u32, Load)> {
        if !gpus.is_probing() {
            return Vec::new();
        }
        let root = if self.has_whole_cards {
            None
        } else {
            Some(self.root.pid)
        };
        self.cards
            .iter()
            .map(|&index| (index, gpus.load(index, root)))
            .collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Meter {
    usage: Usage,
    mapped_kib: u64,
    series: Series,
    /// As of the series' last point.
    before: Usage,
    #[serde(skip)]
    scanned_at: Option<Instant>,
    #[serde(skip)]
    counted_at: Option<Instant>,
    #[serde(skip)]
    card_memory_mib: Vec<Option<u64>>,
    #[serde(skip)]
    waits_for_profile: bool,
}

#[derive(Default)]
pub struct Meters {
    meters: BTreeMap<Key, Meter>,
}

fn file(dir: &Path, step: Option<u32>) -> PathBuf {
    dir.join(step.map_or("meter".to_string(), |number| format!("meter-{number}")))
}

impl Meter {
    fn load(dir: &Path, step: Option<u32>) -> Option<Meter> {
        serde_json::from_slice(&fs::read(file(dir, step)).ok()?).ok()
    }

    /// Without waiting for the disk: if the box goes down, so does the job.
    fn save(&self, dir: &Path, step: Option<u32>) {
        let mut options = fs::OpenOptions::new();
        let opened = options
            .create(true)
            .write(true)
            .truncate(true)
            .mode(0o600)
            .open(file(dir, step));
        _ = opened.and_then(|mut file| file.write_all(&serde_json::to_vec(self)?));
    }

    fn add_loads(&mut self, loads: &[(u32, Load)]) {
        // Of a gap, as when the driver hung, nothing is known.
        let since = self
            .scanned_at
            .replace(Instant::now())
            .map_or(scan_interval() / 2, |then| then.elapsed());
        let millis = since
            .min(scan_interval() * MAX_SCANS_BETWEEN_COUNTS)
            .as_millis() as u64;
        self.usage.gpus.resize_with(loads.len(), GpuUse::default);
        self.card_memory_mib.resize(loads.len(), None);
        for ((gpu, recent_mib), (index, load)) in self
            .usage
            .gpus
            .iter_mut()
            .zip(&mut self.card_memory_mib)
            .zip(loads)
        {
            gpu.index = *index;
            *recent_mib = load.memory_mib.max(*recent_mib);
            gpu.peak_memory_mib = load.memory_mib.max(gpu.peak_memory_mib);
            if let Some(milliwatts) = load.milliwatts {
                *gpu.energy_millijoules.get_or_insert(0) += milliwatts * millis / 1000;
            }
            let works = load
                .utilization
                .filter(|&percent| percent > IDLE_UTILIZATION);
            gpu.measured_ms += load.utilization.map_or(0, |_| millis);
            gpu.busy_ms += works.map_or(0, |percent| {
                (millis * u64::from(percent.min(100)) + 50) / 100
            });
            gpu.idle_ms = if load.utilization.is_some() && works.is_none() {
                gpu.idle_ms + millis
            } else {
                0
            };
        }
    }

    fn is_due(&self) -> bool {
        let age = std::time::Duration::from_millis(
            self.series.points.last().map_or(0, |last| last.until_ms),
        );
        self.counted_at.is_none_or(|then| {
            then.elapsed() >= (age / 60).min(scan_interval() * MAX_SCANS_BETWEEN_COUNTS)
        })
    }

    /// Adds a count of the processes, and with it a point to the series.
    fn add_count(&mut self, count: ProcessUsage, cgroup_memory_kib: Option<u64>) {
        let now = count.usage;
        let age_ms = count.age_ms;
        self.waits_for_profile = count.waits_for_profile;
        let memory_kib = cgroup_memory_kib.or(now.peak_memory_kib);
        // A process that is reaped during the count is missed once, so nothing may go down.
        let usage = &mut self.usage;
        usage.user_cpu_ms = usage.user_cpu_ms.max(now.user_cpu_ms);
        usage.system_cpu_ms = usage.system_cpu_ms.max(now.system_cpu_ms);
        usage.read_bytes = usage.read_bytes.max(now.read_bytes);
        usage.written_bytes = usage.written_bytes.max(now.written_bytes);
        usage.peak_memory_kib = usage.peak_memory_kib.max(memory_kib);
        self.mapped_kib = self.mapped_kib.max(count.mapped_kib);
        self.counted_at = Some(Instant::now());

        let before = std::mem::replace(&mut self.before, usage.clone());
        let rate = |amount: u64, millis: u64| (millis > 0).then(|| amount as f32 / millis as f32);
        let utilization = |(at, gpu): (usize, &GpuUse)| {
            let (busy, measured) = before
                .gpus
                .get(at)
                .map_or((0, 0), |then| (then.busy_ms, then.measured_ms));
            rate(
                gpu.busy_ms.saturating_sub(busy) * 100,
                gpu.measured_ms.saturating_sub(measured),
            )
        };
        let millis =
            age_ms.saturating_sub(self.series.points.last().map_or(0, |last| last.until_ms));
        self.series.add(Point {
            until_ms: age_ms,
            cpus: usage
                .cpu_ms()
                .and_then(|used| rate(used.saturating_sub(before.cpu_ms().unwrap_or(0)), millis)),
            memory_mib: memory_kib.map(|kib| kib.div_ceil(1024)),
            gpu_utilization: usage.gpus.iter().enumerate().map(utilization).collect(),
            gpu_memory_mib: std::mem::take(&mut self.card_memory_mib),
        });
    }
}

impl Meters {
    /// To be called after each scan.
    pub fn sample(&mut self, subjects: &[Subject], gpus: &GpuMonitor) {
        self.meters
            .retain(|(attempt, _), _| subjects.iter().any(|subject| subject.key.0 == *attempt));
        let mut table = None;
        for subject in subjects {
            let (_, step) = subject.key;
            let stored = || Meter::load(&subject.dir, step).unwrap_or_default();
            let meter = self.meters.entry(subject.key).or_insert_with(stored);
            meter.add_loads(&subject.loads(gpus));
            if !meter.is_due() {
                continue;
            }
            let table = table.get_or_insert_with(ProcessTable::read);
            if let Some(used) = process_usage::since(&subject.root, table) {
                meter.add_count(used, subject.memory_kib);
                meter.save(&subject.dir, step);
            }
        }
    }

    /// Adds what was sampled to the kernel's exact figures for something that has ended.
    pub fn finish(&mut self, key: Key, dir: &Path, usage: &mut Usage) -> Series {
        let (_, step) = key;
        let meter = if let Some(meter) = self.meters.remove(&key) {
            meter.save(dir, step);
            meter
        } else if let Some(stored) = Meter::load(dir, step) {
            stored
        } else {
            return Series::default();
        };
        let sampled = meter.usage;
        *usage = Usage {
            user_cpu_ms: usage.user_cpu_ms.max(sampled.user_cpu_ms),
            system_cpu_ms: usage.system_cpu_ms.max(sampled.system_cpu_ms),
            peak_memory_kib: usage
                .peak_memory_kib
                .map(|kib| kib.saturating_sub(meter.mapped_kib))
                .max(sampled.peak_memory_kib),
            read_bytes: usage.read_bytes.or(sampled.read_bytes),
            written_bytes: usage.written_bytes.or(sampled.written_bytes),
            ..sampled
        };
        meter.series
    }

    pub fn progress(&self) -> Vec<Progress> {
        let mut all: Vec<Progress> = Vec::new();
        for (&(attempt, step), meter) in &self.meters {
            match (step, all.last_mut().filter(|last| last.attempt == attempt)) {
                (None, _) => all.push(Progress {
                    attempt,
                    usage: meter.usage.clone(),
                    steps: BTreeMap::new(),
                    waits_for_profile: meter.waits_for_profile,
                    series: None,
                }),
                (Some(number), Some(last)) => {
                    last.steps.insert(number, meter.usage.clone());
                    last.waits_for_profile |= meter.waits_for_profile;
                }
                (Some(_), None) => {}
            }
        }
        all
    }

    pub fn series(&self, attempt: AttemptId) -> Option<&Series> {
        self.meters.get(&(attempt, None)).map(|meter| &meter.series)
    }
}
