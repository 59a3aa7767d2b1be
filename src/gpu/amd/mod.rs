//! AMD's cards, which labq reads about in sysfs, with no library. KFD is the part of the kernel's driver that ROCm
//! computes through.

mod card;
mod files;
mod model_name;
mod topology;

use super::{
    device_filter::DeviceRange,
    pci::PciDevice,
    sample::DriverError,
    vendor::{Card, Driver, Vendor},
};
use crate::model::{FaultKind, GpuFault};
use topology::KfdGpu;

const PCI_ID: &str = "0x1002";

pub static VENDOR: Vendor = Vendor {
    name: "AMD",
    find_cards,
    // All of /dev/dri, so that ROCm also passes over an integrated GPU. Every job may open /dev/kfd.
    card_devices: |_| {
        vec![DeviceRange {
            major: card::DRM_MAJOR,
            minors: 0..512,
        }]
    },
    compute_devices: &["/dev/kfd"],
    visible_devices_variable: "ROCR_VISIBLE_DEVICES",
    numbering_variables: &[],
    conflicting_variables: &[
        "HIP_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
    ],
    harmless_programs: &["rdcd"],
    describe_driver_error,
    describe_fatal_error: |_| None,
    open_driver,
    limit_memory: card::limit_memory,
    open_compute: None,
};

/// Without the driver, only an accelerator can be told from the GPU in a processor.
fn find_cards(bus: &[PciDevice]) -> Vec<String> {
    let offered = topology::discrete_gpus().unwrap_or_default();
    let mut addresses: Vec<String> = offered.into_iter().map(|gpu| gpu.pci_address).collect();
    for device in bus {
        if device.vendor_id == PCI_ID && device.is_accelerator() {
            addresses.push(device.address.clone());
        }
    }
    addresses.sort();
    addresses.dedup();
    addresses
}

struct Kfd(Vec<KfdGpu>);

fn open_driver() -> Result<Box<dyn Driver>, DriverError> {
    let gpus = topology::discrete_gpus().ok_or(DriverError::NotLoaded)?;
    Ok(Box::new(Kfd(gpus)))
}

impl Driver for Kfd {
    fn card_count(&self) -> u32 {
        self.0.len() as u32
    }

    fn open_card(&self, index: u32) -> Result<Box<dyn Card>, GpuFault> {
        match self.0.get(index as usize) {
            Some(gpu) => Ok(Box::new(card::AmdCard::open(gpu.clone(), index))),
            None => Err(GpuFault::new(FaultKind::Missing, "is missing")),
        }
    }
}

fn describe_driver_error(error: &DriverError) -> String {
    match error {
        DriverError::Other(why) => {
            format!("the AMD driver fails ({why}); see `dmesg`, and try a reboot")
        }
        _ => "the AMD driver is not loaded; try `modprobe amdgpu`, and see `dmesg`".into(),
    }
}
