//! Why a task waits, or what is amiss while it runs. Each reason gets Slurm's code for it, where Slurm has one.
//!
//! The codes are listed in docs/waiting.md.

use super::{infeasible::infeasible, limits::limit_reason, remote, reservations};
use crate::{
    model::{Condition, JobId, Reason, ResourceRequest, TaskId, Term, Time, hostlist, units},
    scheduler::{
        ClusterView, Lack, PendingReason, ReasonCache, ReasonFinder, SHORT_JOB_SECONDS, TaskReason,
        Trouble,
    },
};

const TERMS_NAMED: usize = 3;
const PARTS_NAMED: usize = 4;

/// For each of the tasks, unless it runs without trouble or has ended.
pub fn reasons(view: ClusterView, ids: &[TaskId]) -> Vec<Option<Reason>> {
    let mut cache = ReasonCache::new();
    let mut finder = ReasonFinder::new(view, &mut cache);
    ids.iter()
        .map(|&id| reason(&finder.reason(id)?, view.now))
        .collect()
}

/// `None` for a task that runs without trouble on another cluster.
pub fn reason(found: &TaskReason, now: Time) -> Option<Reason> {
    Some(match found {
        TaskReason::Forwarded {
            remote,
            node,
            is_stopping,
        } => remote::status(remote, node, *is_stopping)?,
        TaskReason::NotForwarded(cluster, why) => remote::not_forwarded(cluster, why, now),
        TaskReason::Running(trouble) => trouble_reason(trouble),
        TaskReason::Pending {
            label,
            reason,
            behind,
            avoided,
            streaks,
            overflow,
        } => {
            let mut reason = pending_reason(&label.brief(), reason, now);
            if let Some(leader) = behind {
                reason = Reason::new(
                    "Priority",
                    format!("behind job {}, which is {}", leader.brief(), reason.text),
                );
            }
            let (retried, avoided): (Vec<_>, Vec<_>) =
                avoided.iter().partition(|one| one.is_for_retry);
            for one in retried {
                reason.text += &format!(
                    "; for a few seconds it keeps away from {}, where it failed",
                    one.node
                );
            }
            if !avoided.is_empty() {
                reason.text += &format!(
                    "; it keeps away from {}, where its folder was missing or it failed to launch (see `labq show {}`)",
                    hostlist::compress(avoided.iter().map(|one| &one.node)),
                    label.id
                );
            }
            for streak in streaks {
                reason.text += &format!(
                    "; it keeps off {}, where {} tasks of its array in a row failed at once",
                    streak.place, streak.tasks
                );
            }
            if !streaks.is_empty() {
                reason.text += &format!(" (`labq release {}` lets it run there again)", label.id);
            }
            if let Some((cluster, why)) = overflow {
                let going = remote::not_forwarded(cluster, why, now).text;
                reason.text += &format!("; unless it starts here, {going}");
            }
            reason
        }
    })
}

fn trouble_reason(trouble: &Trouble) -> Reason {
    match trouble {
        Trouble::NodeUnreachable { node } => Reason::new(
            "NodeUnreachable",
            format!(
                "{node} is unreachable; if it is gone for good, an admin runs `labq node down {node}`"
            ),
        ),
        Trouble::OverGpuMemory(overuse) => Reason::new("OverGpuMemory", overuse.to_string()),
        Trouble::SlowLoginProfile { user, node } => Reason::new(
            "LoginProfile",
            format!(
                "it waits for the login profile of {user} on {node}, and fails if that takes a minute; see what makes \
                 a login there slow, or submit the job with an environment"
            ),
        ),
        Trouble::OutsideUse {
            node,
            index,
            obstacle,
        } => Reason::new(
            "OutsideUse",
            format!("its GPU {index} on {node} {obstacle}"),
        ),
    }
}

fn pending_reason(id: &str, reason: &PendingReason, now: Time) -> Reason {
    let time_until = |time: &Time| units::duration(time.millis_since(now).div_ceil(1000));
    match reason {
        PendingReason::Held(hold) if hold.by_admin => Reason::new(
            "JobHeldAdmin",
            format!(
                "held by {}; an admin's `labq release {id}` lets it start",
                hold.by
            ),
        ),
        PendingReason::Held(hold) => Reason::new(
            "JobHeldUser",
            format!("held by {}; `labq release {id}` lets it start", hold.by),
        ),
        PendingReason::BackingOff {
            quick_requeues,
            until,
        } => Reason::new(
            "BeginTime",
            format!(
                "it was requeued {quick_requeues} times in a row within seconds of starting, so it waits another {}; \
                 `labq release {id}` ends the wait",
                time_until(until)
            ),
        ),
        PendingReason::Retry {
            number,
            most,
            until,
        } => Reason::new(
            "BeginTime",
            format!(
                "it has failed, and retry {number} of {most} follows in {}",
                time_until(until)
            ),
        ),
        PendingReason::BeginTime(time) => Reason::new(
            "BeginTime",
            format!("it may not start for another {}", time_until(time)),
        ),
        PendingReason::DependencyDelay(time) => Reason::new(
            "Dependency",
            format!("it may not start for another {}", time_until(time)),
        ),
        PendingReason::DependencyFailed(term) => {
            let other = term.target();
            let fate = if term.condition == Condition::AfterNotOk {
                "succeeded"
            } else {
                "did not succeed"
            };
            Reason::new(
                "DependencyNeverSatisfied",
                format!(
                    "its dependency {term} can never be met: job {other} {fate}. Requeue {other}, or cancel {id}"
                ),
            )
        }
        PendingReason::Dependency {
            unmet,
            any,
            namesake,
        } => {
            let mut parts: Vec<String> = unmet
                .iter()
                .take(TERMS_NAMED)
                .map(|term| awaited(term, *namesake))
                .collect();
            if unmet.len() > TERMS_NAMED {
                parts.push(format!("{} more", unmet.len() - TERMS_NAMED));
            }
            Reason::new(
                "Dependency",
                format!(
                    "waiting for {}",
                    parts.join(if *any { " or " } else { " and " })
                ),
            )
        }
        PendingReason::NoUsablePartition => Reason::new(
            "PartitionConfig",
            "its partition is gone, or no longer allows this user or this time limit; update the job or cancel it",
        ),
        PendingReason::Infeasible(why) => Reason::new("BadConstraints", infeasible(why).detail),
        PendingReason::OverLimit(exceeded) => limit_reason(exceeded, now),
        PendingReason::NoNodeHasJoined { partitions } => Reason::new(
            "ReqNodeNotAvail",
            format!(
                "no node of the partition {} that could run it has joined yet",
                partitions.join(",")
            ),
        ),
        PendingReason::Obstructed {
            obstacles,
            nodes_are_in_service,
        } => {
            let code = if *nodes_are_in_service {
                "Resources"
            } else {
                "ReqNodeNotAvail"
            };
            Reason::new(
                code,
                first_few(obstacles.iter().map(ToString::to_string).collect()),
            )
        }
        PendingReason::Reserved(all) => Reason::new(
            "Reservation",
            first_few(
                all.iter()
                    .map(|one| reservations::describe(one, now))
                    .collect(),
            ),
        ),
        PendingReason::Preempting => {
            Reason::new("Resources", "preemptible jobs are making room for it")
        }
        PendingReason::Claimed { by, is_strict } => {
            let rule = if *is_strict {
                format!(
                    "; another job may go first only if its --time ends before that job can start (or, if that start \
                     is unknown, if its --time is at most {})",
                    units::duration(SHORT_JOB_SECONDS)
                )
            } else {
                String::new()
            };
            Reason::new("Priority", format!("what is free is kept for {by}{rule}"))
        }
        PendingReason::Resources {
            wanted,
            lacks,
            behind,
            obstacles,
        } => {
            let mut first = format!("waiting for {} to come free", what_is_short(wanted, lacks));
            if let Some(other) = behind {
                first += &format!(", behind {other}");
            }
            let mut parts = vec![first];
            parts.extend(obstacles.iter().map(ToString::to_string));
            Reason::new(
                if behind.is_some() {
                    "Priority"
                } else {
                    "Resources"
                },
                first_few(parts),
            )
        }
    }
}

fn awaited(term: &Term, namesake: Option<JobId>) -> String {
    let other = term.target();
    match term.condition {
        Condition::After => format!("job {other} to start"),
        Condition::AfterOk => format!("job {other} to succeed"),
        Condition::AfterNotOk => format!("job {other} to fail"),
        Condition::AfterAny => format!("job {other} to end"),
        Condition::AfterCorr => format!("the same index of job {} to succeed", term.job),
        Condition::Singleton => format!(
            "job {} of the same name to end",
            namesake.unwrap_or_default()
        ),
    }
}

fn what_is_short(resources: &ResourceRequest, lacks: &[Lack]) -> String {
    let least = resources.least();
    let is_on_one_node = resources.max_nodes() == 1;
    let amount = |lack: &Lack| match *lack {
        Lack::WholeNode => units::counted(least.nodes, "whole node"),
        Lack::Gpus { .. } => {
            let size = resources
                .gpu_memory_mib
                .map(|mib| format!(" of {} or more", units::size(mib)));
            units::counted(least.gpus, "GPU") + &size.unwrap_or_default()
        }
        Lack::GpuSlice { needed_mib } => format!("{} of a GPU", units::size(needed_mib)),
        Lack::Cpus { needed, .. } if is_on_one_node => units::counted(needed, "CPU"),
        Lack::Memory { needed_mib, .. } if is_on_one_node => {
            format!("{} of memory", units::size(needed_mib))
        }
        Lack::Cpus { .. } if least.gpus == 0 => units::counted(least.cpus, "CPU"),
        Lack::Cpus { .. } => "CPUs".to_string(),
        Lack::Memory { .. } => "memory".to_string(),
        Lack::Scratch { needed_mib, .. } => format!("{} of scratch", units::size(needed_mib)),
    };
    let what = match lacks {
        [] => "room".to_string(),
        _ => Vec::from_iter(lacks.iter().map(amount)).join(" and "),
    };
    match least.nodes {
        nodes if nodes > 1 && !resources.exclusive => format!("{what} on {nodes} nodes"),
        _ => what,
    }
}

fn first_few(mut parts: Vec<String>) -> String {
    if parts.len() > PARTS_NAMED {
        let more = parts.len() - PARTS_NAMED;
        parts.truncate(PARTS_NAMED);
        parts.push(format!("and {more} more in `labq nodes`"));
    }
    parts.join("; ")
}
