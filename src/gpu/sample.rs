//! What a probe reports about the driver and each card, in terms that hold for any vendor.

use crate::model::Gpu;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DriverError {
    NoLibrary,
    NotLoaded,
    /// The library has been upgraded, and the loaded driver has not.
    Mismatch,
    Other(String),
}

/// One card at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CardSample {
    /// With the driver's index. It has no UUID if the driver could not say which card it is.
    pub gpu: Gpu,
    pub near_cores: Vec<usize>,
    pub utilization: Option<u32>,
    pub used_memory_mib: Option<u64>,
    pub milliwatts: Option<u32>,
    #[serde(rename = "clients")]
    pub processes: Vec<GpuProcess>,
    /// The errors that the card has raised since the last sample, in the vendor's numbering.
    #[serde(rename = "xids")]
    pub error_codes: Vec<u64>,
}

/// A process that has a card open.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GpuProcess {
    pub pid: u32,
    pub memory_mib: Option<u64>,
    /// Otherwise it only draws.
    pub computes: bool,
    /// In per cent of the card. It is asked for only where there are several processes.
    pub utilization: Option<u32>,
    pub ancestors: Vec<u32>,
    pub user: Option<String>,
    pub program: Option<String>,
}

/// All cards at one moment.
pub struct Scan {
    pub began: Instant,
    /// What the driver tells a fresh process, such as a new job.
    pub driver_error: Option<DriverError>,
    /// An older probe may go on seeing the cards despite a driver error.
    pub samples: Option<Vec<CardSample>>,
}

impl Scan {
    pub fn samples(&self) -> &[CardSample] {
        self.samples.as_deref().unwrap_or_default()
    }

    pub fn sample_of(&self, gpu: &Gpu) -> Option<&CardSample> {
        self.samples()
            .iter()
            .find(|sample| sample.gpu.uuid == gpu.uuid)
    }

    /// The cards of which the driver could not say which they are.
    pub fn unidentified(&self) -> impl Iterator<Item = &Gpu> {
        let gpus = self.samples().iter().map(|sample| &sample.gpu);
        gpus.filter(|gpu| gpu.uuid.is_none())
    }
}
