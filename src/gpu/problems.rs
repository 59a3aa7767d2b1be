//! What there is to say about a node beyond its known cards: the driver, and cards that only the PCI bus knows of.

use super::{
    sample::{CardSample, DriverError},
    scan::Scan,
};
use crate::model::Gpu;

/// What an admin should mend.
pub fn problems(scan: &Scan, known: &[Gpu]) -> Vec<String> {
    let hardware = &scan.hardware;
    let mut problems = Vec::new();
    if let Some(error) = &scan.driver_error {
        let expects_cards = !known.is_empty() || !hardware.addresses.is_empty();
        let is_absent = matches!(error, DriverError::NoLibrary | DriverError::NotLoaded);
        if expects_cards || !is_absent {
            problems.push((hardware.vendor.describe_driver_error)(error));
        }
    }
    if scan.samples.is_some() {
        problems.extend(cards_not_offered(scan, known));
    }
    problems
}

/// What is worth knowing, and is no fault.
pub fn notes(scan: &Scan) -> Vec<String> {
    let offered = scan.hardware.vendor.name;
    let describe = |(maker, addresses): &(&str, Vec<String>)| {
        format!(
            "the {maker} card at {} is not used, since the node has {offered} cards",
            addresses.join(", ")
        )
    };
    scan.hardware.unused.iter().map(describe).collect()
}

fn cards_not_offered(scan: &Scan, known: &[Gpu]) -> Vec<String> {
    let is_known = |address: &str| {
        let could_be = |gpu: &Gpu| gpu.pci_address.as_ref().is_none_or(|at| at == address);
        known.iter().any(could_be)
    };
    let addresses = scan.hardware.addresses.iter().map(String::as_str);
    let unknown: Vec<&str> = addresses.filter(|address| !is_known(address)).collect();
    let mut problems = Vec::new();
    if !unknown.is_empty() {
        problems.push(format!(
            "the driver does not offer the {} card at {}; see `dmesg`",
            scan.hardware.vendor.name,
            unknown.join(", ")
        ));
    } else if scan.samples().len() > known.len() {
        for CardSample { gpu, .. } in scan.samples() {
            if let Some(fault) = &gpu.fault
                && known.iter().all(|other| other.uuid != gpu.uuid)
            {
                problems.push(format!("the driver's card {} {}", gpu.index, fault.text));
            }
        }
    }
    problems
}
