//! Asking NVML about the cards. A question that a card or its driver does not support leaves the answer unknown, and is
//! no fault.

use crate::{
    gpu::{
        sample::{CardSample, DriverError, GpuProcess},
        vendor::{Card, Driver},
    },
    model::{FaultKind, Gpu, GpuFault, short_gpu_name},
};
use nix::sched::CpuSet;
use nvml_wrapper::{
    Device, EventSet, Nvml,
    bitmasks::event::EventTypes,
    enums::{device::UsedGpuMemory, event::XidError},
    error::NvmlError,
    struct_wrappers::device::ProcessInfo,
};
use std::time::Duration;

/// The driver samples each process about once a second, and leaves out those that did nothing.
const UTILIZATION_WINDOW: Duration = Duration::from_secs(2);
/// A card that floods the log is not listened to for ever.
const MAX_XIDS_PER_SAMPLE: usize = 256;

struct NvmlDriver {
    nvml: &'static Nvml,
    card_count: u32,
}

struct NvmlCard {
    device: Device<'static>,
    gpu: Gpu,
    near_cores: Vec<usize>,
    events: Option<EventSet<'static>>,
}

pub fn open() -> Result<Box<dyn Driver>, DriverError> {
    let nvml = Nvml::init().map_err(driver_error)?;
    let card_count = nvml.device_count().map_err(driver_error)?;
    // Threads that hang in the driver keep it until the process ends.
    let nvml = Box::leak(Box::new(nvml));
    Ok(Box::new(NvmlDriver { nvml, card_count }))
}

fn driver_error(error: NvmlError) -> DriverError {
    match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => DriverError::NoLibrary,
        NvmlError::DriverNotLoaded => DriverError::NotLoaded,
        NvmlError::LibRmVersionMismatch => DriverError::Mismatch,
        other => DriverError::Other(other.to_string()),
    }
}

fn fault(error: NvmlError) -> GpuFault {
    let (kind, text) = match error {
        NvmlError::GpuLost => (FaultKind::Missing, "has fallen off the bus".to_string()),
        NvmlError::ResetRequired => (FaultKind::Missing, "needs a reset".to_string()),
        other => (FaultKind::Unreachable, format!("cannot be read ({other})")),
    };
    GpuFault { kind, text }
}

/// `None` for what an old driver or a modest card cannot tell.
fn optional<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    use NvmlError::{FailedToLoadSymbol, FunctionNotFound, NoPermission, NotSupported};
    match answer {
        Err(NotSupported | FailedToLoadSymbol(_) | FunctionNotFound | NoPermission) => Ok(None),
        answer => answer.map(Some),
    }
}

impl Driver for NvmlDriver {
    fn card_count(&self) -> u32 {
        self.card_count
    }

    fn open_card(&self, index: u32) -> Result<Box<dyn Card>, GpuFault> {
        Ok(Box::new(NvmlCard::open(self.nvml, index).map_err(fault)?))
    }
}

impl Card for NvmlCard {
    fn sample(&self, sample: &mut CardSample) -> Result<(), GpuFault> {
        sample.gpu = self.gpu.clone();
        sample.near_cores = self.near_cores.clone();
        sample.error_codes = self.take_xids();
        let mig_mode = optional(self.device.mig_mode()).map_err(fault)?;
        if mig_mode.is_some_and(|mode| mode.current != 0) {
            return Err(GpuFault {
                kind: FaultKind::Unsupported,
                text: "is in MIG mode, which is not supported".to_string(),
            });
        }
        self.read_use(sample).map_err(fault)
    }
}

impl NvmlCard {
    fn open(nvml: &'static Nvml, index: u32) -> Result<NvmlCard, NvmlError> {
        let device = nvml.device_by_index(index)?;
        let model = device.name()?;
        let pci_address = optional(device.pci_info())?
            .map(|pci| format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device));
        let gpu = Gpu {
            index,
            kind: short_gpu_name(&model),
            model: Some(model),
            uuid: Some(device.uuid()?),
            minor: optional(device.minor_number())?,
            pci_address,
            ..Gpu::default()
        };
        let bits = libc::c_ulong::BITS as usize;
        let mask = device
            .cpu_affinity(CpuSet::count() / bits)
            .unwrap_or_default();
        let near_cores = (0..mask.len() * bits)
            .filter(|core| mask[core / bits] >> (core % bits) & 1 == 1)
            .collect();
        let listen = |set| {
            device
                .register_events(EventTypes::CRITICAL_XID_ERROR, set)
                .ok()
        };
        let events = nvml.create_event_set().ok().and_then(listen);
        Ok(NvmlCard {
            device,
            gpu,
            near_cores,
            events,
        })
    }

    fn take_xids(&self) -> Vec<u64> {
        std::iter::from_fn(|| self.events.as_ref()?.wait(0).ok())
            .take(MAX_XIDS_PER_SAMPLE)
            .filter_map(|event| match event.event_data? {
                XidError::Value(xid) => Some(xid),
                XidError::Unknown => None,
            })
            .collect()
    }

    fn read_use(&self, sample: &mut CardSample) -> Result<(), NvmlError> {
        let device = &self.device;
        // Memory comes before the processes, so that one which has just begun is not taken for an unseen one.
        if let Some(memory) = optional(device.memory_info())? {
            sample.gpu.memory_mib = Some(memory.total >> 20);
            sample.used_memory_mib = Some(memory.used >> 20);
        }
        sample.utilization = optional(device.utilization_rates())?.map(|rates| rates.gpu);
        sample.processes = self.processes()?;
        // The rest is for accounting alone, so a card that refuses it is not sick.
        sample.milliwatts = device.power_usage().ok();
        if sample.processes.len() > 1 {
            self.read_utilizations(&mut sample.processes);
        }
        Ok(())
    }

    fn processes(&self) -> Result<Vec<GpuProcess>, NvmlError> {
        let device = &self.device;
        // An old driver has only the calls that end in v2.
        let computing = match optional(device.running_compute_processes())? {
            None => optional(device.running_compute_processes_v2())?,
            found => found,
        };
        let through_mps = device.mps_running_compute_processes().ok();
        let drawing = match optional(device.running_graphics_processes())? {
            None => optional(device.running_graphics_processes_v2())?,
            found => found,
        };
        let mut processes: Vec<GpuProcess> = Vec::new();
        for (list, computes) in [(computing, true), (through_mps, true), (drawing, false)] {
            for info in list.unwrap_or_default() {
                if processes.iter().all(|process| process.pid != info.pid) {
                    processes.push(to_process(&info, computes));
                }
            }
        }
        Ok(processes)
    }

    fn read_utilizations(&self, processes: &mut [GpuProcess]) {
        let since = (jiff::Timestamp::now() - UTILIZATION_WINDOW).as_microsecond();
        let samples = match self.device.process_utilization_stats(since.unsigned_abs()) {
            Ok(samples) => samples,
            Err(NvmlError::NotFound) => Vec::new(),
            Err(_) => return,
        };
        for process in processes {
            let latest = samples
                .iter()
                .filter(|sample| sample.pid == process.pid)
                .max_by_key(|sample| sample.timestamp);
            process.utilization = Some(latest.map_or(0, |sample| sample.sm_util));
        }
    }
}

fn to_process(info: &ProcessInfo, computes: bool) -> GpuProcess {
    GpuProcess {
        pid: info.pid,
        memory_mib: match info.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Some(bytes >> 20),
            UsedGpuMemory::Unavailable => None,
        },
        computes,
        ..GpuProcess::default()
    }
}
