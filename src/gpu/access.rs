//! How a job finds the cards that it was given: its variables, and the device files that it may open.

use super::{device_filter::DeviceFilter, sample::CardSample, vendor::Vendor};
use std::collections::BTreeMap;

/// Lists a job's cards by UUID, with any vendor.
pub const UUIDS_VARIABLE: &str = "LABQ_GPU_UUIDS";

#[derive(Default)]
pub struct Access<'a> {
    pub variables: BTreeMap<String, String>,
    pub unset_variables: &'static [&'static str],
    /// Absent where the kernel cannot keep the job from other cards.
    pub filter: Option<DeviceFilter>,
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

    /// `cards` are the job's, among `all` of the box.
    pub(super) fn to(
        vendor: &Vendor,
        mut cards: Vec<&'a CardSample>,
        all: &[CardSample],
        can_filter: bool,
    ) -> Access<'a> {
        cards.sort_by_key(|card| card.number);
        let mut access = Access {
            unset_variables: vendor.conflicting_variables,
            near_cores: cards.iter().map(|card| &card.near_cores[..]).collect(),
            ..Access::default()
        };
        if can_filter && cards.iter().all(|card| !card.devices.is_empty()) {
            access.filter = Some(DeviceFilter {
                denied: (vendor.card_devices)(all),
                except: cards.iter().flat_map(|card| card.devices.clone()).collect(),
            });
        }
        let uuids: Vec<&str> = cards
            .iter()
            .filter_map(|card| card.gpu.uuid.as_deref())
            .collect();
        let visible = if cards.iter().any(|card| card.gpu.is_instance()) {
            uuids.join(",")
        } else if access.filter.is_some() {
            // A program numbers only the cards that it can open.
            list((0..).take(cards.len()))
        } else if all.iter().any(|card| card.gpu.is_instance()) {
            // Instances upset the numbers of the whole cards beside them.
            uuids.join(",")
        } else {
            list(cards.iter().map(|card| card.number))
        };
        access.set(vendor.visible_devices_variable, visible);
        for (name, value) in vendor.numbering_variables {
            access.set(name, value.to_string());
        }
        access.set(UUIDS_VARIABLE, uuids.join(","));
        access
    }

    fn set(&mut self, name: &str, value: String) {
        self.variables.insert(name.to_string(), value);
    }
}
