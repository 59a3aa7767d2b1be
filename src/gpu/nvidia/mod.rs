//! NVIDIA's cards, which labq asks about through the driver's library, NVML.

mod card;
mod cuda;
mod driver;
mod errors;
mod mig;
mod raw;
mod readiness;
mod usage;
mod xid;

use super::{
    device_filter::DeviceRange,
    pci::PciDevice,
    sample::{CardSample, DriverError},
    vendor::Vendor,
};

pub static VENDOR: Vendor = Vendor {
    name: "NVIDIA",
    find_cards,
    card_devices,
    compute_devices: &["/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"],
    visible_devices_variable: "CUDA_VISIBLE_DEVICES",
    numbering_variables: &[("CUDA_DEVICE_ORDER", "PCI_BUS_ID")],
    conflicting_variables: &[],
    harmless_programs: &[
        "nvidia-cuda-mps-control",
        "nvidia-cuda-mps-server",
        "nvidia-persistenced",
        "nv-fabricmanager",
        "nv-hostengine",
        "dcgm-exporter",
    ],
    describe_driver_error,
    describe_fatal_error: xid::describe_fatal,
    open_driver: driver::open,
    limit_memory: driver::limit_memory,
    open_compute: Some(cuda::open),
};

fn find_cards(bus: &[PciDevice]) -> Vec<String> {
    bus.iter()
        .filter(|device| device.vendor_id == readiness::PCI_ID)
        .filter(|device| device.is_display_controller() || device.is_accelerator())
        .map(|device| device.address.clone())
        .collect()
}

fn card_devices(samples: &[CardSample]) -> Vec<DeviceRange> {
    // Twice as many as the driver can number. The files that all cards share come later.
    let mut ranges = vec![DeviceRange {
        major: card::MAJOR,
        minors: 0..64,
    }];
    let mut devices = samples.iter().flat_map(|sample| &sample.devices);
    if let Some(capability) = devices.find(|device| device.major != card::MAJOR) {
        ranges.push(DeviceRange {
            major: capability.major,
            minors: mig::CAPABILITY_MINORS,
        });
    }
    ranges
}

fn describe_driver_error(error: &DriverError) -> String {
    match error {
        DriverError::NoLibrary => {
            "has NVIDIA cards and no libnvidia-ml.so.1; install the NVIDIA driver".into()
        }
        DriverError::NotLoaded => {
            "the NVIDIA driver is not loaded; try `modprobe nvidia`, and see `dmesg`".into()
        }
        DriverError::Mismatch => {
            "needs a reboot: the NVIDIA library no longer matches the loaded driver".into()
        }
        DriverError::Other(why) => {
            format!("the NVIDIA driver fails ({why}); try `nvidia-smi`, and a reboot")
        }
    }
}
