//! What is amiss beyond the cards on the roster: the driver, and cards that only the PCI bus knows of.

use super::probes::Survey;
use crate::{model::Gpu, runner::gpu_probe::DriverTrouble, worker::inventory::sysfs};
use std::fs;

/// The addresses of the graphics and accelerator cards on the bus, less those passed to virtual machines.
#[derive(Default)]
pub struct Bus {
    pub nvidia: Vec<String>,
    amd: Vec<String>,
}

impl Bus {
    pub fn scan() -> Bus {
        let mut bus = Bus::default();
        for entry in fs::read_dir(sysfs("bus/pci/devices"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let read = |name: &str| fs::read_to_string(entry.path().join(name)).unwrap_or_default();
            let cards = match read("vendor").trim() {
                "0x10de" => &mut bus.nvidia,
                "0x1002" => &mut bus.amd,
                _ => continue,
            };
            let is_lent = fs::read_link(entry.path().join("driver"))
                .is_ok_and(|driver| driver.ends_with("vfio-pci"));
            if matches!(read("class").get(..4), Some("0x03" | "0x12")) && !is_lent {
                cards.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        bus.nvidia.sort();
        bus.amd.sort();
        bus
    }
}

pub fn list(survey: &Survey, known: &[Gpu], bus: &Bus) -> Vec<String> {
    let expects_cards = !known.is_empty() || !bus.nvidia.is_empty();
    let driver = survey.trouble.as_ref().and_then(|trouble| match trouble {
        DriverTrouble::Mismatch => {
            Some("needs a reboot: the NVIDIA library no longer matches the loaded driver".into())
        }
        DriverTrouble::Other(why) => Some(format!(
            "the NVIDIA driver fails ({why}); try `nvidia-smi`, and a reboot"
        )),
        _ if !expects_cards => None,
        DriverTrouble::NoLibrary => {
            Some("has NVIDIA cards and no libnvidia-ml.so.1; install the NVIDIA driver".into())
        }
        DriverTrouble::NotLoaded => {
            Some("the NVIDIA driver is not loaded; try `modprobe nvidia`, and see `dmesg`".into())
        }
    });
    let mut problems: Vec<String> = driver.into_iter().collect();
    if let Some(sightings) = &survey.sightings {
        let is_known = |address: &&String| {
            known
                .iter()
                .any(|gpu| gpu.pci_address.as_ref().is_none_or(|at| at == *address))
        };
        let unoffered: Vec<&str> = bus
            .nvidia
            .iter()
            .filter(|address| !is_known(address))
            .map(String::as_str)
            .collect();
        if !unoffered.is_empty() {
            problems.push(format!(
                "the driver does not offer the NVIDIA card at {}; see `dmesg`",
                unoffered.join(", ")
            ));
        } else if sightings.len() > known.len() {
            let nameless = sightings
                .iter()
                .map(|sighting| &sighting.gpu)
                .filter(|gpu| gpu.uuid.is_none());
            problems.extend(nameless.filter_map(|gpu| {
                Some(format!(
                    "the driver's card {} {}",
                    gpu.index,
                    gpu.fault.as_ref()?.text
                ))
            }));
        }
    }
    problems.extend(
        (!bus.amd.is_empty())
            .then(|| format!("the AMD card at {} is not supported", bus.amd.join(", "))),
    );
    problems
}
