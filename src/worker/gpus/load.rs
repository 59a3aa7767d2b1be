//! The part of a card's work, memory and power that is one job's.

use crate::runner::gpu_probe::{CardClient, Sighting};

#[derive(Clone, Copy, Default)]
pub struct Load {
    pub utilization: Option<u32>,
    pub memory_mib: Option<u64>,
    pub milliwatts: Option<u64>,
}

/// A job that has the card to itself has all of it, even through a container that is not its descendant.
pub fn of_whole_card(sighting: &Sighting) -> Load {
    Load {
        utilization: sighting.utilization,
        memory_mib: sighting.used_memory_mib,
        milliwatts: sighting.milliwatts.map(u64::from),
    }
}

/// Power is split as the work is, or as the memory is while nobody works.
pub fn of_processes_under(sighting: &Sighting, root: u32) -> Load {
    let (own, others): (Vec<&CardClient>, Vec<&CardClient>) = sighting
        .clients
        .iter()
        .partition(|client| client.ancestors.contains(&root));
    let work = |clients: &[&CardClient]| {
        clients
            .iter()
            .map(|client| client.utilization.map(u64::from))
            .sum::<Option<u64>>()
    };
    let memory = |clients: &[&CardClient]| {
        clients
            .iter()
            .map(|client| client.memory_mib)
            .sum::<Option<u64>>()
    };
    let fraction = |own: Option<u64>, others: Option<u64>| Some((own?, own? + others?));
    let part = match sighting.utilization {
        _ if own.is_empty() => Some((0, 1)),
        _ if others.is_empty() => Some((1, 1)),
        Some(0) => fraction(memory(&own), memory(&others)),
        _ => fraction(work(&own), work(&others)),
    };
    // Processes' figures can add up to more than the card's, so they only divide it.
    let share_of = |whole: Option<u32>| {
        part.filter(|&(_, all)| all > 0)
            .and_then(|(own, all)| Some(u64::from(whole?) * own / all))
    };
    Load {
        utilization: sighting
            .utilization
            .filter(|&percent| percent == 0)
            .or(share_of(sighting.utilization).map(|percent| percent as u32)),
        memory_mib: memory(&own),
        milliwatts: share_of(sighting.milliwatts),
    }
}
