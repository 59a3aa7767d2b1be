//! The cards that this box is known to have. It is kept on disk, so that a card which goes missing is missed, keeps
//! its number, and stays sick across a restart of the worker.

use super::probes::Survey;
use crate::{
    model::{FaultKind, Gpu, GpuFault},
    runner::gpu_probe::{DriverTrouble, Sighting},
};
use serde::{Deserialize, Serialize};

/// The Xids after which NVIDIA's catalogue wants the card reset. The others are the fault of one program.
const FATAL_XIDS: [(u64, &str); 11] = [
    (46, "it stopped processing"),
    (48, "a double-bit memory error"),
    (62, "its controller halted"),
    (64, "it could not retire bad memory"),
    (74, "an NVLink error"),
    (79, "it fell off the bus"),
    (95, "an uncontained memory error"),
    (119, "its firmware timed out"),
    (120, "a firmware error"),
    (140, "an unrecovered memory error"),
    (143, "it failed to initialise"),
];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// Of the boot in which the driver last listed the cards.
    boot_id: String,
    pub gpus: Vec<Gpu>,
}

fn has_fault(gpu: &Gpu, kind: FaultKind) -> bool {
    gpu.fault.as_ref().is_some_and(|fault| fault.kind == kind)
}

impl Roster {
    pub fn update(&mut self, survey: &Survey, boot_id: &str) {
        let rebooted = self.boot_id != boot_id;
        if rebooted {
            for gpu in self.gpus.iter_mut() {
                gpu.fault = None;
            }
        }
        let sightings = survey.sightings.as_deref().unwrap_or_default();
        let sighting_of = |gpu: &Gpu| {
            sightings
                .iter()
                .find(|sighting| sighting.gpu.uuid == gpu.uuid)
        };
        if rebooted && survey.sightings.is_some() {
            self.boot_id = boot_id.to_string();
            // No job can be running, so this is the moment to agree with `nvidia-smi` again.
            if self.gpus.iter().all(|gpu| sighting_of(gpu).is_some()) {
                self.gpus.clear();
            }
        }
        for seen in sightings.iter().map(|sighting| &sighting.gpu) {
            if seen.uuid.is_some()
                && seen.fatal_fault().is_none()
                && self.gpus.iter().all(|gpu| gpu.uuid != seen.uuid)
            {
                let is_replaced = |gpu: &mut Gpu| {
                    gpu.pci_address == seen.pci_address && sighting_of(gpu).is_none()
                };
                let replaced = self
                    .gpus
                    .extract_if(.., is_replaced)
                    .next()
                    .map(|gpu| gpu.index);
                let unused =
                    (seen.index..).find(|&index| self.gpus.iter().all(|gpu| gpu.index != index));
                self.gpus.extend(replaced.or(unused).map(|index| Gpu {
                    index,
                    ..seen.clone()
                }));
            }
        }
        self.gpus.sort_by_key(|gpu| gpu.index);
        let nameless = sightings
            .iter()
            .map(|sighting| &sighting.gpu)
            .filter(|gpu| gpu.uuid.is_none());
        // While a card cannot say which it is, an absent one may be that one and still be running its job.
        let nameless_fault = nameless
            .filter_map(|gpu| gpu.fault.clone())
            .min_by_key(|fault| fault.kind == FaultKind::Missing);
        for gpu in &mut self.gpus {
            let fault = match sighting_of(gpu) {
                Some(sighting) => refresh(gpu, sighting),
                None if survey.sightings.is_none() => gpu
                    .fault
                    .clone()
                    .filter(|fault| fault.kind != FaultKind::Unreachable),
                None => match nameless_fault.clone() {
                    Some(fault) if fault.kind == FaultKind::Unreachable => {
                        gpu.fatal_fault().cloned().or(Some(fault))
                    }
                    fault => fault.or(Some(GpuFault {
                        kind: FaultKind::Missing,
                        text: "is missing".into(),
                    })),
                },
            };
            let text = match survey.trouble {
                None => None,
                Some(DriverTrouble::Mismatch) => Some("waits for a reboot after a driver upgrade"),
                Some(_) => Some("has no working driver"),
            };
            gpu.fault = fault.or(text.map(|text| GpuFault {
                kind: FaultKind::Unreachable,
                text: text.into(),
            }));
        }
    }

    /// An admin's word that a sick card is well, or that a missing one is gone for good.
    pub fn clear(&mut self, index: u32) {
        self.gpus
            .retain(|gpu| gpu.index != index || !has_fault(gpu, FaultKind::Missing));
        for gpu in self
            .gpus
            .iter_mut()
            .filter(|gpu| gpu.index == index && has_fault(gpu, FaultKind::Sick))
        {
            gpu.fault = None;
        }
    }
}

/// Takes over the card's facts, and returns its fault. Going missing ends a sickness, as a reset does.
fn refresh(gpu: &mut Gpu, sighting: &Sighting) -> Option<GpuFault> {
    let seen = &sighting.gpu;
    let xid = FATAL_XIDS
        .iter()
        .find(|(xid, _)| sighting.xids.contains(xid));
    let fallen_sick = xid.map(|(xid, what)| GpuFault {
        kind: FaultKind::Sick,
        text: format!("reported Xid {xid} ({what})"),
    });
    let sickness = gpu
        .fault
        .take()
        .filter(|fault| fault.kind == FaultKind::Sick)
        .or(fallen_sick);
    *gpu = Gpu {
        index: gpu.index,
        memory_mib: seen.memory_mib.or(gpu.memory_mib),
        ..seen.clone()
    };
    seen.fatal_fault()
        .cloned()
        .or(sickness)
        .or(seen.fault.clone())
}
