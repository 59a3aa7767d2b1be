//! One physical card: which it is, the instances that it may be split into, and a sample of each.

use super::{
    errors::{fault, optional},
    mig::{self, Instance},
    raw, readiness, usage,
    xid::{XidInbox, XidListener},
};
use crate::{
    gpu::{device_filter, names, sample::CardSample, vendor::Card},
    model::{FaultKind, Gpu, GpuFault, SliceMode},
};
use nix::sched::CpuSet;
use nvml_wrapper::{Device, Nvml, enum_wrappers::device::ComputeMode, error::NvmlError};

/// A card is /dev/nvidiaN, with this major and the minor N.
pub const MAJOR: u32 = 195;

pub struct NvmlCard {
    device: Device<'static>,
    /// What does not change while the card is open.
    facts: CardSample,
    /// Set in MIG mode. A change of the instances is seen when the card is next opened.
    instances: Option<Vec<Instance>>,
    xids: XidListener,
    lacks_fabric_manager: bool,
}

impl NvmlCard {
    pub fn open(
        nvml: &'static Nvml,
        index: u32,
        inbox: XidInbox,
        lacks_fabric_manager: bool,
    ) -> Result<NvmlCard, NvmlError> {
        let device = nvml.device_by_index(index)?;
        let model = device.name()?;
        let pci_address = optional(device.pci_info())?
            .map(|pci| format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device));
        // A GPU that is part of the processor may have no UUID.
        let uuid = optional(device.uuid())?.unwrap_or(format!("GPU-integrated-{index}"));
        let minor = optional(device.minor_number())?;
        let file = minor.map(|minor| device_filter::Device {
            major: MAJOR,
            minor,
        });
        let slices = if raw::can_limit_memory(&device) {
            SliceMode::Limited
        } else {
            SliceMode::Watched
        };
        let facts = CardSample {
            gpu: Gpu {
                index,
                kind: names::short_name(&model),
                model: Some(model),
                uuid: Some(uuid.clone()),
                minor,
                pci_address,
                slices,
                ..Gpu::default()
            },
            number: index,
            devices: file.into_iter().collect(),
            near_cores: near_cores(&device),
            ..CardSample::default()
        };
        Ok(NvmlCard {
            instances: mig::instances(&device, &facts)?,
            xids: XidListener::start(&device, uuid, inbox),
            device,
            facts,
            lacks_fabric_manager,
        })
    }

    /// What keeps new jobs from the whole card, other than an error of NVML.
    fn readiness_fault(&self) -> Result<Option<GpuFault>, NvmlError> {
        let fault = readiness::recovery_fault(&self.device)?;
        if fault.is_some() {
            return Ok(fault);
        }
        Ok(readiness::fabric_fault(
            &self.device,
            self.lacks_fabric_manager,
        ))
    }

    fn read_whole(&self, sample: &mut CardSample) -> Result<Option<GpuFault>, NvmlError> {
        usage::read(&self.device, sample)?;
        let mode = optional(self.device.compute_mode())?;
        if mode == Some(ComputeMode::Prohibited) {
            let index = sample.gpu.index;
            let text = "is in the compute mode Prohibited";
            return Ok(Some(
                GpuFault::new(FaultKind::Unreachable, text)
                    .mended_by(format!("Run `nvidia-smi -i {index} -c DEFAULT`.")),
            ));
        }
        sample.allows_one_context = mode.is_some_and(|mode| mode != ComputeMode::Default);
        if sample.allows_one_context {
            sample.gpu.slices = SliceMode::None;
        }
        Ok(None)
    }
}

impl Card for NvmlCard {
    fn sample(&self) -> Vec<CardSample> {
        let mut samples = Vec::new();
        let mut add = |facts: &CardSample, read: &dyn Fn(&mut CardSample) -> Result<_, _>| {
            let mut sample = facts.clone();
            sample.gpu.fault = read(&mut sample).unwrap_or_else(|error| Some(fault(error)));
            samples.push(sample);
        };
        let xids = self.xids.take();
        match self.instances.as_deref() {
            None => add(&self.facts, &|sample| self.read_whole(sample)),
            Some([]) => add(&self.facts, &|sample| Ok(Some(mig::no_instances(sample)))),
            Some(instances) => {
                for Instance { device, facts } in instances {
                    add(facts, &|sample| usage::read(device, sample).map(|()| None));
                }
            }
        }
        let of_card = self
            .readiness_fault()
            .unwrap_or_else(|error| Some(fault(error)));
        for sample in &mut samples {
            sample.error_codes = xids.clone();
            if sample.gpu.fatal_fault().is_none() && of_card.is_some() {
                sample.gpu.fault = of_card.clone();
            }
        }
        samples
    }
}

fn near_cores(device: &Device) -> Vec<usize> {
    let bits = libc::c_ulong::BITS as usize;
    let mask = device
        .cpu_affinity(CpuSet::count() / bits)
        .unwrap_or_default();
    (0..mask.len() * bits)
        .filter(|core| mask[core / bits] >> (core % bits) & 1 == 1)
        .collect()
}
