//! The MIG instances that an admin has split a card into, and the device files that each needs.

use super::{errors::optional, raw};
use crate::{
    gpu::{device_filter, sample::CardSample},
    model::{FaultKind, Gpu, GpuFault, SliceMode},
};
use nvml_wrapper::{Device, error::NvmlError};
use std::{fs, ops::Range};

/// Those of /dev/nvidia-caps: 3 for the whole driver, and 135 for each of 32 cards.
pub const CAPABILITY_MINORS: Range<u32> = 0..4323;

pub struct Instance {
    pub device: Device<'static>,
    pub facts: CardSample,
}

/// `None` unless the card is in MIG mode.
pub fn instances(
    card: &Device<'static>,
    card_facts: &CardSample,
) -> Result<Option<Vec<Instance>>, NvmlError> {
    if optional(card.mig_mode())?.is_none_or(|mode| mode.current == 0) {
        return Ok(None);
    }
    let mut instances = Vec::new();
    for slot in 0..optional(card.mig_device_count())?.unwrap_or(0) {
        let device = match card.mig_device_by_index(slot) {
            Err(NvmlError::NotFound | NvmlError::NoPermission) => continue,
            found => found?,
        };
        let model = device.name()?;
        let mut facts = CardSample {
            gpu: Gpu {
                kind: profile(&model),
                model: Some(model),
                uuid: Some(device.uuid()?),
                parent_uuid: card_facts.gpu.uuid.clone(),
                slices: SliceMode::None,
                ..card_facts.gpu.clone()
            },
            ..card_facts.clone()
        };
        if let Some(card_minor) = facts.gpu.minor
            && let Some(ids) = optional(raw::instance_ids(&device))?
        {
            let capabilities = capability_devices(card_minor, ids);
            facts.devices.extend(capabilities.into_iter().flatten());
        }
        instances.push(Instance { device, facts });
    }
    Ok(Some(instances))
}

pub fn no_instances(sample: &CardSample) -> GpuFault {
    let index = sample.gpu.index;
    GpuFault::new(
        FaultKind::Unsupported,
        "is in MIG mode and has no instances",
    )
    .mended_by(format!(
        "Make some with `nvidia-smi mig -i {index} -cgi PROFILE -C`. Or stop the worker, run \
         `nvidia-smi -i {index} -mig 0`, and start it again."
    ))
}

/// `1g.10gb` for "NVIDIA A100-SXM4-80GB MIG 1g.10gb". A type cannot have the `+` of `1g.10gb+me`.
fn profile(model: &str) -> String {
    let last_word = model.rsplit(' ').next().unwrap_or_default();
    last_word.to_ascii_lowercase().replace('+', "-")
}

/// The two files of /dev/nvidia-caps that open an instance.
fn capability_devices(card: u32, (gpu, compute): (u32, u32)) -> Option<[device_filter::Device; 2]> {
    let majors = fs::read_to_string("/proc/devices").ok()?;
    let minors = fs::read_to_string("/proc/driver/nvidia-caps/mig-minors").ok()?;
    let major = majors
        .lines()
        .find_map(|line| line.strip_suffix(" nvidia-caps")?.trim().parse().ok())?;
    let device = |name: String| {
        let mut lines = minors.lines();
        let minor = lines.find_map(|line| line.strip_prefix(&name)?.trim().parse().ok())?;
        Some(device_filter::Device { major, minor })
    };
    Some([
        device(format!("gpu{card}/gi{gpu}/access"))?,
        device(format!("gpu{card}/gi{gpu}/ci{compute}/access"))?,
    ])
}
