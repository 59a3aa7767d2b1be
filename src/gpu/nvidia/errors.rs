//! What NVML's errors mean. A question that a card or its driver does not support leaves the answer unknown, and is no
//! fault.

use crate::{
    gpu::sample::DriverError,
    model::{FaultKind, GpuFault},
};
use nvml_wrapper::error::NvmlError;

pub fn driver_error(error: NvmlError) -> DriverError {
    match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => DriverError::NoLibrary,
        NvmlError::DriverNotLoaded => DriverError::NotLoaded,
        NvmlError::LibRmVersionMismatch => DriverError::Mismatch,
        other => DriverError::Other(other.to_string()),
    }
}

pub fn fault(error: NvmlError) -> GpuFault {
    match error {
        NvmlError::GpuLost => GpuFault::new(FaultKind::Missing, "has fallen off the bus"),
        NvmlError::ResetRequired => needs_reset(FaultKind::Missing, "needs a reset"),
        other => GpuFault::new(FaultKind::Unreachable, format!("cannot be read ({other})")),
    }
}

pub fn needs_reset(kind: FaultKind, text: &str) -> GpuFault {
    GpuFault::new(kind, text).mended_by(
        "Once its jobs have ended, stop the worker and run `nvidia-smi --gpu-reset`, or reboot.",
    )
}

/// `None` for what an old driver or a modest card cannot tell.
pub fn optional<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    use NvmlError::{FailedToLoadSymbol, FunctionNotFound, NoPermission, NotSupported};
    match answer {
        Err(NotSupported | FailedToLoadSymbol(_) | FunctionNotFound | NoPermission) => Ok(None),
        answer => answer.map(Some),
    }
}
