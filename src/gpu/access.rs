//! How a job finds the cards that it was given: its variables, and the device files that it may open.

use super::{sample::CardSample, vendor::Vendor, vendors};
use std::collections::BTreeMap;

/// Lists a job's cards by UUID, with any vendor.
pub const UUIDS_VARIABLE: &str = "LABQ_GPU_UUIDS";

#[derive(Default)]
pub struct Access<'a> {
    pub variables: BTreeMap<String, String>,
    /// For `vendors::by_tag`.
    pub vendor_tag: Option<&'static str>,
    /// Of the only cards that the job may open. Absent without a device filter.
    pub minors: Option<Vec<u32>>,
    /// For each card, the CPUs that are close to it.
    pub near_cores: Vec<&'a [usize]>,
}

fn list(numbers: impl Iterator<Item = u32>) -> String {
    let words: Vec<String> = numbers.map(|number| number.to_string()).collect();
    words.join(",")
}

impl<'a> Access<'a> {
    /// For cards of which nothing is known but their numbers.
    pub(super) fn by_index(vendor: &Vendor, indices: &[u32]) -> Access<'a> {
        let mut access = Access::default();
        access.set(
            vendor.visible_devices_variable,
            list(indices.iter().copied()),
        );
        access
    }

    pub(super) fn to(
        vendor: &Vendor,
        mut cards: Vec<&'a CardSample>,
        can_filter: bool,
    ) -> Access<'a> {
        cards.sort_by_key(|card| card.gpu.index);
        let mut access = Access {
            vendor_tag: vendors::tag(vendor),
            near_cores: cards.iter().map(|card| &card.near_cores[..]).collect(),
            ..Access::default()
        };
        if can_filter {
            access.minors = cards.iter().map(|card| card.gpu.minor).collect();
        }
        // A program numbers only the cards that it can open.
        let visible = if access.minors.is_some() {
            list((0..).take(cards.len()))
        } else {
            list(cards.iter().map(|card| card.gpu.index))
        };
        access.set(vendor.visible_devices_variable, visible);
        for (name, value) in vendor.numbering_variables {
            access.set(name, value.to_string());
        }
        let uuids: Vec<&str> = cards
            .iter()
            .filter_map(|card| card.gpu.uuid.as_deref())
            .collect();
        access.set(UUIDS_VARIABLE, uuids.join(","));
        access
    }

    fn set(&mut self, name: &str, value: String) {
        self.variables.insert(name.to_string(), value);
    }
}
