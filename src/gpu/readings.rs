//! Telling the processes on a card apart: those of its jobs, harmless desktops and daemons, and outside use.

use super::{
    sample::{CardSample, GpuProcess},
    vendor::Vendor,
};
use crate::model::{AttemptId, GpuReading, OutsideProcess};

/// With any vendor, these may open a compute context, and do no work of their own in it.
const HARMLESS_PROGRAMS: [&str; 10] = [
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

fn is_harmless(process: &GpuProcess, vendor: &Vendor) -> bool {
    let is_listed =
        |name| HARMLESS_PROGRAMS.contains(&name) || vendor.harmless_programs.contains(&name);
    !process.computes || process.program.as_deref().is_some_and(is_listed)
}

pub fn of_card(vendor: &Vendor, index: u32, sample: &CardSample, holders: &[Holder]) -> GpuReading {
    let memory_of = |holder: &Holder| {
        let own = sample
            .processes
            .iter()
            .filter(|process| holder.owns(process));
        own.map(|process| process.memory_mib).sum()
    };
    let outsiders = sample
        .processes
        .iter()
        .filter(|process| !holders.iter().any(|holder| holder.owns(process)))
        .map(|process| OutsideProcess {
            pid: Some(process.pid),
            user: process.user.clone(),
            command: process.program.clone(),
            memory_mib: process.memory_mib,
            harmless: is_harmless(process, vendor),
        });
    GpuReading {
        index,
        utilization: sample.utilization,
        used_memory_mib: sample.used_memory_mib,
        jobs: holders
            .iter()
            .map(|holder| (holder.attempt, memory_of(holder)))
            .collect(),
        outsiders: outsiders.chain(unseen_process(sample, vendor)).collect(),
    }
}

/// Much memory in use and nobody computing means a process in another container, or a context that outlived its process.
fn unseen_process(sample: &CardSample, vendor: &Vendor) -> Option<OutsideProcess> {
    let mut unexplained_mib = sample.used_memory_mib?;
    for process in &sample.processes {
        if !is_harmless(process, vendor) {
            return None;
        }
        unexplained_mib = unexplained_mib.saturating_sub(process.memory_mib?);
    }
    let noise_mib = (sample.gpu.memory_mib? / 20).max(1024);
    (unexplained_mib > noise_mib).then(|| OutsideProcess {
        memory_mib: Some(unexplained_mib),
        ..OutsideProcess::default()
    })
}
