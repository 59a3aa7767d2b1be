//! What keeps jobs from nodes and GPUs.

use crate::{
    api::WithdrawalView,
    model::{
        Capability, GpuObstacle, GpuOveruse, NodeObstacle, NodeState, OutsideProcess, Place,
        Withdrawal, WithdrawalReason, hostlist, units,
    },
    scheduler::{ClusterView, Obstacle},
};
use std::fmt::{Display, Formatter, Result};

const PROCESSES_NAMED: usize = 3;

impl Display for WithdrawalReason {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            WithdrawalReason::Given(text) => f.write_str(text),
            WithdrawalReason::Silent { silent_seconds } => {
                write!(f, "silent for {}", units::duration(*silent_seconds))
            }
        }
    }
}

pub fn withdrawal_view(withdrawal: &Withdrawal) -> WithdrawalView {
    let Withdrawal {
        down,
        reason,
        by,
        at,
    } = withdrawal.clone();
    WithdrawalView {
        down,
        reason: reason.to_string(),
        by,
        at,
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if !self.gpus.is_empty() {
            let indices: Vec<String> = self.gpus.iter().map(u32::to_string).collect();
            write!(f, "GPU {} of ", indices.join(","))?;
        }
        f.write_str(&self.node)
    }
}

/// It follows the node's name.
impl Display for NodeObstacle {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            NodeObstacle::Withdrawn(Withdrawal {
                down: true, reason, ..
            }) => write!(f, "is down ({reason})"),
            NodeObstacle::Withdrawn(Withdrawal { reason, .. }) => {
                write!(f, "is drained ({reason})")
            }
            NodeObstacle::Silent => write!(f, "is not responding"),
            NodeObstacle::MissingArea(area) => {
                let fault = area.fault.as_deref().unwrap_or("has not been checked yet");
                write!(f, "lacks the area {} ({} {fault})", area.name, area.path)
            }
            NodeObstacle::Paused(failures) => write!(
                f,
                "failed {} launches in a row, and is paused for some minutes ({})",
                failures.count, failures.last_error
            ),
        }
    }
}

/// It follows "GPU 2".
impl Display for GpuObstacle {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            GpuObstacle::Faulty(fault) => f.write_str(&fault.text),
            GpuObstacle::Drained(reason) => write!(f, "is drained ({reason})"),
            GpuObstacle::OutsideUse(processes) => {
                let mut names: Vec<String> = processes
                    .iter()
                    .take(PROCESSES_NAMED)
                    .map(ToString::to_string)
                    .collect();
                if processes.len() > PROCESSES_NAMED {
                    names.push(format!("{} more", processes.len() - PROCESSES_NAMED));
                }
                write!(f, "is used outside labq by {}", names.join(" and "))
            }
        }
    }
}

impl Display for OutsideProcess {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let facts = [
            self.pid.map(|pid| format!("pid {pid}")),
            self.command.clone(),
            self.memory_mib.map(units::size),
        ];
        let facts: Vec<String> = facts.into_iter().flatten().collect();
        let user = self.user.as_deref();
        match &self.container {
            None => f.write_str(user.unwrap_or("an unseen process"))?,
            Some(name) => {
                write!(f, "the container {name}")?;
                self.job
                    .iter()
                    .try_for_each(|job| write!(f, " of job {job}"))?;
                user.iter().try_for_each(|user| write!(f, " of {user}"))?;
            }
        }
        write!(f, " ({})", facts.join(", "))
    }
}

impl Display for GpuOveruse {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let used = units::exact_size(self.used_mib);
        let declared = units::exact_size(self.declared_mib);
        write!(
            f,
            "it uses {used} of a shared GPU and declared {declared}; it will be ended unless it frees the extra memory"
        )
    }
}

impl Display for Obstacle {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Obstacle::Node { node, obstacle } => write!(f, "{node} {obstacle}"),
            Obstacle::OldWorker { node, lacks } => {
                let action = match lacks {
                    Capability::SeparateAppendModes => "append to an array's shared error file",
                    Capability::Forwarding => "forward jobs",
                    Capability::InteractiveAccess => "run a kept shell or a notebook",
                    Capability::Unknown => "run it",
                };
                write!(
                    f,
                    "the worker of {node} is too old to {action}, and an admin must upgrade it"
                )
            }
            Obstacle::Gpu {
                node,
                index,
                obstacle,
            } => write!(f, "GPU {index} on {node} {obstacle}"),
            Obstacle::OutsideMemory { node, mib } => {
                write!(f, "on {node}, {}", outside_memory(*mib))
            }
            Obstacle::Scratch { node, free_mib } => {
                write!(
                    f,
                    "the scratch disk of {node} has only {} free",
                    units::size(*free_mib)
                )
            }
            Obstacle::UnbookedJobs { node, count } => {
                let jobs = units::counted(*count as u64, "job");
                write!(
                    f,
                    "{node} still runs {jobs} that the head has given up or has no record of"
                )
            }
        }
    }
}

fn outside_memory(mib: u64) -> String {
    format!(
        "processes outside labq take {} of its memory",
        units::size(mib)
    )
}

/// What keeps some of the node's GPUs or memory from jobs. GPUs with the same obstacle share a sentence.
pub fn node_notes(state: &NodeState) -> Vec<String> {
    let inventory = &state.node.inventory;
    let mut alike: Vec<(String, Vec<String>)> = Vec::new();
    for gpu in &inventory.gpus {
        let Some(obstacle) = state.gpu_obstacle(gpu).map(|obstacle| obstacle.to_string()) else {
            continue;
        };
        match alike.iter_mut().find(|(known, _)| *known == obstacle) {
            Some((_, indices)) => indices.push(gpu.index.to_string()),
            None => alike.push((obstacle, vec![gpu.index.to_string()])),
        }
    }
    let mut notes = inventory.gpu_problems.clone();
    notes.extend(inventory.gpu_notes.clone());
    for (obstacle, indices) in alike {
        let each = if indices.len() > 1 { "each of " } else { "" };
        notes.push(format!("{each}GPU {} {obstacle}", indices.join(",")));
    }
    let outside_mib = state.observation.readings.outside_memory_mib;
    if outside_mib > 0 {
        notes.push(outside_memory(outside_mib));
    }
    notes
}

/// A name in a partition that no node has is either misspelt, or that of a box which is yet to join.
pub fn partition_notices(view: ClusterView) -> Vec<String> {
    let mut notices = Vec::new();
    for partition in &view.settings.partitions {
        let unknown = hostlist::compress(
            partition
                .nodes
                .iter()
                .flatten()
                .filter(|name| !view.nodes.contains_key(*name)),
        );
        if !unknown.is_empty() {
            let name = &partition.name;
            notices.push(format!("partition {name} names nodes that have not joined: {unknown}; `labq nodes` has the names"));
        }
    }
    notices
}
