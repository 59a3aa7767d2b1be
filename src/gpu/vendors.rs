//! The list of GPU vendors, and the choice among them. A node uses the cards of one vendor, and reports any others as
//! not supported.

use super::{nvidia, pci::PciCard, vendor::Vendor};

/// In order of preference. The first is also the default, and must stay first: a spool that names no vendor means it.
pub static SUPPORTED: &[&Vendor] = &[&nvidia::VENDOR];

/// Makers whose cards are named to the admin even if they are not supported, by PCI id.
const RECOGNIZED: [(&str, &str); 1] = [("0x1002", "AMD")];

pub fn default() -> &'static Vendor {
    SUPPORTED[0]
}

/// The first vendor that has a card on the bus.
pub(super) fn choose(bus: &[PciCard]) -> &'static Vendor {
    let is_present = |vendor: &&Vendor| bus.iter().any(|card| card.is_of(vendor));
    SUPPORTED
        .iter()
        .copied()
        .find(is_present)
        .unwrap_or(default())
}

/// How another process is told the vendor. The default goes unnamed.
pub(super) fn tag(vendor: &Vendor) -> Option<&'static str> {
    (vendor.name != default().name).then_some(vendor.name)
}

/// The reverse of [`tag`]. `None` if this release has no such vendor.
pub fn by_tag(tag: Option<&str>) -> Option<&'static Vendor> {
    match tag {
        Some(name) => SUPPORTED.iter().copied().find(|vendor| vendor.name == name),
        None => Some(default()),
    }
}

pub(super) fn maker_of(card: &PciCard) -> Option<&'static str> {
    let supported = SUPPORTED.iter().map(|vendor| (vendor.pci_id, vendor.name));
    let (_, name) = supported
        .chain(RECOGNIZED)
        .find(|(id, _)| *id == card.vendor_id)?;
    Some(name)
}

/// Each vendor's variable that lists a job's cards.
pub fn visible_devices_variables() -> impl Iterator<Item = &'static str> {
    SUPPORTED
        .iter()
        .map(|vendor| vendor.visible_devices_variable)
}
