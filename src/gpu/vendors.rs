//! The list of GPU vendors, and the choice among them. A node offers the cards of one vendor, so that a job for "a GPU"
//! never gets the card of another make that only drives the screen.

use super::{amd, nvidia, pci, vendor::Vendor};

/// In order of preference. The first is also the default.
static SUPPORTED: &[&Vendor] = &[&nvidia::VENDOR, &amd::VENDOR];

/// The cards that are in the box, whether or not their driver works.
#[derive(Clone)]
pub(super) struct Hardware {
    pub vendor: &'static Vendor,
    /// The PCI addresses of that vendor's cards.
    pub addresses: Vec<String>,
    /// Other vendors' names, each with the addresses of its cards.
    pub unused: Vec<(&'static str, Vec<String>)>,
}

pub(super) fn default() -> &'static Vendor {
    SUPPORTED[0]
}

pub(super) fn by_name(name: &str) -> Option<&'static Vendor> {
    SUPPORTED.iter().copied().find(|vendor| vendor.name == name)
}

impl Hardware {
    pub fn none_of(vendor: &'static Vendor) -> Hardware {
        Hardware {
            vendor,
            addresses: Vec::new(),
            unused: Vec::new(),
        }
    }

    /// Takes the first vendor that has a card in the box, or else `fallback`.
    pub fn find(fallback: &'static Vendor) -> Hardware {
        let bus = pci::scan();
        let mut present = SUPPORTED
            .iter()
            .map(|&vendor| (vendor, (vendor.find_cards)(&bus)))
            .filter(|(_, addresses)| !addresses.is_empty());
        let Some((vendor, addresses)) = present.next() else {
            return Hardware::none_of(fallback);
        };
        Hardware {
            vendor,
            addresses,
            unused: present.map(|(other, cards)| (other.name, cards)).collect(),
        }
    }
}

/// Each vendor's variable that lists a job's cards.
pub fn visible_devices_variables() -> impl Iterator<Item = &'static str> {
    SUPPORTED
        .iter()
        .map(|vendor| vendor.visible_devices_variable)
}

pub fn compute_devices() -> impl Iterator<Item = &'static str> {
    SUPPORTED
        .iter()
        .flat_map(|vendor| vendor.compute_devices)
        .copied()
}
