//! The GPUs that KFD offers, less those that are part of a processor.

use super::files;
use crate::sys::{folders, places};
use std::{collections::BTreeMap, path::PathBuf};

/// No card that ROCm computes on has so little, and an integrated GPU has this much by default at most.
const LARGEST_USUAL_CARVE_OUT: u64 = 2 << 30;

#[derive(Clone)]
pub struct KfdGpu {
    /// Among all of KFD's GPUs, as ROCm numbers them.
    pub number: u32,
    pub node_dir: PathBuf,
    /// Its folder in sysfs, with its memory and its sensors.
    pub device_dir: PathBuf,
    pub pci_address: String,
    pub render_minor: u32,
    pub properties: BTreeMap<String, u64>,
    /// Its place among the GPUs that an admin has split its card into.
    pub partition: Option<usize>,
}

/// `None` if the driver is not loaded.
pub fn discrete_gpus() -> Option<Vec<KfdGpu>> {
    let nodes = places::sysfs("class/kfd/kfd/topology/nodes");
    if !nodes.exists() {
        return None;
    }
    let mut ids: Vec<u32> = folders::names_in(&nodes);
    ids.sort_unstable();
    let mut gpus: Vec<KfdGpu> = Vec::new();
    for id in ids {
        gpus.extend(read_gpu(nodes.join(id.to_string()), gpus.len() as u32));
    }
    let addresses: Vec<String> = gpus.iter().map(|gpu| gpu.pci_address.clone()).collect();
    for (position, gpu) in gpus.iter_mut().enumerate() {
        let on_its_card = |addresses: &[String]| {
            addresses
                .iter()
                .filter(|at| **at == gpu.pci_address)
                .count()
        };
        if on_its_card(&addresses) > 1 {
            gpu.partition = Some(on_its_card(&addresses[..position]));
            // Only the first partition's own folder has the card's files.
            gpu.device_dir = places::sysfs(&format!("bus/pci/devices/{}", gpu.pci_address));
        }
    }
    gpus.retain(|gpu| !gpu.is_integrated());
    Some(gpus)
}

/// `None` for a node that is a CPU.
fn read_gpu(node_dir: PathBuf, number: u32) -> Option<KfdGpu> {
    let properties = files::properties(&node_dir)?;
    let property = |name: &str| properties.get(name).copied().unwrap_or(0);
    if property("simd_count") == 0 {
        return None;
    }
    let render_minor = property("drm_render_minor").try_into().ok()?;
    let location = property("location_id");
    Some(KfdGpu {
        number,
        node_dir,
        device_dir: places::sysfs(&format!("class/drm/renderD{render_minor}/device")),
        pci_address: format!(
            "{:04x}:{:02x}:{:02x}.0",
            property("domain"),
            location >> 8 & 0xff,
            location >> 3 & 0x1f
        ),
        render_minor,
        properties,
        partition: None,
    })
}

impl KfdGpu {
    pub fn property(&self, name: &str) -> u64 {
        self.properties.get(name).copied().unwrap_or(0)
    }

    /// The memory of the whole card.
    pub fn vram_bytes(&self) -> Option<u64> {
        files::number(self.device_dir.join("mem_info_vram_total"))
    }

    /// The memory that KFD lets programs have on this GPU.
    pub fn bank_bytes(&self) -> Option<u64> {
        let bank = files::properties(&self.node_dir.join("mem_banks/0"))?;
        bank.get("size_in_bytes").copied()
    }

    /// sysfs has no flag for it, and which of these signs shows depends on the kernel.
    fn is_integrated(&self) -> bool {
        let sensor = files::sensor(&self.device_dir, "in1_label");
        let measures_northbridge = sensor.is_some_and(|label| label == "vddnb");
        let Some(vram) = self.vram_bytes() else {
            return measures_northbridge;
        };
        let computes_in_ram = self.bank_bytes().is_some_and(|bank| bank / 2 >= vram);
        let has_memory_chips = self.device_dir.join("mem_info_vram_vendor").exists();
        measures_northbridge
            || computes_in_ram
            || (!has_memory_chips && vram <= LARGEST_USUAL_CARVE_OUT)
    }
}
