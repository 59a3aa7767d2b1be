//! The devices on the PCI bus, which are seen even when no driver works.

use crate::sys::places;
use std::fs;

pub struct PciDevice {
    pub address: String,
    /// Both as sysfs writes them, such as `0x10de` and `0x030000`.
    pub vendor_id: String,
    pub class: String,
}

impl PciDevice {
    pub fn is_display_controller(&self) -> bool {
        self.class.starts_with("0x03")
    }

    pub fn is_accelerator(&self) -> bool {
        self.class.starts_with("0x12")
    }
}

/// In order of address, less those that are passed to virtual machines.
pub fn scan() -> Vec<PciDevice> {
    let mut devices = Vec::new();
    let entries = fs::read_dir(places::sysfs("bus/pci/devices"));
    for entry in entries.into_iter().flatten().flatten() {
        let read = |name: &str| fs::read_to_string(entry.path().join(name)).unwrap_or_default();
        let driver = fs::read_link(entry.path().join("driver"));
        if !driver.is_ok_and(|driver| driver.ends_with("vfio-pci")) {
            devices.push(PciDevice {
                address: entry.file_name().to_string_lossy().into_owned(),
                vendor_id: read("vendor").trim().to_string(),
                class: read("class"),
            });
        }
    }
    devices.sort_by(|a, b| a.address.cmp(&b.address));
    devices
}
