//! What labq must know of a maker of GPUs. All other code in this folder works through these types.

use super::sample::{CardSample, DriverError};
use crate::model::GpuFault;

pub struct Vendor {
    /// As people write it. It is also stored in the spool, so it never changes.
    pub name: &'static str,
    /// As `/sys/bus/pci/devices/*/vendor` has it.
    pub pci_id: &'static str,
    pub device_files: DeviceFiles,
    /// The variable that lists the cards which a program may use, by number.
    pub visible_devices_variable: &'static str,
    /// Variables that make programs number the cards as the driver does.
    pub numbering_variables: &'static [(&'static str, &'static str)],
    /// The vendor's programs that open a compute context, and do no work of their own in it.
    pub harmless_programs: &'static [&'static str],
    /// This is called only in the probe's process, so it may hang or crash.
    pub open_driver: fn() -> Result<Box<dyn Driver>, DriverError>,
    /// Says what is wrong with the node, and how to mend it.
    pub describe_driver_error: fn(&DriverError) -> String,
    /// If one of a sample's `error_codes` means that the card needs a reset, says so in words that follow "GPU 2".
    pub describe_fatal_error: fn(&[u64]) -> Option<String>,
}

/// The character devices through which programs reach the cards.
pub struct DeviceFiles {
    pub major: u32,
    /// The minors from here on belong to no card, and every job may open them.
    pub first_shared_minor: u32,
    /// No card has a minor outside this range.
    pub card_minors: std::ops::Range<u32>,
}

/// A vendor's library, loaded and in touch with its driver.
pub trait Driver: Send + Sync {
    fn card_count(&self) -> u32;

    fn open_card(&self, index: u32) -> Result<Box<dyn Card>, GpuFault>;
}

/// One card. Each is used from a thread of its own.
pub trait Card {
    /// Fills in what the driver tells. What has been filled in before a fault is kept.
    ///
    /// Of each process it gives only what the driver knows. The caller adds the ancestors, the user and the program.
    fn sample(&self, sample: &mut CardSample) -> Result<(), GpuFault>;
}
