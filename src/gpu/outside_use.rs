//! Telling the processes on a card apart: those of its jobs, harmless ones, and outside use that blocks the card.
//!
//! A process is judged by the memory and the work that it takes. Desktop programs are often on the driver's list of
//! those that compute, and a renderer that fills a card may not be.

use super::{
    sample::{CardSample, GpuProcess},
    vendor::Vendor,
};
use crate::model::{AttemptId, GpuReading, OutsideProcess};
use std::collections::BTreeMap;

/// With any vendor, the work of these is never a reason to withhold a card.
const DESKTOP_PROGRAMS: [&str; 10] = [
    "X",
    "Xorg",
    "Xwayland",
    "gnome-shell",
    "gnome-remote-desktop-daemon",
    "kwin_wayland",
    "kwin_x11",
    "nxnode.bin",
    "snapd-desktop-integration",
    "nvtop",
];
/// In per cent of the card.
const BUSY_UTILIZATION: u32 = 25;
/// Several small computations can fill a card between them.
const PART_OF_A_BUSY_CARD: u32 = 10;
/// A process that works in bursts counts as busy between them, for so many scans.
const SCANS_THAT_STAY_BUSY: u32 = 30;
/// No real computation fits in less, whatever load is put down to the process.
const SMALLEST_COMPUTATION_MIB: u64 = 96;
/// A terminal, an editor or a browser takes up to this much for its windows.
const LARGEST_WINDOW_MIB: u64 = 256;

/// An attempt that was given a card.
pub struct Holder {
    pub attempt: AttemptId,
    /// Absent until the supervisor has started the job.
    pub supervisor_pid: Option<u32>,
}

impl Holder {
    fn owns(&self, process: &GpuProcess) -> bool {
        self.supervisor_pid
            .is_some_and(|pid| process.ancestors.contains(&pid))
    }
}

/// The processes that have worked lately, by card and pid, each with the scans for which that still counts.
#[derive(Default)]
pub(super) struct BusyProcesses(BTreeMap<(Option<String>, u32), u32>);

impl BusyProcesses {
    pub fn update(&mut self, samples: &[CardSample]) {
        self.0.retain(|_, scans_left| {
            *scans_left -= 1;
            *scans_left > 0
        });
        for sample in samples {
            let card_is_busy = sample
                .utilization
                .is_none_or(|percent| percent >= BUSY_UTILIZATION);
            for process in &sample.processes {
                let is_busy = match process.utilization {
                    Some(percent) if card_is_busy && !process.draws => {
                        percent >= PART_OF_A_BUSY_CARD
                    }
                    Some(percent) => percent >= BUSY_UTILIZATION,
                    None => process.computes && card_is_busy,
                };
                if is_busy {
                    let key = (sample.gpu.uuid.clone(), process.pid);
                    self.0.insert(key, SCANS_THAT_STAY_BUSY);
                }
            }
        }
    }

    fn contains(&self, sample: &CardSample, process: &GpuProcess) -> bool {
        self.0.contains_key(&(sample.gpu.uuid.clone(), process.pid))
    }
}

/// What one process may hold of the card and block nothing: 1G, or a twentieth of a large card.
pub(super) fn negligible_mib(card_mib: Option<u64>) -> u64 {
    (card_mib.unwrap_or(0) / 20).max(1024)
}

/// What all harmless processes may hold together: a quarter of a card that draws a desktop, and a tenth of another.
fn tolerated_mib(sample: &CardSample) -> u64 {
    let has_desktop =
        sample.has_unlisted_desktop || sample.processes.iter().any(|process| process.draws);
    let part = if has_desktop { 4 } else { 10 };
    (sample.gpu.memory_mib.unwrap_or(0) / part).max(1024)
}

fn takes_little(process: &GpuProcess, is_busy: bool, sample: &CardSample, vendor: &Vendor) -> bool {
    let is_listed =
        |name| DESKTOP_PROGRAMS.contains(&name) || vendor.harmless_programs.contains(&name);
    if process.program.as_deref().is_some_and(is_listed) {
        return true;
    }
    if sample.allows_one_context && process.computes {
        return false;
    }
    let Some(mib) = process.memory_mib else {
        return process.draws && !is_busy;
    };
    let is_tiny = mib < SMALLEST_COMPUTATION_MIB || (process.draws && mib <= LARGEST_WINDOW_MIB);
    is_tiny || (!is_busy && mib <= negligible_mib(sample.gpu.memory_mib))
}

pub(super) fn reading(
    vendor: &Vendor,
    index: u32,
    sample: &CardSample,
    holders: &[Holder],
    busy: &BusyProcesses,
) -> GpuReading {
    let mut outsiders = Vec::new();
    for process in &sample.processes {
        if !holders.iter().any(|holder| holder.owns(process)) {
            outsiders.push(OutsideProcess {
                pid: Some(process.pid),
                user: process.user.clone(),
                command: process.program.clone(),
                container: process.container.clone(),
                job: process.job,
                memory_mib: process.memory_mib,
                harmless: takes_little(process, busy.contains(sample, process), sample, vendor),
            });
        }
    }
    // Beside a process that works, the driver's own use of memory is too uneven to tell anything.
    let harmless = outsiders.iter().filter(|outsider| outsider.harmless);
    if harmless.count() == sample.processes.len() {
        outsiders.extend(unseen_process(sample));
    }
    let harmless = outsiders.iter().filter(|outsider| outsider.harmless);
    let together_mib: u64 = harmless.filter_map(|outsider| outsider.memory_mib).sum();
    if together_mib > tolerated_mib(sample) {
        for outsider in &mut outsiders {
            outsider.harmless = false;
        }
    }

    let memory_of = |holder: &Holder| {
        let processes = sample.processes.iter();
        let own = processes.filter(|process| holder.owns(process));
        own.map(|process| process.memory_mib).sum()
    };
    GpuReading {
        index,
        utilization: sample.utilization,
        used_memory_mib: sample.used_memory_mib,
        jobs: holders
            .iter()
            .map(|holder| (holder.attempt, memory_of(holder)))
            .collect(),
        outsiders,
    }
}

/// Much memory in use with no process to show for it means one in another container, a context that outlived its
/// process, or a desktop that the driver does not list.
fn unseen_process(sample: &CardSample) -> Option<OutsideProcess> {
    let unexplained_mib = sample
        .used_memory_mib?
        .saturating_sub(sample.memory_of_processes_mib()?);
    (unexplained_mib > negligible_mib(sample.gpu.memory_mib)).then(|| OutsideProcess {
        memory_mib: Some(unexplained_mib),
        harmless: sample.has_unlisted_desktop,
        ..OutsideProcess::default()
    })
}
