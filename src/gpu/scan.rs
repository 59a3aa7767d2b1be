//! All cards of the box at one moment.

use super::{
    sample::{CardSample, DriverError},
    vendors::Hardware,
};
use crate::model::Gpu;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct ScanTimes {
    pub began: Instant,
    /// When a fresh process last began to try the driver, of those tries that have ended.
    pub driver_tried_at: Instant,
}

pub(super) struct Scan {
    pub times: ScanTimes,
    pub hardware: Hardware,
    /// What the driver tells a fresh process, such as a new job.
    pub driver_error: Option<DriverError>,
    /// An older probe may go on seeing the cards despite a driver error.
    pub samples: Option<Vec<CardSample>>,
}

impl ScanTimes {
    pub fn at(moment: Instant) -> ScanTimes {
        ScanTimes {
            began: moment,
            driver_tried_at: moment,
        }
    }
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
