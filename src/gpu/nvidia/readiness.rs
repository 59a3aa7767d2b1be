//! What would stop a new CUDA program although NVML works: a card that awaits recovery, the fabric manager, and UVM.

use super::{
    errors::{needs_reset, optional},
    raw,
};
use crate::{
    gpu::pci,
    model::{FaultKind, GpuFault},
    sys::{places, process_info},
};
use nvml_wrapper::{
    Device, enums::device::SampleValue, error::NvmlError, structs::device::FieldId,
};
use std::{
    fs::File,
    io,
    process::{Command, Stdio},
};

pub const PCI_ID: &str = "0x10de";
const NVSWITCH_CLASS: &str = "0x0680";
const RECOVERY_ACTION: FieldId = FieldId(230);
const UVM: &str = "/dev/nvidia-uvm";

/// From what the driver says must be done to the card. It changes back by itself once that is done.
pub fn recovery_fault(device: &Device) -> Result<Option<GpuFault>, NvmlError> {
    let fields = match optional(device.field_values_for(&[RECOVERY_ACTION])) {
        // A driver before 565 does not know the field.
        Err(NvmlError::InvalidArg) => None,
        answer => answer?,
    };
    let field = fields.and_then(|fields| fields.into_iter().next()?.ok());
    let action = match field.and_then(|field| field.value.ok()) {
        Some(SampleValue::U32(action)) => action.into(),
        Some(SampleValue::U64(action)) => action,
        Some(SampleValue::I64(action)) => action.unsigned_abs(),
        _ => 0,
    };
    Ok(match action {
        0 => None,
        1 => Some(needs_reset(FaultKind::Missing, "needs a reset")),
        2 => Some(GpuFault::new(FaultKind::Missing, "needs a reboot").mended_by("Reboot.")),
        // With these, what runs already may finish.
        _ => Some(needs_reset(
            FaultKind::Unreachable,
            &format!("must be drained and reset (recovery action {action})"),
        )),
    })
}

/// Whether the box has NVSwitches, and their daemon does not run. Cards before Hopper cannot say that themselves.
pub fn lacks_fabric_manager() -> bool {
    let has_switches = pci::scan()
        .iter()
        .any(|device| device.vendor_id == PCI_ID && device.class.starts_with(NVSWITCH_CLASS));
    has_switches && process_info::runs_on_host("nv-fabricmanager") == Some(false)
}

pub fn fabric_fault(device: &Device, lacks_manager: bool) -> Option<GpuFault> {
    const UNSUPPORTED: u8 = 0;
    const COMPLETED: u8 = 3;
    const SUCCESS: u32 = 0;
    const NOT_SUPPORTED: u32 = 3;
    let text = match raw::fabric(device) {
        Ok((COMPLETED, SUCCESS | NOT_SUPPORTED)) => return None,
        Ok((COMPLETED, status)) => format!("was refused by the fabric manager (error {status})"),
        Ok((UNSUPPORTED, _)) | Err(_) if !lacks_manager => return None,
        _ => "waits for the fabric manager".to_string(),
    };
    Some(GpuFault::new(FaultKind::Unreachable, text).mended_by(
        "Start nvidia-fabricmanager.service, in the driver's own version, and read its log.",
    ))
}

/// CUDA needs UVM wherever the kernel has NVIDIA's driver, except on a Jetson, which computes through nvgpu.
fn open_uvm() -> io::Result<()> {
    if places::sysfs("module/nvidia").exists() && !places::sysfs("module/nvgpu").exists() {
        File::options().read(true).write(true).open(UVM)?;
    }
    Ok(())
}

/// UVM is loaded at its first use, and a job may lack the rights for that.
pub fn load_uvm() {
    if open_uvm().is_err() {
        let mut loader = Command::new("nvidia-modprobe");
        loader.args(["-u", "-c", "0"]);
        _ = loader.stdin(Stdio::null()).stdout(Stdio::null()).status();
    }
}

/// After one fatal error, UVM cannot be opened until a reboot.
pub fn uvm_fault() -> Option<GpuFault> {
    let error = open_uvm().err()?;
    let mend = if error.kind() == io::ErrorKind::NotFound {
        "Install nvidia-modprobe, or run `nvidia-modprobe -u -c 0` as root."
    } else {
        "See `dmesg`, and reboot."
    };
    let text = format!("cannot run CUDA, since {UVM} does not open: {error}");
    Some(GpuFault::new(FaultKind::Unreachable, text).mended_by(mend))
}
