//! The part of a card's work, memory and power that is one job's. The parts of a card's jobs never add up to more than
//! its work or its power.

use super::sample::{CardSample, GpuProcess};

#[derive(Clone, Copy, Default)]
pub struct Load {
    pub utilization: Option<u32>,
    pub memory_mib: Option<u64>,
    pub milliwatts: Option<u64>,
}

/// A job that has the card to itself has all of it, even through a container that is not its descendant.
pub fn of_whole_card(sample: &CardSample) -> Load {
    Load {
        utilization: sample.utilization,
        memory_mib: sample.used_memory_mib,
        milliwatts: sample.milliwatts.map(u64::from),
    }
}

fn work(processes: &[&GpuProcess]) -> Option<u64> {
    processes
        .iter()
        .map(|process| process.utilization.map(u64::from))
        .sum()
}

fn memory(processes: &[&GpuProcess]) -> Option<u64> {
    processes.iter().map(|process| process.memory_mib).sum()
}

/// Power is split as the work is, or as the memory is while nobody works.
pub fn of_processes_under(sample: &CardSample, root: u32) -> Load {
    let (own, others): (Vec<&GpuProcess>, Vec<&GpuProcess>) = sample
        .processes
        .iter()
        .partition(|process| process.ancestors.contains(&root));
    let is_idle = sample.utilization == Some(0);
    let weight = if is_idle { memory } else { work };
    // Processes' figures can add up to more than the card's, so they only divide it.
    let part_of = |whole: Option<u32>| {
        let whole = u64::from(whole?);
        if own.is_empty() {
            return Some(0);
        }
        if others.is_empty() {
            return Some(whole);
        }
        let own_weight = weight(&own)?;
        (whole * own_weight).checked_div(own_weight + weight(&others)?)
    };
    let utilization = if is_idle {
        Some(0)
    } else {
        part_of(sample.utilization)
    };
    Load {
        utilization: utilization.map(|percent| percent as u32),
        memory_mib: memory(&own),
        milliwatts: part_of(sample.milliwatts),
    }
}
