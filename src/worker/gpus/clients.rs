//! Telling the processes on a card apart: those of its jobs, desktops and daemons, and squatters.

use crate::{
    model::{AttemptId, GpuReading, OutsideProcess},
    runner::gpu_probe::{CardClient, Sighting},
};

/// They open a compute context, and do no work of their own in it.
const HARMLESS: [&str; 16] = [
    "X",
    "Xorg",
    "Xwayland",
    "gnome-shell",
    "gnome-remote-desktop-daemon",
    "kwin_wayland",
    "kwin_x11",
    "nxnode.bin",
    "snapd-desktop-integration",
    "nvidia-cuda-mps-control",
    "nvidia-cuda-mps-server",
    "nvidia-persistenced",
    "nv-fabricmanager",
    "nv-hostengine",
    "dcgm-exporter",
    "nvtop",
];

fn is_harmless(client: &CardClient) -> bool {
    !client.computes
        || client
            .program
            .as_ref()
            .is_some_and(|program| HARMLESS.contains(&program.as_str()))
}

/// `holders` are the attempts that were given the card, each with its supervisor's pid.
pub fn reading(
    index: u32,
    sighting: &Sighting,
    holders: &[(AttemptId, Option<u32>)],
) -> GpuReading {
    let descends = |client: &CardClient, from: Option<u32>| {
        from.is_some_and(|pid| client.ancestors.contains(&pid))
    };
    let memory_under = |supervisor| {
        sighting
            .clients
            .iter()
            .filter(|client| descends(client, supervisor))
            .map(|client| client.memory_mib)
            .sum()
    };
    let is_outside = |client: &&CardClient| {
        !holders
            .iter()
            .any(|&(_, supervisor)| descends(client, supervisor))
    };
    let outsiders = sighting
        .clients
        .iter()
        .filter(is_outside)
        .map(|client| OutsideProcess {
            pid: Some(client.pid),
            user: client.user.clone(),
            command: client.program.clone(),
            memory_mib: client.memory_mib,
            harmless: is_harmless(client),
        });
    GpuReading {
        index,
        utilization: sighting.utilization,
        used_memory_mib: sighting.used_memory_mib,
        jobs: holders
            .iter()
            .map(|&(attempt, supervisor)| (attempt, memory_under(supervisor)))
            .collect(),
        outsiders: outsiders.chain(unseen(sighting)).collect(),
    }
}

/// Much memory in use and nobody computing: a process in another container, or a context that outlived its process.
fn unseen(sighting: &Sighting) -> Option<OutsideProcess> {
    let explained: u64 = sighting
        .clients
        .iter()
        .map(|client| client.memory_mib.filter(|_| is_harmless(client)))
        .sum::<Option<_>>()?;
    let rest = sighting.used_memory_mib?.saturating_sub(explained);
    (rest > (sighting.gpu.memory_mib? / 20).max(1024)).then(|| OutsideProcess {
        memory_mib: Some(rest),
        ..OutsideProcess::default()
    })
}
