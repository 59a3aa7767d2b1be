//! The variables that tell a job about itself. The node adds those that only it knows.

use crate::model::{
    Attempt, Distribution, IndexSet, Job, Memory, NodeAllocation, Request, ResourceRequest,
    Settings, Task, node_list, per_node, shares_of_part,
};
use std::collections::BTreeMap;

/// Every name that can describe a job, with no value where it does not apply to this one.
pub type Variables = Vec<(&'static str, Option<String>)>;

fn text(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

/// What only ranks have. A job that one of them submits must not inherit it.
const OF_STEPS: [&str; 15] = [
    "SLURM_JOB_NODES",
    "SLURM_LAUNCH_NODE_IPADDR",
    "SLURM_SRUN_COMM_HOST",
    "SLURM_UMASK",
    "SLURM_STEP_ID",
    "SLURM_STEPID",
    "SLURM_STEP_NODELIST",
    "SLURM_STEP_NUM_NODES",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_STEP_TASKS_PER_NODE",
    "SLURM_STEP_GPUS",
    "PMI_FD",
    "PMI_RANK",
    "PMI_SIZE",
    "PMI_JOBID",
];
/// From these, libraries conclude that a launcher has started one process for each GPU.
const OF_LAUNCHED_RANKS: [&str; 6] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_GTIDS",
];
const PART_COUNT: &str = "SLURM_HET_SIZE";
const PART_SUFFIX: &str = "_HET_GROUP_";
/// Where Slurm puts the end of a job without a limit.
const YEAR_SECONDS: u64 = 365 * 86_400;
/// Has the `MASTER_ADDR` and `MASTER_PORT` that labq chose, which tells them from ones that a person set.
const CHOSEN_MASTER: &str = "LABQ_JOB_MASTER";

/// Those that are the same on every node, and also hold outside them.
pub fn for_job(settings: &Settings, job: &Job, task: &Task, attempt: &Attempt) -> Variables {
    let own = vec![
        ("LABQ_JOB_ID", text(task.id)),
        ("LABQ_JOB_NAME", text(&task.request.name)),
        ("LABQ_JOB_ATTEMPT", text(attempt.id.number)),
        ("LABQ_ARRAY_JOB_ID", task.index().and(text(job.id))),
        ("LABQ_ARRAY_INDEX", task.index().and_then(text)),
    ];
    // Without a suffix, those of a heterogeneous job describe its first part.
    let (resources, shares) = match task.request.resources.parts.first() {
        Some(first) => (&first.resources, &shares_of_part(&attempt.allocation, 0)),
        None => (&*task.request.resources, &attempt.allocation),
    };
    let groups = [
        own,
        identity(settings, job, task, attempt),
        array(job, task),
        allocation(resources, shares),
        requested(&task.request, resources),
        for_steps(&task.request),
        OF_STEPS.map(|name| (name, None)).into(),
    ];
    groups.concat()
}

/// Those of a heterogeneous job that have a part's number in their names.
pub fn of_parts(task: &Task, attempt: &Attempt) -> Vec<(String, String)> {
    let parts = &task.request.resources.parts;
    let mut all = Vec::from_iter(
        (!parts.is_empty()).then(|| (PART_COUNT.to_string(), parts.len().to_string())),
    );
    for (number, part) in parts.iter().enumerate() {
        let shares = shares_of_part(&attempt.allocation, number);
        let own = vec![
            ("SLURM_JOB_ID", text(task.id)),
            ("SLURM_JOB_NAME", text(&part.name)),
            (
                "SLURM_JOB_PARTITION",
                part.resources.partitions.first().cloned(),
            ),
            (
                "SLURM_MEM_PER_NODE",
                shares.first().and_then(|share| text(share.memory_mib)),
            ),
        ];
        let groups = [
            own,
            allocation(&part.resources, &shares),
            requested(&task.request, &part.resources),
        ];
        let with_suffix = |(name, value): (&str, Option<String>)| {
            Some((format!("{name}{PART_SUFFIX}{number}"), value?))
        };
        all.extend(groups.concat().into_iter().filter_map(with_suffix));
    }
    all
}

pub fn for_share(
    settings: &Settings,
    job: &Job,
    task: &Task,
    attempt: &Attempt,
    position: usize,
) -> Variables {
    let share = &attempt.allocation[position];
    let memory = memory(settings, &task.request.resources, share);
    let mut variables = [
        for_job(settings, job, task, attempt),
        memory,
        on_node(share, position),
    ]
    .concat();
    for (name, value) in &mut variables {
        value.take_if(|_| task.request.single_process && OF_LAUNCHED_RANKS.contains(name));
    }
    variables
}

/// Where the job's ranks can meet, unless it says otherwise. `address` is the first node's.
pub fn defaults(address: Option<&str>, attempt: &Attempt) -> BTreeMap<String, String> {
    let first = &attempt.allocation[0];
    let Some(port) = first.port else {
        return BTreeMap::new();
    };
    let address = address.unwrap_or(&first.node);
    let values = [
        address.to_string(),
        port.to_string(),
        format!("{address}:{port}"),
    ];
    ["MASTER_ADDR", "MASTER_PORT", CHOSEN_MASTER]
        .map(String::from)
        .into_iter()
        .zip(values)
        .collect()
}

/// What is started from inside a job must not inherit that job's description.
pub fn remove_inherited(environment: &mut BTreeMap<String, String>, variables: &Variables) {
    for (name, _) in variables.iter() {
        environment.remove(*name);
    }
    environment.retain(|name, _| {
        !name.starts_with(crate::model::PARAMETER_PREFIX)
            && name != PART_COUNT
            && !name.contains(PART_SUFFIX)
    });
    let chosen = environment.remove(CHOSEN_MASTER).unwrap_or_default();
    let Some((address, port)) = chosen.rsplit_once(':') else {
        return;
    };
    let is_chosen = |name: &str, value: &str| {
        [("MASTER_ADDR", address), ("MASTER_PORT", port)].contains(&(name, value))
    };
    environment.retain(|name, value| !is_chosen(name, value));
}

fn identity(settings: &Settings, job: &Job, task: &Task, attempt: &Attempt) -> Variables {
    let request = &task.request;
    vec![
        (
            "ENVIRONMENT",
            text("BATCH").filter(|_| !request.interactive),
        ),
        ("SLURM_CLUSTER_NAME", text(&settings.cluster_name)),
        ("SLURM_JOB_ID", text(task.id)),
        ("SLURM_JOBID", text(task.id)),
        ("SLURM_JOB_NAME", text(&request.name)),
        ("SLURM_JOB_USER", text(&job.user)),
        ("SLURM_JOB_PARTITION", text(&attempt.partition)),
        ("SLURM_JOB_ACCOUNT", request.account.clone()),
        (
            "SLURM_JOB_QOS",
            text(request.qos.as_deref().unwrap_or("normal")),
        ),
        (
            "SLURM_JOB_START_TIME",
            text(attempt.started_at.epoch_seconds()),
        ),
        (
            "SLURM_JOB_END_TIME",
            text(
                attempt
                    .started_at
                    .plus_seconds(attempt.time_limit.unwrap_or(YEAR_SECONDS))
                    .epoch_seconds(),
            ),
        ),
        ("SLURM_JOB_DEPENDENCY", request.dependency.clone()),
        (
            "SLURM_RESTART_COUNT",
            Some(attempt.id.number - 1)
                .filter(|&restarts| restarts > 0)
                .and_then(text),
        ),
        (
            "SLURM_SUBMIT_DIR",
            request.submit_dir.clone().or_else(|| request.chdir.clone()),
        ),
        ("SLURM_SUBMIT_HOST", request.submit_host.clone()),
        (
            "SLURM_OPEN_MODE",
            request
                .append
                .and_then(|append| text(if append { "a" } else { "t" })),
        ),
    ]
}

fn array(job: &Job, task: &Task) -> Variables {
    let indices = job.request.whole_array();
    vec![
        ("SLURM_ARRAY_JOB_ID", indices.and(text(job.id))),
        ("SLURM_ARRAY_TASK_ID", task.index().and_then(text)),
        (
            "SLURM_ARRAY_TASK_COUNT",
            indices.map(IndexSet::len).and_then(text),
        ),
        (
            "SLURM_ARRAY_TASK_MIN",
            indices.and_then(IndexSet::first).and_then(text),
        ),
        (
            "SLURM_ARRAY_TASK_MAX",
            indices.and_then(IndexSet::last).and_then(text),
        ),
        (
            "SLURM_ARRAY_TASK_STEP",
            indices.map(IndexSet::step).and_then(text),
        ),
    ]
}

fn allocation(resources: &ResourceRequest, shares: &[NodeAllocation]) -> Variables {
    // Libraries take SLURM_NTASKS as the sign of a parallel job, so it is set only where ranks were asked for.
    let counted = resources
        .total_ranks()
        .or(resources.ranks_per_node)
        .or(resources.ranks_per_gpu);
    let ranks = counted.and(text(shares.iter().map(|share| share.ranks).sum::<u32>()));
    // Otherwise mpirun may fill the CPUs, but not those that came with GPUs unasked.
    let fills = counted.is_none()
        && (resources.exclusive
            || resources
                .cpus_per_gpu
                .or(resources.min_cpus_per_node)
                .is_some());
    let slots = |share: &NodeAllocation| {
        if fills {
            share.cpus / resources.cpus_per_rank.unwrap_or(1)
        } else {
            share.ranks
        }
    };
    vec![
        ("SLURM_JOB_NODELIST", text(node_list(shares))),
        ("SLURM_NODELIST", text(node_list(shares))),
        ("SLURM_JOB_NUM_NODES", text(shares.len())),
        ("SLURM_NNODES", text(shares.len())),
        ("SLURM_NODE_ALIASES", text("(null)")),
        (
            "SLURM_JOB_CPUS_PER_NODE",
            text(per_node(shares, |share| share.cpus)),
        ),
        ("SLURM_TASKS_PER_NODE", text(per_node(shares, slots))),
        ("SLURM_NTASKS", ranks.clone()),
        ("SLURM_NPROCS", ranks),
    ]
}

/// Memory is given in one of three ways, and each of the others only if its option was.
fn memory(settings: &Settings, resources: &ResourceRequest, share: &NodeAllocation) -> Variables {
    let (per_node, per_cpu, per_gpu) = match (resources.memory, settings.memory_per_cpu_mib) {
        (Some(Memory::PerGpu(mib)), _) => (None, None, text(mib)),
        (Some(Memory::PerCpu(mib)), _) => (None, text(mib), None),
        (None, Some(mib)) if mib * u64::from(share.cpus) == share.memory_mib => {
            (None, text(mib), None)
        }
        _ => (text(share.memory_mib), None, None),
    };
    vec![
        ("SLURM_MEM_PER_NODE", per_node),
        ("SLURM_MEM_PER_CPU", per_cpu),
        ("SLURM_MEM_PER_GPU", per_gpu),
    ]
}

/// srun reads these.
fn for_steps(request: &Request) -> Variables {
    let (distribution, plane) = match request.distribution {
        Some(Distribution::Plane(size)) => (text("plane"), text(size)),
        other => (other.and_then(text), None),
    };
    let rank_nodes = Some(request.rank_nodes.join(",")).filter(|list| !list.is_empty());
    vec![
        (
            "SLURM_GPU_BIND",
            request.gpu_binding.as_ref().and_then(text),
        ),
        ("SLURM_DISTRIBUTION", distribution),
        ("SLURM_DIST_PLANESIZE", plane),
        ("SLURM_ARBITRARY_NODELIST", rank_nodes),
    ]
}

fn requested(request: &Request, resources: &ResourceRequest) -> Variables {
    let per_rank = [
        resources.cpus_per_rank.map(|count| format!("cpu={count}")),
        resources
            .gpus_per_rank
            .as_ref()
            .map(|gpus| match &gpus.kind {
                Some(kind) => format!("gres/gpu:{kind}={}", gpus.count),
                None => format!("gres/gpu={}", gpus.count),
            }),
    ];
    vec![
        (
            "SLURM_TRES_PER_TASK",
            per_rank
                .into_iter()
                .flatten()
                .reduce(|a, b| format!("{a},{b}")),
        ),
        (
            "SLURM_CPUS_PER_TASK",
            resources.cpus_per_rank.and_then(text),
        ),
        ("SLURM_CPUS_PER_GPU", resources.cpus_per_gpu.and_then(text)),
        (
            "SLURM_NTASKS_PER_NODE",
            resources.ranks_per_node.and_then(text),
        ),
        (
            "SLURM_NTASKS_PER_GPU",
            resources.ranks_per_gpu.and_then(text),
        ),
        ("SLURM_GPUS", resources.gpus.as_ref().and_then(text)),
        (
            "SLURM_GPUS_PER_NODE",
            resources
                .gpus_per_node
                .as_ref()
                .filter(|_| !request.gpus_as_gres)
                .and_then(text),
        ),
        (
            "SLURM_GPUS_PER_TASK",
            resources.gpus_per_rank.as_ref().and_then(text),
        ),
    ]
}

fn on_node(share: &NodeAllocation, position: usize) -> Variables {
    let gpus = share
        .gpus
        .iter()
        .map(u32::to_string)
        .reduce(|list, index| format!("{list},{index}"));
    vec![
        ("LABQ_JOB_NODE", text(&share.node)),
        ("LABQ_JOB_CPUS", text(share.cpus)),
        ("LABQ_JOB_MEMORY_MIB", text(share.memory_mib)),
        ("SLURMD_NODENAME", text(&share.node)),
        ("SLURM_TOPOLOGY_ADDR", text(&share.node)),
        ("SLURM_TOPOLOGY_ADDR_PATTERN", text("node")),
        ("SLURM_NODEID", text(position)),
        ("SLURM_CPUS_ON_NODE", text(share.cpus)),
        (
            "SLURM_GPUS_ON_NODE",
            gpus.as_ref().and(text(share.gpus.len())),
        ),
        ("SLURM_JOB_GPUS", gpus),
        ("SLURM_PROCID", text(0)),
        ("SLURM_LOCALID", text(0)),
        ("SLURM_GTIDS", text(0)),
        ("SLURM_PRIO_PROCESS", text(0)),
    ]
}
