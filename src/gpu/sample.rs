//! What a probe reports about the driver and each card, in terms that hold for any vendor.

use super::device_filter::Device;
use crate::model::Gpu;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DriverError {
    NoLibrary,
    NotLoaded,
    /// The library has been upgraded, and the loaded driver has not.
    Mismatch,
    Other(String),
}

/// One card, or one instance of a split card, at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CardSample {
    /// With the driver's index of the physical card. It has no UUID if the driver could not say which card it is.
    pub gpu: Gpu,
    /// As a program that may open every card numbers it.
    pub number: u32,
    /// The device files that a job needs for it. Empty if they are not known.
    pub devices: Vec<Device>,
    pub near_cores: Vec<usize>,
    /// Whether the fields below were read. A card may have a fault all the same.
    pub is_measured: bool,
    pub utilization: Option<u32>,
    pub used_memory_mib: Option<u64>,
    pub milliwatts: Option<u32>,
    pub processes: Vec<GpuProcess>,
    /// It drives a screen, and the driver does not list the processes that draw there.
    pub has_unlisted_desktop: bool,
    /// It is in an exclusive compute mode, so one process that computes keeps all others off it.
    pub allows_one_context: bool,
    /// The errors that the card has raised since the last sample, in the vendor's numbering.
    pub error_codes: Vec<u64>,
}

/// A process that has a card open.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GpuProcess {
    pub pid: u32,
    pub memory_mib: Option<u64>,
    /// A process may do both.
    pub computes: bool,
    pub draws: bool,
    /// In per cent of the card.
    pub utilization: Option<u32>,
    pub ancestors: Vec<u32>,
    pub user: Option<String>,
    pub program: Option<String>,
    /// Its Docker container, and the job that has started that.
    pub container: Option<String>,
    pub job: Option<u64>,
}

impl CardSample {
    /// What a card without a memory of its own has in use.
    pub fn memory_of_processes_mib(&self) -> Option<u64> {
        self.processes
            .iter()
            .map(|process| process.memory_mib)
            .sum()
    }
}
