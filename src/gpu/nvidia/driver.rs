//! Loading NVML, and what concerns all cards at once.

use super::{
    card::NvmlCard,
    errors::{driver_error, fault},
    raw,
    readiness::{self, lacks_fabric_manager},
    xid::XidInbox,
};
use crate::{
    gpu::{
        sample::DriverError,
        vendor::{Card, Driver},
    },
    model::{Gpu, GpuFault},
};
use nvml_wrapper::Nvml;
use std::{ffi::CString, os::unix::ffi::OsStrExt, path::Path};

struct NvmlDriver {
    nvml: &'static Nvml,
    card_count: u32,
    lacks_fabric_manager: bool,
    xids: XidInbox,
}

pub fn open() -> Result<Box<dyn Driver>, DriverError> {
    let nvml = Nvml::init().map_err(driver_error)?;
    let card_count = nvml.device_count().map_err(driver_error)?;
    readiness::load_uvm();
    Ok(Box::new(NvmlDriver {
        // Threads that hang in the driver keep it until the process ends.
        nvml: Box::leak(Box::new(nvml)),
        card_count,
        lacks_fabric_manager: lacks_fabric_manager(),
        xids: XidInbox::default(),
    }))
}

impl Driver for NvmlDriver {
    fn card_count(&self) -> u32 {
        self.card_count
    }

    fn open_card(&self, index: u32) -> Result<Box<dyn Card>, GpuFault> {
        let xids = self.xids.clone();
        let card = NvmlCard::open(self.nvml, index, xids, self.lacks_fabric_manager);
        Ok(Box::new(card.map_err(fault)?))
    }

    fn fault_of_all_cards(&self) -> Option<GpuFault> {
        readiness::uvm_fault()
    }
}

pub fn limit_memory(gpu: &Gpu, cgroup: &Path, bytes: u64) -> Result<(), String> {
    let limit = || -> anyhow::Result<()> {
        let nvml = Nvml::init()?;
        let cgroup = CString::new(cgroup.as_os_str().as_bytes())?;
        for index in 0..nvml.device_count()? {
            if let Ok(device) = nvml.device_by_index(index)
                && device.uuid().ok() == gpu.uuid
            {
                return Ok(raw::limit_memory(&device, &cgroup, bytes)?);
            }
        }
        anyhow::bail!("the driver does not offer the card")
    };
    limit().map_err(|error| error.to_string())
}
