//! Trackable resources (TRES): Slurm's name for amounts of CPUs, memory, nodes and GPUs, written like `cpu=4,mem=8G`.

use super::format::Units;
use crate::model::NodeAllocation;

pub struct Tres {
    pub cpus: u32,
    pub memory_mib: u64,
    pub nodes: u32,
    pub gpus: u32,
}

impl Tres {
    pub fn of(shares: &[NodeAllocation]) -> Tres {
        Tres {
            cpus: shares.iter().map(|share| share.cpus).sum(),
            memory_mib: shares.iter().map(|share| share.memory_mib).sum(),
            nodes: shares.len() as u32,
            gpus: shares.iter().map(|share| share.gpus.len() as u32).sum(),
        }
    }

    /// Those of `names` that it has any of, in that order.
    pub fn format(&self, names: &[&str], units: Units) -> String {
        let pair = |&name: &&str| {
            let amount = match name {
                "mem" => units.mib(self.memory_mib),
                "node" => self.nodes.to_string(),
                "gres/gpu" => self.gpus.to_string(),
                _ => self.cpus.to_string(),
            };
            (amount != "0").then(|| format!("{name}={amount}"))
        };
        names.iter().filter_map(pair).collect::<Vec<_>>().join(",")
    }

    /// In the order of Slurm's controller. Its accounting goes by the alphabet.
    pub fn in_controller_order(&self, units: Units) -> String {
        self.format(&["cpu", "mem", "node", "billing", "gres/gpu"], units)
    }
}
