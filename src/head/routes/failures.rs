//! Groups a job's failed tasks by what ended them, and says what would mend that.

use super::{
    extract::Shared,
    last_lines::{self, LastLines},
};
use crate::{
    api::FailureGroup,
    explain::{self, Ceilings, Symptoms},
    head::{auth::Caller, launch},
    model::{Cause, Exit, IndexSet, Job, Refusal, Selector, State, Task},
    scheduler::ClusterView,
    store::{self, Store},
};
use std::{cmp::Reverse, collections::HashMap, mem::discriminant};

/// The failures after these are grouped without their output.
const OUTPUTS_READ: usize = 1000;
const LINES_QUOTED: usize = 10;
/// Two errors that begin alike for so many characters are taken for the same.
const ERROR_CHARACTERS: usize = 80;

struct Failure {
    task: Task,
    output: LastLines,
    had_steps: bool,
}

fn cause_of(task: &Task) -> Option<&Cause> {
    task.end.as_ref().map(|end| &end.cause)
}

fn exit_of(task: &Task) -> Option<Exit> {
    task.attempt.as_ref()?.exit
}

fn indices_of<'a>(tasks: impl Iterator<Item = &'a Task>) -> Option<IndexSet> {
    let indices: IndexSet = tasks
        .flat_map(|task| &task.indices)
        .flat_map(IndexSet::iter)
        .collect();
    Some(indices).filter(|indices| !indices.is_empty())
}

/// The commonest first. Output is for the owner and admins, so for others only the state and the exit status count.
pub async fn group(
    head: &Shared,
    caller: &Caller,
    job: Job,
    failed: Vec<Task>,
) -> Result<Vec<FailureGroup>, Refusal> {
    if failed.is_empty() {
        return Ok(Vec::new());
    }
    let outputs = if caller.actor.may_control(&job.user) {
        OUTPUTS_READ
    } else {
        0
    };
    let read = head
        .readers
        .read(move |store| Ok(look_up(store, &job, failed, outputs)?));
    let (mut failures, environment) = read.await?;
    last_lines::fetch(
        head,
        caller,
        failures
            .iter_mut()
            .map(|failure| &mut failure.output)
            .collect(),
    )
    .await;

    let mut alike: HashMap<_, Vec<&Failure>> = HashMap::new();
    for failure in &failures {
        let task = &failure.task;
        let error = match cause_of(task) {
            Some(Cause::Exited { .. }) => explain::error_line(failure.output.lines()),
            Some(Cause::CouldNotStart { error, .. }) => Some(error.as_str()),
            _ => None,
        };
        let status = exit_of(task)
            .filter(|_| task.state == State::Failed)
            .map(Exit::status);
        let key = (
            task.state,
            cause_of(task).map(discriminant),
            status,
            error.map(without_numbers),
        );
        alike.entry(key).or_default().push(failure);
    }
    let mut groups: Vec<FailureGroup> = alike
        .values()
        .map(|alike| describe(alike, environment.as_deref()))
        .collect();
    groups.sort_by_key(|group| {
        (
            Reverse(group.tasks),
            group.indices.as_ref().and_then(IndexSet::first),
        )
    });
    Ok(groups)
}

/// Also returns the Python environment that was active at submission.
fn look_up(
    store: &Store,
    job: &Job,
    failed: Vec<Task>,
    outputs: usize,
) -> store::Result<(Vec<Failure>, Option<String>)> {
    let mut failures = Vec::new();
    for task in failed {
        let output = if failures.len() < outputs {
            last_lines::find(store, job, &task, true)?
        } else {
            LastLines::Known(Vec::new())
        };
        let had_steps = match task
            .attempt
            .as_ref()
            .filter(|_| task.request.warning.is_some())
        {
            Some(attempt) => store.step(attempt.id, None)?.is_some(),
            None => false,
        };
        failures.push(Failure {
            task,
            output,
            had_steps,
        });
    }
    let mut variables = launch::stored_environment(store, job)?;
    let is_base = variables
        .get("CONDA_DEFAULT_ENV")
        .is_some_and(|name| name == "base");
    let conda = variables.remove("CONDA_PREFIX").filter(|_| !is_base);
    Ok((failures, variables.remove("VIRTUAL_ENV").or(conda)))
}

/// The same error has other sizes, seeds and addresses in each task.
fn without_numbers(line: &str) -> String {
    let words = line.split(|c: char| !c.is_alphanumeric());
    let words =
        words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()) && !word.ends_with("iB"));
    words.flat_map(str::chars).take(ERROR_CHARACTERS).collect()
}

fn describe(alike: &[&Failure], environment: Option<&str>) -> FailureGroup {
    let Failure {
        task,
        output,
        had_steps,
    } = alike[0];
    let lines = output.lines();
    let symptoms = Symptoms {
        request: &task.request,
        state: task.state,
        exit: exit_of(task),
        had_steps: *had_steps,
        lines,
        environment,
    };
    FailureGroup {
        state: task.state,
        tasks: alike.iter().map(|failure| failure.task.count()).sum(),
        indices: indices_of(alike.iter().map(|failure| &failure.task)),
        example: task.label(),
        cause: cause_of(task).map(Cause::to_string).unwrap_or_default(),
        last_lines: lines[lines.len().saturating_sub(LINES_QUOTED)..].to_vec(),
        diagnosis: explain::diagnose(&symptoms),
    }
}

/// Advice for each thing that tasks ran out of. `named` is what the caller has asked about.
pub fn shortages(view: ClusterView, job: &Job, named: &Selector, failed: &[Task]) -> Vec<String> {
    let limit = |task: &&Task| match *cause_of(task)? {
        Cause::OutOfMemory { limit_mib, .. } => Some((0, limit_mib)),
        Cause::OutOfGpuMemory { used_mib, .. } => Some((1, used_mib)),
        Cause::TimeLimit { seconds } => Some((2, seconds)),
        _ => None,
    };
    let of_kind = |kind| {
        let short = || {
            failed
                .iter()
                .filter(move |task| limit(task).is_some_and(|(own, _)| own == kind))
        };
        let neediest = short().max_by_key(limit)?;
        let tasks = Selector {
            id: job.id,
            indices: indices_of(short()),
        };
        let is_all =
            tasks.indices.is_some() && short().count() == failed.len() && *named == job.id.into();
        let words = match tasks.to_string() {
            label if is_all || label != tasks.brief() => format!("{} --failed", job.id),
            label if label.contains('[') => format!("'{label}'"),
            label => label,
        };
        let has_script = !job.request.interactive && !job.request.notebook;
        explain::advice_for_shortage(
            cause_of(neediest)?,
            &ceilings(view, neediest),
            has_script.then_some(&words),
        )
    };
    (0..3).filter_map(of_kind).collect()
}

fn ceilings(view: ClusterView, task: &Task) -> Ceilings {
    let name = task
        .attempt
        .as_ref()
        .map(|attempt| attempt.partition.as_str());
    let partition = name.and_then(|name| view.settings.partition(name));
    let nodes = view.nodes.values().map(|state| &state.node);
    let usable =
        nodes.filter(|node| partition.is_none_or(|partition| partition.contains(&node.name)));
    let has_cards = |node: &&crate::model::Node| {
        !task.request.resources.wants_gpus() || !node.inventory.gpus.is_empty()
    };
    let inventories = Vec::from_iter(usable.filter(has_cards).map(|node| &node.inventory));
    let cards = inventories.iter().flat_map(|inventory| &inventory.gpus);
    Ceilings {
        memory_mib: inventories
            .iter()
            .map(|inventory| inventory.memory_mib)
            .max()
            .unwrap_or(u64::MAX),
        gpu_memory_mib: cards.filter_map(|gpu| gpu.memory_mib).max().unwrap_or(0),
        seconds: partition.and_then(|partition| partition.max_time),
    }
}
