//! The memory, load and processes of a card or of a MIG instance.

use super::{
    errors::optional,
    raw::{self, ProcessList},
};
use crate::{
    gpu::{
        outside_use::negligible_mib,
        sample::{CardSample, GpuProcess},
    },
    model::SliceMode,
};
use nvml_wrapper::{
    Device, enums::device::UsedGpuMemory, error::NvmlError, struct_wrappers::device::ProcessInfo,
};
use std::time::Duration;

/// The driver samples each process about once a second, and leaves out those that did nothing.
const UTILIZATION_WINDOW: Duration = Duration::from_secs(2);
/// An estimate of the driver's own memory is rounded up to this, so that it does not flicker.
const RESERVE_STEP_MIB: u64 = 64;

pub fn read(device: &Device, sample: &mut CardSample) -> Result<(), NvmlError> {
    // Memory comes before the processes, so that one which has just begun is not taken for an unseen one.
    read_memory(device, sample)?;
    sample.processes = processes(device)?;
    if sample.gpu.unified_memory {
        sample.used_memory_mib = sample.memory_of_processes_mib();
    } else if sample.gpu.reserved_memory_mib.is_none() && sample.processes.is_empty() {
        // An old driver counts its own memory as used, so an empty card shows how much that is.
        let used_mib = sample.used_memory_mib;
        sample.gpu.reserved_memory_mib = used_mib
            .filter(|&mib| mib <= negligible_mib(sample.gpu.memory_mib))
            .map(|mib| mib.next_multiple_of(RESERVE_STEP_MIB));
    }
    // An instance has neither load nor power of its own.
    if !sample.gpu.is_instance() {
        sample.utilization = optional(device.utilization_rates())?.map(|rates| rates.gpu);
        // The rest is not needed to run jobs, so a card that refuses it is not sick.
        sample.milliwatts = device.power_usage().ok();
        read_utilizations(device, &mut sample.processes);
    }
    sample.is_measured = true;
    Ok(())
}

fn read_memory(device: &Device, sample: &mut CardSample) -> Result<(), NvmlError> {
    let newer = device.memory_info();
    let (total, used) = match (&newer, newer.is_err().then(|| raw::memory_v1(device))) {
        (Ok(memory), _) => {
            sample.gpu.reserved_memory_mib = Some(memory.reserved.div_ceil(1 << 20));
            (memory.total, memory.used)
        }
        (_, Some(Ok(older))) => older,
        // This is how a GPU answers that uses the box's RAM.
        (Err(NvmlError::NotSupported), _) | (_, Some(Err(NvmlError::NotSupported))) => {
            sample.gpu.unified_memory = true;
            sample.gpu.slices = SliceMode::Watched;
            return Ok(());
        }
        _ => return optional(newer).map(drop),
    };
    sample.gpu.memory_mib = Some(total >> 20);
    sample.used_memory_mib = Some(used >> 20);
    Ok(())
}

fn listed(device: &Device, list: ProcessList) -> Result<Vec<ProcessInfo>, NvmlError> {
    // A driver before 510 has only version 2.
    for version in [3, 2] {
        match optional(raw::processes(device, list, version)) {
            Ok(Some(found)) => return Ok(found),
            Err(error) if list != ProcessList::ThroughMps => return Err(error),
            _ => {}
        }
    }
    Ok(Vec::new())
}

fn processes(device: &Device) -> Result<Vec<GpuProcess>, NvmlError> {
    let mut processes: Vec<GpuProcess> = Vec::new();
    for list in [
        ProcessList::Compute,
        ProcessList::ThroughMps,
        ProcessList::Graphics,
    ] {
        let computes = list != ProcessList::Graphics;
        for info in listed(device, list)? {
            let memory_mib = match info.used_gpu_memory {
                UsedGpuMemory::Used(bytes) => Some(bytes >> 20),
                UsedGpuMemory::Unavailable => None,
            };
            match processes.iter_mut().find(|known| known.pid == info.pid) {
                // Each list gives all that the process has.
                Some(known) => {
                    known.memory_mib = known.memory_mib.max(memory_mib);
                    known.draws |= !computes;
                }
                None => processes.push(GpuProcess {
                    pid: info.pid,
                    memory_mib,
                    computes,
                    draws: !computes,
                    ..GpuProcess::default()
                }),
            }
        }
    }
    Ok(processes)
}

fn read_utilizations(device: &Device, processes: &mut [GpuProcess]) {
    if processes.is_empty() {
        return;
    }
    let since = (jiff::Timestamp::now() - UTILIZATION_WINDOW).as_microsecond();
    let samples = match device.process_utilization_stats(since.unsigned_abs()) {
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
