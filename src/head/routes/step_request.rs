//! Checks the request for a step as it comes from a client, and fills in what its job decides.

use crate::{
    model::{Memory, Refusal, StepRequest, Task, limits, output::is_shared_by_tasks},
    options::{container, environment::Export, parts},
};
use std::collections::BTreeSet;

/// Refuses what would be ignored or could not be started, and fills in what the job decides.
pub fn check(mut request: StepRequest, task: &Task) -> Result<StepRequest, Refusal> {
    let further = std::mem::take(&mut request.further);
    if further.len() >= parts::MAX_PARTS || further.iter().any(|one| !one.further.is_empty()) {
        return Err(Refusal::invalid(format!(
            "further: give one list, of under {} commands",
            parts::MAX_PARTS
        )));
    }
    for one in further {
        request.further.push(check(one, task)?);
    }
    if !request.rank_nodes.is_empty() {
        let resources = &mut request.resources;
        (resources.nodes, resources.ranks_per_node) = (None, None);
        resources.ranks = u32::try_from(request.rank_nodes.len()).ok();
        resources.nodelist = Vec::from_iter(BTreeSet::from_iter(request.rank_nodes.clone()));
    }
    let Some(program) = request
        .command
        .first()
        .filter(|program| !program.is_empty())
    else {
        return Err(Refusal::invalid(
            "command: it is missing; give a program and its arguments",
        ));
    };
    if request.name.is_empty() {
        request.name = program.rsplit('/').next().unwrap_or(program).to_string();
    }
    let paths = [
        &request.chdir,
        &request.input,
        &request.output,
        &request.error,
    ]
    .into_iter()
    .flatten();
    let texts: Vec<&String> = request.command.iter().chain(paths).collect();
    if texts
        .iter()
        .any(|text| text.contains('\0') || text.len() >= limits::OPTION_BYTES)
        || texts.iter().map(|text| text.len() + 1).sum::<usize>() > limits::ENVIRONMENT_BYTES
        || request.name.len() > limits::LABEL_BYTES
    {
        return Err(Refusal::invalid(
            "the command, a path or the name has a NUL byte, or is too long; shorten it",
        ));
    }
    let resources = &request.resources;
    let gpus = [
        &resources.gpus,
        &resources.gpus_per_node,
        &resources.gpus_per_rank,
    ]
    .map(|gpus| Some(gpus.as_ref()?.count));
    let counts = [
        resources.ranks,
        resources.ranks_per_node,
        resources.ranks_per_gpu,
        resources.cpus_per_rank,
        resources.cpus_per_gpu,
    ];
    let nodes = resources
        .nodes
        .into_iter()
        .flat_map(|nodes| [nodes.min, nodes.max]);
    let memory = resources
        .memory
        .map(|(Memory::PerNode(mib) | Memory::PerCpu(mib) | Memory::PerGpu(mib))| mib);
    if !counts
        .into_iter()
        .chain(gpus)
        .flatten()
        .chain(nodes)
        .all(|count| (1..=limits::COUNT).contains(&count))
        || memory.is_some_and(|mib| mib > limits::MEMORY_MIB)
    {
        return Err(Refusal::invalid(format!(
            "resources: a number is out of range; count from 1 to {}",
            limits::COUNT
        )));
    }
    let for_jobs = [
        resources.constraint.is_some(),
        resources.gpu_memory_mib.is_some(),
        resources.min_cpus_per_node.is_some(),
    ];
    if for_jobs.contains(&true)
        || !resources.partitions.is_empty()
        || !resources.runtimes.is_empty()
        || !resources.parts.is_empty()
        || resources.exclusive_to_user
        || resources.exclusive
        || resources.span_nodes
    {
        return Err(Refusal::invalid(
            "resources: a step counts only nodes, ranks, CPUs, GPUs, memory and time; ask for the rest in the job",
        ));
    }
    if let Some(container) = &request.container {
        if container.image.is_empty() && task.request.container.is_none() {
            return Err(Refusal::invalid(container::NEEDS_IMAGE));
        }
        if serde_json::to_vec(container).is_ok_and(|json| json.len() > limits::OPTION_BYTES) {
            return Err(Refusal::invalid("container: it is too long; shorten it"));
        }
    }
    request.env = Export::default().select(&request.env)?;
    request.chdir = request.chdir.or_else(|| task.request.chdir.clone());
    request.umask = request.umask.or(task.request.umask);
    let is_shared =
        |file: &String| !file.starts_with("/dev/") && is_shared_by_tasks(&task.request, file);
    request.append |= request.output.iter().chain(&request.error).any(is_shared);
    Ok(request)
}
