//! NVIDIA's cards: all that labq knows of them is in this folder.

mod nvml;
mod xid;

use super::{
    sample::DriverError,
    vendor::{DeviceFiles, Vendor},
};

pub static VENDOR: Vendor = Vendor {
    name: "NVIDIA",
    pci_id: "0x10de",
    // A card is /dev/nvidiaN, with the minor N.
    device_files: DeviceFiles {
        major: 195,
        // These are nvidia-modeset and nvidiactl.
        first_shared_minor: 254,
        // Twice as many as the driver can number.
        card_minors: 0..64,
    },
    visible_devices_variable: "CUDA_VISIBLE_DEVICES",
    numbering_variables: &[("CUDA_DEVICE_ORDER", "PCI_BUS_ID")],
    harmless_programs: &[
        "nvidia-cuda-mps-control",
        "nvidia-cuda-mps-server",
        "nvidia-persistenced",
        "nv-fabricmanager",
        "nv-hostengine",
        "dcgm-exporter",
    ],
    open_driver: nvml::open,
    describe_driver_error,
    describe_fatal_error: xid::describe_fatal,
};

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
