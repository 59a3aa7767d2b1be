//! What a forwarder needs in order to submit a task to another cluster: its request as arguments of sbatch, and the few
//! variables that go along.

use crate::{
    model::{
        Attempt, Gpus, Memory, RemoteCluster, Request, Settings, SignalTarget, Task, hostlist,
    },
    wire::link::{Forwarding, Launch},
};

/// Turns the launch of a forwarded attempt from that of its script into that of its forwarder.
pub fn adapt(launch: &mut Launch, settings: &Settings, task: &Task, attempt: &Attempt) {
    let Some((remote, batch)) = attempt.remote().zip(launch.batch.as_mut()) else {
        return;
    };
    let request = &task.request;
    let cluster = settings.clusters.get(&remote.cluster);
    let cluster = cluster.cloned().unwrap_or_default();
    let mut variables = std::mem::take(&mut launch.variables);
    // The others describe the allocation, so the Slurm there sets them.
    variables.retain(|name, _| {
        name.starts_with("SLURM_ARRAY_")
            || name.starts_with(crate::model::PARAMETER_PREFIX)
            || ["SLURM_JOB_NAME", "SLURM_RESTART_COUNT"].contains(&name.as_str())
    });
    variables.insert("LABQ_JOB_ID".into(), task.id.to_string());
    variables.insert("PYTHONUNBUFFERED".into(), "1".into());
    for name in &request.named_variables {
        if let Some(value) = batch.environment.get(name) {
            variables.insert(name.clone(), value.clone());
        }
    }
    // To the job, a further forwarder is no new start.
    if remote.may_exist {
        batch.divider = None;
    }
    if let Some(snapshot) = &mut launch.snapshot {
        snapshot.may_carry &= remote.status.id.is_none();
    }
    launch.time_limit = None;
    launch.warning = None;
    launch.scratch_area = None;
    launch.forwarding = Some(Box::new(Forwarding {
        name: request.name.clone(),
        job_args: sbatch_arguments(request, &cluster),
        cluster_args: cluster.sbatch_args,
        setup: cluster.setup,
        variables,
        is_cancelled: attempt.stop.is_some(),
    }));
}

fn sbatch_arguments(request: &Request, cluster: &RemoteCluster) -> Vec<String> {
    let resources = &request.resources;
    let remote = request.remote.as_deref().cloned().unwrap_or_default();
    let gpus = |gpus: &Option<Gpus>| {
        let mut gpus = gpus.clone()?;
        let mapped = |kind| cluster.gpu_types.get(&kind).cloned().unwrap_or(kind);
        gpus.kind = gpus.kind.map(mapped).filter(|kind| !kind.is_empty());
        Some(gpus.to_string())
    };
    let count = |count: Option<u32>| count.map(|count| count.to_string());
    let list = |names: &[String]| (!names.is_empty()).then(|| names.join(","));
    // With --overflow, names of nodes are the lab's.
    let nodes_there = |names: &[String]| {
        (!remote.overflow && !names.is_empty()).then(|| hostlist::compress(names))
    };
    let nodes = match resources.nodes {
        Some(nodes) => Some(format!("{}-{}", nodes.min, nodes.max)),
        None => (resources.max_nodes() == 1 || resources.keep_together).then(|| "1".into()),
    };
    let memory = match resources.memory {
        Some(Memory::PerNode(mib)) => ("mem", Some(format!("{mib}M"))),
        Some(Memory::PerCpu(mib)) => ("mem-per-cpu", Some(format!("{mib}M"))),
        Some(Memory::PerGpu(mib)) => ("mem-per-gpu", Some(format!("{mib}M"))),
        None => ("mem", None),
    };
    let gpus_per_node = match gpus(&resources.gpus_per_node) {
        Some(gpus) if request.gpus_as_gres => ("gres", Some(format!("gpu:{gpus}"))),
        gpus => ("gpus-per-node", gpus),
    };
    let signal = request.warning.map(|warning| {
        let target = if warning.target == SignalTarget::Batch {
            "B:"
        } else {
            ""
        };
        format!("{target}{}@{}", warning.signal, warning.seconds_before)
    });
    let valued = [
        ("partition", list(&remote.partitions)),
        ("account", request.account.clone()),
        ("qos", request.qos.clone()),
        ("wckey", request.wckey.clone()),
        ("comment", request.comment.clone()),
        ("nodes", nodes),
        ("ntasks", count(resources.ranks)),
        ("ntasks-per-node", count(resources.ranks_per_node)),
        ("ntasks-per-gpu", count(resources.ranks_per_gpu)),
        ("cpus-per-task", count(resources.cpus_per_rank)),
        ("cpus-per-gpu", count(resources.cpus_per_gpu)),
        ("mincpus", count(resources.min_cpus_per_node)),
        memory,
        ("gpus", gpus(&resources.gpus)),
        gpus_per_node,
        ("gpus-per-task", gpus(&resources.gpus_per_rank)),
        (
            "gpu-bind",
            request.gpu_binding.as_ref().map(ToString::to_string),
        ),
        (
            "distribution",
            request.distribution.as_ref().map(ToString::to_string),
        ),
        (
            "constraint",
            resources.constraint.as_ref().map(ToString::to_string),
        ),
        (
            "nodelist",
            nodes_there(&[&resources.nodelist[..], &resources.among].concat()),
        ),
        ("exclude", nodes_there(&resources.exclude)),
        (
            "tmp",
            (resources.tmp_mib > 0).then(|| format!("{}M", resources.tmp_mib)),
        ),
        (
            "time",
            resources
                .time_limit
                .map(|seconds| seconds.div_ceil(60).to_string()),
        ),
        ("nice", (request.nice > 0).then(|| request.nice.to_string())),
        ("signal", signal),
    ];
    let flags = [
        (resources.exclusive, "--exclusive"),
        (resources.exclusive_to_user, "--exclusive=user"),
        (request.no_requeue, "--no-requeue"),
    ];
    let valued = valued
        .into_iter()
        .filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
    let flags = flags.into_iter().filter(|(is_set, _)| *is_set);
    valued
        .chain(flags.map(|(_, flag)| flag.to_string()))
        .chain(remote.sbatch_args.iter().cloned())
        .collect()
}
