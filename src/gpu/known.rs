//! The cards that this node is known to have, and their faults. The list is kept on disk, so a card that goes missing is
//! noticed and keeps its number, and a sick card stays sick across a restart of the worker.

use super::{
    sample::{CardSample, DriverError},
    scan::Scan,
    vendor::Vendor,
};
use crate::model::{FaultKind, Gpu, GpuFault};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KnownGpus {
    /// Of the boot in which the driver last listed the cards.
    boot_id: String,
    /// Absent if an earlier release wrote the list.
    pub vendor: Option<String>,
    pub gpus: Vec<Gpu>,
}

fn has_fault(gpu: &Gpu, kind: FaultKind) -> bool {
    gpu.fault.as_ref().is_some_and(|fault| fault.kind == kind)
}

impl KnownGpus {
    pub fn update(&mut self, scan: &Scan, boot_id: &str) {
        let vendor = scan.hardware.vendor;
        self.vendor = Some(vendor.name.to_string());
        if self.boot_id != boot_id {
            self.reset_after_reboot(scan, boot_id);
        }
        self.gpus.retain(|gpu| !was_repartitioned(gpu, scan));
        // Whole cards come first, so that they get the driver's numbers.
        let mut seen: Vec<&Gpu> = scan.samples().iter().map(|sample| &sample.gpu).collect();
        seen.sort_by_key(|gpu| gpu.is_instance());
        for gpu in seen {
            self.add_if_new(gpu, scan);
        }
        self.gpus.sort_by_key(|gpu| gpu.index);
        for gpu in &mut self.gpus {
            let fault = match scan.sample_of(gpu) {
                Some(sample) => refresh(gpu, sample, vendor),
                None => fault_of_absent(gpu, scan),
            };
            gpu.fault = fault.or(scan.driver_error.as_ref().map(fault_of_driver));
        }
    }

    fn reset_after_reboot(&mut self, scan: &Scan, boot_id: &str) {
        for gpu in &mut self.gpus {
            gpu.fault = None;
        }
        if scan.samples.is_some() {
            self.boot_id = boot_id.to_string();
            // No job can be running, so this is the moment to take the driver's numbers again.
            if self.gpus.iter().all(|gpu| scan.sample_of(gpu).is_some()) {
                self.gpus.clear();
            }
        }
    }

    /// A card that has taken the slot of a missing one also takes its number.
    fn add_if_new(&mut self, seen: &Gpu, scan: &Scan) {
        let is_known = self.gpus.iter().any(|gpu| gpu.uuid == seen.uuid);
        if is_known || seen.uuid.is_none() || seen.fatal_fault().is_some() {
            return;
        }
        let is_replaced =
            |gpu: &Gpu| gpu.pci_address == seen.pci_address && scan.sample_of(gpu).is_none();
        let mut gpu = seen.clone();
        if let Some(at) = self.gpus.iter().position(is_replaced) {
            gpu.index = self.gpus.remove(at).index;
        } else {
            while self.gpus.iter().any(|other| other.index == gpu.index) {
                gpu.index += 1;
            }
        }
        self.gpus.push(gpu);
    }

    /// An admin says that a sick card is well, or that a missing one is gone for good.
    pub fn clear_fault(&mut self, index: u32) {
        self.gpus
            .retain(|gpu| gpu.index != index || !has_fault(gpu, FaultKind::Missing));
        for gpu in &mut self.gpus {
            if gpu.index == index && has_fault(gpu, FaultKind::Sick) {
                gpu.fault = None;
            }
        }
    }
}

/// It is gone, but its physical card is there: an admin has split that, or joined it again.
fn was_repartitioned(gpu: &Gpu, scan: &Scan) -> bool {
    let mut samples = scan.samples().iter();
    scan.sample_of(gpu).is_none() && samples.any(|sample| sample.gpu.card_uuid() == gpu.card_uuid())
}

/// Takes over the card's facts, and returns its fault. Going missing ends a sickness, as a reset does.
fn refresh(gpu: &mut Gpu, sample: &CardSample, vendor: &Vendor) -> Option<GpuFault> {
    let seen = &sample.gpu;
    let sickness = if has_fault(gpu, FaultKind::Sick) {
        gpu.fault.take()
    } else {
        (vendor.describe_fatal_error)(&sample.error_codes)
            .map(|text| GpuFault::new(FaultKind::Sick, text))
    };
    *gpu = Gpu {
        index: gpu.index,
        memory_mib: seen.memory_mib.or(gpu.memory_mib),
        reserved_memory_mib: seen.reserved_memory_mib.or(gpu.reserved_memory_mib),
        ..seen.clone()
    };
    seen.fatal_fault()
        .cloned()
        .or(sickness)
        .or(seen.fault.clone())
}

/// The fault of a known card that the scan has no sample of.
fn fault_of_absent(gpu: &Gpu, scan: &Scan) -> Option<GpuFault> {
    if scan.samples.is_none() {
        return gpu
            .fault
            .clone()
            .filter(|fault| fault.kind != FaultKind::Unreachable);
    }
    // While a card cannot say which it is, an absent one may be that one and still be running its job.
    let of_unidentified = scan
        .unidentified()
        .filter_map(|gpu| gpu.fault.clone())
        .min_by_key(|fault| fault.kind == FaultKind::Missing);
    match of_unidentified {
        Some(fault) if fault.kind == FaultKind::Unreachable => {
            gpu.fatal_fault().cloned().or(Some(fault))
        }
        Some(fault) => Some(fault),
        None => Some(GpuFault::new(FaultKind::Missing, "is missing")),
    }
}

fn fault_of_driver(error: &DriverError) -> GpuFault {
    let text = match error {
        DriverError::Mismatch => "waits for a reboot after a driver upgrade",
        _ => "has no working driver",
    };
    GpuFault::new(FaultKind::Unreachable, text)
}
