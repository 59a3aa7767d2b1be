//! Describes a node's hardware, and the limits that it does not enforce, in one line.

use crate::model::{Inventory, SliceMode, units};

/// The limits that it does not enforce, if there are any.
pub fn unenforced(inventory: &Inventory) -> Option<String> {
    let limits = &inventory.enforcement.limits;
    let gpus = inventory
        .gpus
        .iter()
        .any(|gpu| gpu.uuid.is_some())
        .then_some("gpus");
    let missing: Vec<&str> = ["cpu", "memory", "processes"]
        .into_iter()
        .chain(gpus)
        .filter(|limit| !limits.iter().any(|l| l == limit))
        .collect();
    (!missing.is_empty()).then(|| format!("limits not enforced: {}", missing.join(", ")))
}

/// How jobs are held to their slices, if any of its cards can be shared.
pub fn slices(inventory: &Inventory) -> Option<&'static str> {
    let has = |mode| {
        let mut gpus = inventory.supported_gpus();
        gpus.any(|gpu| gpu.slices == mode && gpu.memory_mib.is_some())
    };
    match (has(SliceMode::Limited), has(SliceMode::Watched)) {
        (true, true) => Some("GPU slices partly limited, partly watched"),
        (true, false) => Some("GPU slices limited by the driver"),
        (false, true) => Some("GPU slices watched"),
        (false, false) => None,
    }
}

/// Such as `8 CPUs, 64G of memory, 2 GPUs`.
pub fn describe(inventory: &Inventory) -> String {
    let cpus = units::counted(inventory.cpus, "CPU");
    let memory = units::size(inventory.memory_mib);
    let gpus = units::counted(inventory.supported_gpus().count() as u64, "GPU");
    format!(
        "{cpus}, {memory} of memory, {gpus}{}",
        unenforced(inventory)
            .map(|note| format!("; {note}"))
            .unwrap_or_default()
    )
}
