//! The long answer to "why does my job wait?".

use super::{reasons::reasons, reservations};
use crate::{
    api::Why,
    cluster::Cluster,
    model::{IndexSet, JobId, State, Task, Time, units},
    scheduler::{
        Ahead, Alternative, ExpectedEnd, Holder, Lack, NodeFindings, Precedence, analyse_wait,
    },
};

const HOLDERS_NAMED: usize = 3;
const USERS_NAMED: usize = 6;

/// About the first of the tasks that waits, or else that runs. `None` if all have ended.
pub fn why(cluster: &Cluster, job: JobId, indices: Option<&IndexSet>) -> Option<Why> {
    let view = cluster.view();
    let first_index = |task: &Task| task.indices.as_ref().and_then(IndexSet::first);
    let task = cluster
        .tasks_of(job, indices)
        .min_by_key(|task| (task.state != State::Pending, first_index(task)))?;
    let mut why = Why::briefly(task, reasons(view, &[task.id]).pop().flatten());
    if let Some(analysis) = analyse_wait(view, task.id) {
        why.nodes = analysis
            .nodes
            .iter()
            .map(|findings| about_node(findings, view.now))
            .collect();
        if analysis.more_nodes > 0 {
            why.nodes
                .push(format!("{} more could run it.", analysis.more_nodes));
        }
        why.ahead = analysis
            .ahead
            .iter()
            .take(USERS_NAMED)
            .map(|ahead| about_user(ahead, view.now))
            .collect();
        why.start = analysis.start;
        why.would_start_with = analysis.alternatives.iter().map(as_option).collect();
    }
    Some(why)
}

/// Predictions do not deserve seconds.
fn roughly(seconds: u64) -> String {
    let step = match seconds {
        ..600 => 60,
        600..7200 => 300,
        7200..86_400 => 1800,
        _ => 3600,
    };
    units::duration(((seconds + step / 2) / step).max(1) * step)
}

fn about_node(findings: &NodeFindings, now: Time) -> String {
    let node = &findings.node;
    let mut parts = Vec::new();
    if !findings.lacks.is_empty() {
        let lacks: Vec<String> = findings.lacks.iter().map(what_is_free).collect();
        parts.push(format!("{node} has {} free", lacks.join(" and ")));
    } else if findings.is_in_service {
        parts.push(format!("{node} has room"));
    }
    parts.extend(
        findings
            .holders
            .iter()
            .take(HOLDERS_NAMED)
            .map(|holder| about_holder(holder, now)),
    );
    match findings.holders.len().saturating_sub(HOLDERS_NAMED) {
        0 => {}
        1 => parts.push("1 job runs there too".to_string()),
        more => parts.push(format!("{more} jobs run there too")),
    }
    parts.extend(findings.obstacles.iter().map(ToString::to_string));
    parts.extend(
        findings
            .reservations
            .iter()
            .map(|reservation| reservations::describe(reservation, now)),
    );
    if let Some(task) = &findings.claimed_for {
        parts.push(format!("it is kept for {task}"));
    }
    parts.join("; ") + "."
}

fn what_is_free(lack: &Lack) -> String {
    match *lack {
        Lack::WholeNode => "not all of itself".to_string(),
        Lack::Gpus { free: 0, .. } => "no GPU".to_string(),
        Lack::Gpus { free, needed } => format!("{free} of the {needed} GPUs"),
        Lack::GpuSlice { needed_mib } => format!("no GPU with {}", units::size(needed_mib)),
        Lack::Cpus { free: 0, .. } => "no CPU".to_string(),
        Lack::Cpus { free, needed } => format!("{free} of the {needed} CPUs"),
        Lack::Memory { free_mib: 0, .. } => "no memory".to_string(),
        Lack::Memory {
            free_mib,
            needed_mib,
        } => {
            format!(
                "{} of the {} of memory",
                units::size(free_mib),
                units::size(needed_mib)
            )
        }
        Lack::Scratch {
            free_mib,
            needed_mib,
        } => {
            format!(
                "{} of the {} of scratch",
                units::size(free_mib),
                units::size(needed_mib)
            )
        }
    }
}

fn about_holder(holder: &Holder, now: Time) -> String {
    let share = &holder.share;
    let what = match (share.gpu_memory_mib, share.gpus.len()) {
        (Some(slice), _) => format!("{} of a GPU", units::size(slice)),
        (None, 0) => format!(
            "{} and {}",
            units::counted(share.cpus, "CPU"),
            units::size(share.memory_mib)
        ),
        (None, gpus) => units::counted(gpus as u64, "GPU"),
    };
    let until = match holder.end {
        ExpectedEnd::Stopping => "and is ending".to_string(),
        ExpectedEnd::Unknown => "with no time limit".to_string(),
        ExpectedEnd::Limit(end) => format!("for up to {} more", roughly(end.seconds_since(now))),
        ExpectedEnd::Predicted(end) => {
            format!("for about {} more", roughly(end.seconds_since(now)))
        }
    };
    format!("{} has {what} {until}", holder.task)
}

fn about_user(ahead: &Ahead, now: Time) -> String {
    let them = &ahead.first.user;
    let usage = |&(recent_use, weight): &(f64, f64)| {
        if weight == 1.0 {
            format!("{recent_use:.0}")
        } else {
            format!("{recent_use:.0} at weight {weight}")
        }
    };
    let because = match &ahead.because {
        Precedence::Boosted => "an admin boosted it".to_string(),
        Precedence::WaitingSince(since) => {
            format!("it has waited {}", roughly(now.seconds_since(*since)))
        }
        Precedence::NotPreemptible => "it is not preemptible".to_string(),
        Precedence::PartitionPriority => "its partition has a higher priority".to_string(),
        Precedence::LowerNice => "it has a lower --nice".to_string(),
        Precedence::CameFirst => "it came first".to_string(),
        Precedence::LaterTurn { owner } => {
            format!("it is {them}'s turn once {owner}'s earlier jobs have started")
        }
        Precedence::UsedLess { theirs, own } => {
            format!(
                "{them} has used less lately ({} against {}; see `labq share`)",
                usage(theirs),
                usage(own)
            )
        }
    };
    let more = if ahead.count > 1 {
        format!(" and {} more", ahead.count - 1)
    } else {
        String::new()
    };
    format!("{}{more}: {because}.", ahead.first)
}

fn as_option(alternative: &Alternative) -> String {
    match alternative {
        Alternative::Gpus(gpus) => format!("--gpus {gpus}"),
        Alternative::GpusPerNode(gpus) => format!("--gres gpu:{gpus}"),
        Alternative::AnyGpuType => "any type of GPU".to_string(),
        Alternative::GpuSlice {
            gib,
            replaces_whole_gpu: true,
        } => format!("--gpu-mem {gib}G and no whole card"),
        Alternative::GpuSlice { gib, .. } => format!("--gpu-mem {gib}G"),
        Alternative::Nodes(count) => format!("--nodes {count}"),
        Alternative::Ranks(count) => format!("--ntasks {count}"),
        Alternative::CpusPerRank(count) => format!("--cpus-per-task {count}"),
        Alternative::Memory { gib } => format!("--mem {gib}G"),
        Alternative::TimeLimit { seconds } => format!("--time {}", units::duration(*seconds)),
        Alternative::Preemptible => "--preemptible".to_string(),
    }
}
