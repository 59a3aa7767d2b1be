//! What is amiss on a node beyond its known cards: the driver, and cards that only the PCI bus knows of.

use super::{
    pci::PciCard,
    sample::{DriverError, Scan},
    vendor::Vendor,
    vendors,
};
use crate::model::Gpu;
use std::collections::BTreeMap;

pub fn list(vendor: &Vendor, scan: &Scan, known: &[Gpu], bus: &[PciCard]) -> Vec<String> {
    let mut problems = Vec::new();
    if let Some(error) = &scan.driver_error {
        let expects_cards = !known.is_empty() || bus.iter().any(|card| card.is_of(vendor));
        let is_absent = matches!(error, DriverError::NoLibrary | DriverError::NotLoaded);
        if expects_cards || !is_absent {
            problems.push((vendor.describe_driver_error)(error));
        }
    }
    if scan.samples.is_some() {
        problems.extend(cards_not_offered(vendor, scan, known, bus));
    }
    problems.extend(cards_of_other_makers(vendor, bus));
    problems
}

fn cards_not_offered(vendor: &Vendor, scan: &Scan, known: &[Gpu], bus: &[PciCard]) -> Vec<String> {
    let is_known = |card: &PciCard| {
        let could_be = |gpu: &Gpu| {
            gpu.pci_address
                .as_ref()
                .is_none_or(|at| *at == card.address)
        };
        known.iter().any(could_be)
    };
    let addresses: Vec<&str> = bus
        .iter()
        .filter(|card| card.is_of(vendor) && !is_known(card))
        .map(|card| card.address.as_str())
        .collect();
    let mut problems = Vec::new();
    if !addresses.is_empty() {
        problems.push(format!(
            "the driver does not offer the {} card at {}; see `dmesg`",
            vendor.name,
            addresses.join(", ")
        ));
    } else if scan.samples().len() > known.len() {
        for gpu in scan.unidentified() {
            if let Some(fault) = &gpu.fault {
                problems.push(format!("the driver's card {} {}", gpu.index, fault.text));
            }
        }
    }
    problems
}

fn cards_of_other_makers(vendor: &Vendor, bus: &[PciCard]) -> Vec<String> {
    let mut by_maker: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for card in bus.iter().filter(|card| !card.is_of(vendor)) {
        if let Some(maker) = vendors::maker_of(card) {
            by_maker.entry(maker).or_default().push(&card.address);
        }
    }
    by_maker
        .into_iter()
        .map(|(maker, addresses)| {
            format!(
                "the {maker} card at {} is not supported",
                addresses.join(", ")
            )
        })
        .collect()
}
