//! One AMD card: its memory, its load, and the processes that compute on it.

use super::{files, model_name, topology::KfdGpu};
use crate::{
    gpu::{
        device_filter::Device,
        names,
        sample::{CardSample, GpuProcess},
        vendor::Card,
    },
    model::{FaultKind, Gpu, GpuFault, IndexSet, SliceMode},
    sys::{cgroup, folders, places},
};
use std::path::Path;

/// Of the files in /dev/dri.
pub const DRM_MAJOR: u32 = 226;

pub struct AmdCard {
    kfd: KfdGpu,
    /// What does not change while the card is open.
    facts: CardSample,
}

impl AmdCard {
    pub fn open(kfd: KfdGpu, index: u32) -> AmdCard {
        let read = |name: &str| files::text(kfd.device_dir.join(name));
        let model = model_name::of(&kfd);
        let uuid = match (kfd.property("unique_id"), kfd.partition) {
            (id @ 1.., None) => format!("GPU-{id:016x}"),
            (_, partition) => format!("AMD-{}-{}", kfd.pci_address, partition.unwrap_or(0)),
        };
        let bytes = if kfd.partition.is_some() {
            kfd.bank_bytes()
        } else {
            kfd.vram_bytes().or(kfd.bank_bytes())
        };
        let slices = if kfd.partition.is_none() && dmem_region(&kfd.pci_address).is_some() {
            SliceMode::Limited
        } else {
            SliceMode::Watched
        };
        let near_cores = read("local_cpulist").and_then(|list| list.parse::<IndexSet>().ok());
        let near_cores = near_cores.iter().flat_map(IndexSet::iter);
        let facts = CardSample {
            gpu: Gpu {
                index,
                kind: names::short_name(&model),
                model: Some(model),
                uuid: Some(uuid),
                minor: Some(kfd.render_minor),
                pci_address: Some(kfd.pci_address.clone()),
                memory_mib: bytes.map(|bytes| bytes >> 20),
                slices,
                ..Gpu::default()
            },
            number: kfd.number,
            devices: vec![Device {
                major: DRM_MAJOR,
                minor: kfd.render_minor,
            }],
            near_cores: near_cores.map(|core| core as usize).collect(),
            has_unlisted_desktop: read("boot_vga").is_some_and(|flag| flag == "1"),
            ..CardSample::default()
        };
        AmdCard { kfd, facts }
    }

    /// KFD has a file for each of a process's cards, used or not.
    fn processes(&self) -> Option<Vec<GpuProcess>> {
        let gpu_id = files::number(self.kfd.node_dir.join("gpu_id"))?;
        let all = places::sysfs("class/kfd/kfd/proc");
        let mut pids: Vec<u32> = folders::names_in(&all);
        pids.sort_unstable();
        let mut processes = Vec::new();
        for pid in pids {
            if let Some(bytes @ 1..) = files::number(all.join(format!("{pid}/vram_{gpu_id}"))) {
                processes.push(GpuProcess {
                    pid,
                    memory_mib: Some(bytes.div_ceil(1 << 20)),
                    computes: true,
                    ..GpuProcess::default()
                });
            }
        }
        Some(processes)
    }
}

impl Card for AmdCard {
    fn sample(&self) -> Vec<CardSample> {
        let mut sample = self.facts.clone();
        if !self.kfd.node_dir.exists() {
            sample.gpu.fault = Some(GpuFault::new(FaultKind::Missing, "is missing"));
            return vec![sample];
        }
        sample.is_measured = true;
        let device = &self.kfd.device_dir;
        let used_bytes = files::number(device.join("mem_info_vram_used"));
        sample.processes = self.processes().unwrap_or_default();
        // The card's own figures cover all of its partitions.
        if self.kfd.partition.is_some() {
            sample.used_memory_mib = sample.memory_of_processes_mib();
            return vec![sample];
        }
        sample.used_memory_mib = used_bytes.map(|bytes| bytes >> 20);
        let percent = files::number(device.join("gpu_busy_percent"));
        sample.utilization = percent.map(|percent| percent.min(100) as u32);
        let microwatts = ["power1_average", "power1_input"]
            .iter()
            .find_map(|name| files::sensor(device, name)?.parse::<u64>().ok());
        sample.milliwatts = microwatts.map(|microwatts| (microwatts / 1000) as u32);
        vec![sample]
    }
}

/// The name of the card's memory in the cgroup controller `dmem`, which Linux has from 6.14 on.
fn dmem_region(pci_address: &str) -> Option<String> {
    let capacities = files::text(places::sysfs("fs/cgroup/dmem.capacity"))?;
    let mut regions = capacities.lines().filter_map(|line| line.split(' ').next());
    let region = regions.find(|region| region.ends_with(&format!("{pci_address}/vram")))?;
    Some(region.to_string())
}

pub fn limit_memory(gpu: &Gpu, cgroup: &Path, bytes: u64) -> Result<(), String> {
    let region = gpu.pci_address.as_deref().and_then(dmem_region);
    let region = region.ok_or("the kernel does not count the card's memory")?;
    cgroup::write(&cgroup.join("dmem.max"), format!("{region} {bytes}"))
        .map_err(|error| error.to_string())
}
