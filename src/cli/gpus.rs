//! `labq gpus`: lists each GPU with its state, its readings, and the jobs on it.

use crate::{
    api::{GpuJob, GpuView},
    client::{Client, CommandResult, Format},
    model::units,
    terminal,
};

pub(super) async fn list(client: &Client, format: Format) -> CommandResult {
    format.print(&client.gpus().await?, |gpus| match &gpus[..] {
        [] => terminal::println(
            "No node has a GPU. `labq doctor` on a box says why its cards are not found.",
        ),
        _ => terminal::print_table(
            [
                "NODE",
                "GPU",
                "TYPE",
                "STATE",
                "BUSY",
                "MEMORY",
                "WHO AND WHY",
            ],
            gpus.iter().map(row),
        ),
    })
}

fn row(view: &GpuView) -> [String; 7] {
    let size = |mib: Option<u64>| mib.map_or("-".to_string(), units::size);
    let memory = view
        .gpu
        .memory_mib
        .map(|total| format!("{}/{}", size(view.used_memory_mib), units::size(total)));
    let notes = view.jobs.iter().map(job).chain(view.reason.clone());
    [
        view.node.clone(),
        view.gpu.index.to_string(),
        view.gpu.kind.clone(),
        view.state.to_string(),
        view.utilization
            .map_or("-".to_string(), |percent| format!("{percent}%")),
        memory.unwrap_or("-".to_string()),
        notes.collect::<Vec<_>>().join("; "),
    ]
}

fn job(job: &GpuJob) -> String {
    let used = job
        .used_memory_mib
        .map(|mib| format!("{} of ", units::size(mib)))
        .unwrap_or_default();
    let slice = job
        .declared_memory_mib
        .map(|mib| format!(", {used}{}", units::size(mib)))
        .unwrap_or_default();
    format!(
        "{} (job {}, {}{slice})",
        job.user,
        job.label,
        terminal::truncate(&job.name, 24)
    )
}
