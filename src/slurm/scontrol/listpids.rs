//! `scontrol listpids`: the processes of jobs on the box where it is run. It asks no daemon.

use crate::{
    model::{AttemptId, TaskId},
    slurm::{failure::CommandResult, ids::Id},
    sys::{folders::names_in, process_info},
    terminal,
};
use std::{fs, path::Path};

/// Anyone can read a process's cgroup. A job's is named `labq-...-TASK.ATTEMPT`.
fn job_by_cgroup(pid: u32) -> Option<TaskId> {
    let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let mut names = cgroups
        .split(['/', '\n'])
        .rev()
        .filter(|name| name.starts_with("labq-"));
    names.find_map(|name| Some(name.rsplit('-').next()?.parse::<AttemptId>().ok()?.task))
}

/// Its job, its step, and its local and global rank. Only its owner and root can learn more than the job.
fn describe(pid: u32) -> Option<(TaskId, [String; 3])> {
    let variables = process_info::environment(pid);
    let value = |name: &str| {
        let mut values = variables
            .iter()
            .filter_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        values.next()?.parse::<u64>().ok()
    };
    let by_variables = value("SLURM_TASK_PID").and(value("LABQ_JOB_ID"));
    let job = job_by_cgroup(pid).or(by_variables)?;
    let number = |name| value(name).map(|number| number.to_string());
    let step = number("SLURM_STEP_ID")
        .unwrap_or(if by_variables.is_some() { "batch" } else { "-" }.into());
    let is_rank = value("SLURM_TASK_PID") == Some(pid.into());
    let [local, global] = ["SLURM_LOCALID", "SLURM_PROCID"]
        .map(|name| number(name).filter(|_| is_rank).unwrap_or("-".into()));
    Some((job, [step, local, global]))
}

pub fn run(words: &[String]) -> CommandResult {
    let named = words.first().filter(|word| *word != "*");
    let ids = Id::parse_list(named.map_or("", String::as_str))?;
    if ids.iter().any(|id| id.job.indices.is_some()) {
        return Err(
            "listpids needs the plain job id of an array task; `squeue -o %A` shows it"
                .to_string()
                .into(),
        );
    }
    let mut pids: Vec<u32> = names_in(Path::new("/proc"));
    pids.sort_unstable();
    let row = |pid: u32| {
        let (job, [step, local, global]) = describe(pid)?;
        let names_it =
            |id: &Id| id.job.id == job && id.step.as_ref().is_none_or(|wanted| *wanted == step);
        (ids.is_empty() || ids.iter().any(names_it))
            .then(|| format!("{pid:<8} {job:<8} {step:<8} {local:<7} {global:<8}"))
    };
    let rows: Vec<String> = pids.into_iter().filter_map(row).collect();
    if rows.is_empty() {
        let of_job = named.map(|id| format!(" of job {id}")).unwrap_or_default();
        return Err(format!(
            "there are no steps{of_job} on this node; run it on a node of the job"
        )
        .into());
    }
    terminal::println(&format!(
        "PID      JOBID    STEPID   LOCALID GLOBALID\n{}",
        rows.join("\n")
    ));
    Ok(0)
}
