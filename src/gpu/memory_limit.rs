//! Having the driver hold a job to its slice of a card. A helper process sets the limit, since that may load the
//! vendor's library.

use super::vendors;
use crate::{
    model::Gpu,
    sys::helper::{self, Helper},
};
use serde::{Deserialize, Serialize};
use std::{io, path::Path, time::Duration};

pub const COMMAND: &str = "__limit-gpu";
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemoryLimit {
    pub(super) vendor: String,
    pub(super) gpu: Gpu,
    pub(super) mib: u64,
}

impl MemoryLimit {
    /// The limit lasts as long as the cgroup, which is one of v2.
    pub fn apply(&self, cgroup: &Path) -> io::Result<()> {
        let helper = Helper::new(COMMAND)
            .arg(serde_json::to_string(self)?)
            .arg(cgroup);
        let answer: Result<(), String> = helper.call(Some(TIMEOUT))?;
        answer.map_err(io::Error::other)
    }
}

pub fn run(limit: &str, cgroup: &str) -> io::Result<()> {
    let MemoryLimit { vendor, gpu, mib } = serde_json::from_slice(limit.as_bytes())?;
    let vendor = vendors::by_name(&vendor).ok_or(io::ErrorKind::InvalidInput)?;
    helper::answer(&(vendor.limit_memory)(&gpu, Path::new(cgroup), mib << 20))
}
