//! The variables that tell a rank about itself and its step. They go on top of the job's.

use crate::{
    gpu::{self, vendors},
    model::{StepStart, node_list, per_node},
    runner::spool::Spec,
};
use std::os::fd::{AsRawFd, OwnedFd};

/// A name without a value is unset.
type Variables = Vec<(&'static str, Option<String>)>;

fn text(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

fn list(numbers: &[u32]) -> Option<String> {
    numbers
        .iter()
        .map(u32::to_string)
        .reduce(|list, number| format!("{list},{number}"))
}

/// `local_index` is the rank's place among those of the step on this node.
pub fn of_rank(
    spec: &Spec,
    start: &StepStart,
    local_index: usize,
    pmi_socket: Option<&OwnedFd>,
) -> Variables {
    let share = &start.layout[start.position];
    let part = &start.parts[start.position];
    let request = start.request.of_rank(part, local_index);
    if request.plain {
        return Vec::new();
    }
    let rank = part.ranks[local_index];
    let ranks = start.layout.iter().map(|share| share.ranks).sum::<u32>();
    let resources = &request.resources;
    let first_address = spec.launch.defaults.get("MASTER_ADDR");
    let ranks_per_node = per_node(&start.layout, |share| share.ranks);
    let mut variables = vec![
        ("SLURM_STEP_ID", text(start.number)),
        ("SLURM_STEPID", text(start.number)),
        ("SLURM_STEP_NODELIST", text(node_list(&start.layout))),
        ("SLURM_STEP_NUM_NODES", text(start.layout.len())),
        ("SLURM_STEP_NUM_TASKS", text(ranks)),
        ("SLURM_STEP_TASKS_PER_NODE", text(&ranks_per_node)),
        ("SLURM_STEP_GPUS", list(&share.gpus)),
        ("SLURM_NNODES", text(start.layout.len())),
        ("SLURM_NTASKS", text(ranks)),
        ("SLURM_NPROCS", text(ranks)),
        ("SLURM_TASKS_PER_NODE", text(&ranks_per_node)),
        (
            "SLURM_DISTRIBUTION",
            text(match request.plane {
                _ if !request.rank_nodes.is_empty() => "arbitrary",
                Some(_) => "plane",
                None if request.cyclic => "cyclic",
                None => "block",
            }),
        ),
        ("SLURM_DIST_PLANESIZE", request.plane.and_then(text)),
        (
            "SLURM_JOB_NODES",
            spec.launch.variables.get("SLURM_JOB_NUM_NODES").cloned(),
        ),
        // A script's srun runs on the job's first node.
        ("SLURM_LAUNCH_NODE_IPADDR", first_address.cloned()),
        ("SLURM_SRUN_COMM_HOST", first_address.cloned()),
        (
            "SLURM_UMASK",
            request.umask.map(|mask| format!("{mask:04o}")),
        ),
        ("SLURM_NODEID", text(start.position)),
        ("SLURM_PROCID", text(rank)),
        ("SLURM_LOCALID", text(local_index)),
        ("SLURM_GTIDS", list(&part.ranks)),
        ("SLURM_CPUS_ON_NODE", text(share.cpus)),
        (
            "SLURM_GPUS_ON_NODE",
            list(&share.gpus).and(text(share.gpus.len())),
        ),
        (
            "PMI_FD",
            pmi_socket.and_then(|pmi_socket| text(pmi_socket.as_raw_fd())),
        ),
        ("PMI_RANK", pmi_socket.and(text(rank))),
        ("PMI_SIZE", pmi_socket.and(text(ranks))),
        (
            "PMI_JOBID",
            pmi_socket.and(text(format!(
                "{}.{}",
                spec.launch.attempt.task, start.number
            ))),
        ),
    ];
    if request.preserve_counts {
        variables
            .retain(|(name, _)| !["SLURM_NNODES", "SLURM_NTASKS", "SLURM_NPROCS"].contains(name));
    }
    let asked = [
        ("SLURM_CPUS_PER_TASK", resources.cpus_per_rank),
        ("SLURM_NTASKS_PER_NODE", resources.ranks_per_node),
    ];
    variables.extend(
        asked
            .into_iter()
            .filter_map(|(name, count)| Some((name, text(count?)))),
    );
    variables.extend(narrowed(spec, &part.gpus_of_ranks[local_index]));
    variables
}

/// The job's lists of GPUs, with only these cards left in them.
fn narrowed(spec: &Spec, gpus: &[u32]) -> Variables {
    let mut all = spec.launch.share.gpus.clone();
    all.sort_unstable();
    let narrow = |name: &'static str| {
        let items = spec.launch.variables.get(name)?.split(',').zip(&all);
        let kept: Vec<&str> = items
            .filter(|(_, gpu)| gpus.contains(gpu))
            .map(|(item, _)| item)
            .collect();
        Some((name, Some(kept.join(","))))
    };
    vendors::visible_devices_variables()
        .chain([gpu::UUIDS_VARIABLE])
        .filter_map(narrow)
        .collect()
}
