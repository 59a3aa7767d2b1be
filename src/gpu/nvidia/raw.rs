//! The calls of NVML that the crate `nvml-wrapper` does not wrap, or not well enough.

use nvml_wrapper::{
    Device,
    error::{NvmlError, nvml_sym, nvml_try},
    struct_wrappers::device::ProcessInfo,
};
use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlGpuFabricInfo_t, nvmlGpuFabricInfo_v2_t, nvmlGpuFabricInfoV_t, nvmlMemory_t,
    nvmlProcessInfo_t, nvmlReturn_enum_NVML_ERROR_INSUFFICIENT_SIZE as INSUFFICIENT_SIZE,
    nvmlReturn_t,
};
use std::{
    ffi::{CStr, c_char},
    mem,
};

/// The form of most calls: they take a card and a pointer to their result.
type Call<T> = unsafe extern "C" fn(nvmlDevice_t, *mut T) -> nvmlReturn_t;

/// # Safety
///
/// `call` must be a function of the library that `device` belongs to, and `value` must be valid input for it.
unsafe fn call_with<T>(device: &Device, call: &Call<T>, mut value: T) -> Result<T, NvmlError> {
    // SAFETY: the handle is valid while `device` lives, and the caller vouches for the rest.
    nvml_try(unsafe { call(device.handle(), &raw mut value) })?;
    Ok(value)
}

/// For drivers before 510. Returns the total and the used bytes, where what the driver reserves counts as used.
pub fn memory_v1(device: &Device) -> Result<(u64, u64), NvmlError> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref())?;
    // SAFETY: the struct has only integers, which the call fills in.
    let memory: nvmlMemory_t = unsafe { call_with(device, call, mem::zeroed()) }?;
    Ok((memory.total, memory.used))
}

/// The state and the status of the card's registration with the fabric manager.
pub fn fabric(device: &Device) -> Result<(u8, nvmlReturn_t), NvmlError> {
    let library = device.nvml().lib();
    if let Ok(call) = &library.nvmlDeviceGetGpuFabricInfoV {
        // SAFETY: the struct has only integers. Version 2, which the call is told to fill in, is a prefix of it.
        let answer = unsafe {
            let empty = nvmlGpuFabricInfoV_t {
                version: size_of::<nvmlGpuFabricInfo_v2_t>() as u32 | 2 << 24,
                ..mem::zeroed()
            };
            call_with(device, call, empty)
        };
        if let Ok(info) = answer {
            return Ok((info.state, info.status));
        }
    }
    let call = nvml_sym(library.nvmlDeviceGetGpuFabricInfo.as_ref())?;
    // SAFETY: the struct has only integers, which the call fills in.
    let info: nvmlGpuFabricInfo_t = unsafe { call_with(device, call, mem::zeroed()) }?;
    Ok((info.state, info.status))
}

/// The ids of a MIG device's GPU instance and compute instance.
pub fn instance_ids(device: &Device) -> Result<(u32, u32), NvmlError> {
    let library = device.nvml().lib();
    let of_gpu = nvml_sym(library.nvmlDeviceGetGpuInstanceId.as_ref())?;
    let of_compute = nvml_sym(library.nvmlDeviceGetComputeInstanceId.as_ref())?;
    // SAFETY: each call fills in one integer.
    unsafe {
        Ok((
            call_with(device, of_gpu, 0)?,
            call_with(device, of_compute, 0)?,
        ))
    }
}

/// In bytes. The call that sets limits reads only the first three fields.
#[repr(C)]
struct MemoryLimits {
    cgroup: *const c_char,
    soft: u64,
    hard: u64,
    used: u64,
}

const SET_LIMITS: &str = "nvmlDeviceSetMemoryLimits_v1";
const GET_LIMITS: &str = "nvmlDeviceGetMemoryLimits_v1";

/// # Safety
///
/// `F` must be the type of the library's function of this name.
unsafe fn look_up<F: Copy>(device: &Device, name: &str) -> Result<F, NvmlError> {
    // SAFETY: the caller vouches for the type, and the library stays loaded as long as `device` lives.
    let symbol = unsafe { device.nvml().lib().__library.get::<F>(name.as_bytes()) };
    symbol
        .map(|call| *call)
        .map_err(|_| NvmlError::FunctionNotFound)
}

/// These calls came with driver 615, and the bindings lack them.
fn limits_call(device: &Device, name: &str) -> Result<Call<MemoryLimits>, NvmlError> {
    // SAFETY: both calls have this signature.
    unsafe { look_up(device, name) }
}

fn call_on_limits(device: &Device, name: &str, cgroup: &CStr, hard: u64) -> Result<(), NvmlError> {
    // A soft limit would reserve memory, and stay with the cgroup's ancestors unless it were cleared.
    let limits = MemoryLimits {
        cgroup: cgroup.as_ptr(),
        soft: 0,
        hard,
        used: 0,
    };
    // SAFETY: the path outlives the call.
    unsafe { call_with(device, &limits_call(device, name)?, limits) }.map(drop)
}

pub fn can_limit_memory(device: &Device) -> bool {
    let is_refused = || {
        let answer = call_on_limits(device, GET_LIMITS, c"/sys/fs/cgroup", 0);
        matches!(
            answer,
            Err(NvmlError::NotSupported | NvmlError::NoPermission)
        )
    };
    limits_call(device, SET_LIMITS).is_ok() && !is_refused()
}

pub fn limit_memory(device: &Device, cgroup: &CStr, bytes: u64) -> Result<(), NvmlError> {
    call_on_limits(device, SET_LIMITS, cgroup, bytes)
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProcessList {
    Compute,
    ThroughMps,
    Graphics,
}

impl ProcessList {
    fn name(self) -> &'static str {
        match self {
            ProcessList::Compute => "Compute",
            ProcessList::ThroughMps => "MPSCompute",
            ProcessList::Graphics => "Graphics",
        }
    }
}

/// One of the driver's lists of processes. The crate first asks for their number without a buffer, and sees none if a
/// library answers that with success.
pub fn processes(
    device: &Device,
    list: ProcessList,
    version: u8,
) -> Result<Vec<ProcessInfo>, NvmlError> {
    type List =
        unsafe extern "C" fn(nvmlDevice_t, *mut u32, *mut nvmlProcessInfo_t) -> nvmlReturn_t;
    // SAFETY: each list has this signature, in versions 2 and 3.
    let call: List = unsafe {
        look_up(
            device,
            &format!("nvmlDeviceGet{}RunningProcesses_v{version}", list.name()),
        )
    }?;
    for room in [64, 4096] {
        let mut count = room;
        // SAFETY: the struct has only integers, and `count` tells the call how many of them the buffer holds.
        let (status, mut found) = unsafe {
            let mut found = vec![mem::zeroed(); room as usize];
            (
                call(device.handle(), &raw mut count, found.as_mut_ptr()),
                found,
            )
        };
        if status != INSUFFICIENT_SIZE {
            nvml_try(status)?;
            found.truncate(count as usize);
            return Ok(found.into_iter().map(ProcessInfo::from).collect());
        }
    }
    Err(NvmlError::InsufficientSize(None))
}
