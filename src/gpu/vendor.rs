//! What labq must know of a maker of GPUs. All other code in this folder works through these types.

use super::{
    device_filter::DeviceRange,
    pci::PciDevice,
    sample::{CardSample, DriverError},
};
use crate::model::{Gpu, GpuFault};
use std::path::Path;

pub struct Vendor {
    /// As people write it. It is also stored with the known cards, so it never changes.
    pub name: &'static str,
    /// The PCI addresses of its cards that jobs could compute on. It must not wake a card or load a library.
    pub find_cards: fn(&[PciDevice]) -> Vec<String>,
    /// The device files through which programs reach cards. A job is refused all but those of its own.
    pub card_devices: fn(&[CardSample]) -> Vec<DeviceRange>,
    /// The device files that every computation needs, and that neither a display nor the vendor's monitor does.
    pub compute_devices: &'static [&'static str],
    /// The variable that lists the cards which a program may use.
    pub visible_devices_variable: &'static str,
    /// Variables that make programs number the cards as the driver does.
    pub numbering_variables: &'static [(&'static str, &'static str)],
    /// Variables that would narrow the list further, and so must not come along from the submitter's shell.
    pub conflicting_variables: &'static [&'static str],
    /// The vendor's daemons that open a compute context, and do no work of their own in it.
    pub harmless_programs: &'static [&'static str],
    /// Says what is wrong with the node, and how to mend it.
    pub describe_driver_error: fn(&DriverError) -> String,
    /// If one of a sample's `error_codes` means that the card needs a reset, says so in words that follow "GPU 2".
    pub describe_fatal_error: fn(&[u64]) -> Option<String>,

    // These are called only in helper processes, so they may hang or crash.
    pub open_driver: fn() -> Result<Box<dyn Driver>, DriverError>,
    /// Limits what the processes of the cgroup in this folder may allocate on the card, in bytes.
    pub limit_memory: fn(&Gpu, &Path, u64) -> Result<(), String>,
    /// For `labq doctor --gpu-test`. Absent if labq cannot compute on this vendor's cards.
    pub open_compute: Option<OpenCompute>,
}

pub type OpenCompute = fn() -> Result<Box<dyn Compute>, String>;

/// A vendor's library, loaded and in touch with its driver.
pub trait Driver: Send + Sync {
    fn card_count(&self) -> u32;

    fn open_card(&self, index: u32) -> Result<Box<dyn Card>, GpuFault>;

    /// What would stop a new program on any card, although the cards themselves answer.
    fn fault_of_all_cards(&self) -> Option<GpuFault> {
        None
    }
}

/// One physical card. Each is used from a thread of its own.
pub trait Card {
    /// One sample, or one for each instance that the card is split into. A fault goes into the sample's `gpu`.
    ///
    /// Of each process it gives only what the driver knows. The caller adds the ancestors, the user and the program.
    fn sample(&self) -> Vec<CardSample>;
}

/// The library through which a job's programs compute, on the first card that it shows.
pub trait Compute {
    /// Its name and version.
    fn describe(&self) -> String;

    fn visible_cards(&self) -> Result<u32, String>;

    /// Takes the memory, and keeps it. `Ok(false)` means that there was too little.
    fn allocate(&mut self, mib: u64) -> Result<bool, String>;

    /// Computes something for some milliseconds, and checks the result.
    fn compute(&mut self) -> Result<(), String>;
}
