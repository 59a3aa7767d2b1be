//! The cards on the PCI bus, which are seen even when no driver works.

use super::vendor::Vendor;
use crate::sys::places;
use std::fs;

pub struct PciCard {
    pub address: String,
    pub vendor_id: String,
}

impl PciCard {
    pub fn is_of(&self, vendor: &Vendor) -> bool {
        self.vendor_id == vendor.pci_id
    }
}

/// The graphics and accelerator cards by address, less those that are passed to virtual machines.
pub fn scan() -> Vec<PciCard> {
    let mut cards = Vec::new();
    let devices = fs::read_dir(places::sysfs("bus/pci/devices"));
    for entry in devices.into_iter().flatten().flatten() {
        let read = |name: &str| fs::read_to_string(entry.path().join(name)).unwrap_or_default();
        let is_card = matches!(read("class").get(..4), Some("0x03" | "0x12"));
        let driver = fs::read_link(entry.path().join("driver"));
        if is_card && !driver.is_ok_and(|driver| driver.ends_with("vfio-pci")) {
            cards.push(PciCard {
                address: entry.file_name().to_string_lossy().into_owned(),
                vendor_id: read("vendor").trim().to_string(),
            });
        }
    }
    cards.sort_by(|a, b| a.address.cmp(&b.address));
    cards
}
