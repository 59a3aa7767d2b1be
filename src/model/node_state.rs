//! All that the head knows of a node at one moment, and what keeps jobs from the node or from its GPUs.

use super::{
    Area, AttemptId, Capabilities, Ending, Gpu, GpuFault, GpuOveruse, Mount, Node, NodeAllocation,
    Observation, OutsideProcess, Progress, Time, Withdrawal, WithdrawalReason,
};
use std::collections::BTreeMap;

const FAILURES_BEFORE_A_PAUSE: u32 = 3;
const FIRST_PAUSE_SECONDS: u64 = 60;
const LONGEST_PAUSE_SECONDS: u64 = 15 * 60;

/// Only `node` is stored. The rest comes from the worker, or from the tasks, after each start of the head.
#[derive(Clone)]
pub struct NodeState {
    pub node: Node,
    /// `None` while its worker is connected.
    pub silent_since: Option<Time>,
    pub capabilities: Capabilities,
    pub observation: Observation,
    pub launch_failures: LaunchFailures,
    pub missing_area: Option<MissingArea>,
    /// What is booked on it.
    pub shares: BTreeMap<AttemptId, NodeAllocation>,
    /// What runs there and is not booked: attempts that were given up, or that began after the backup that the head
    /// was restored from. They keep their resources until they end.
    pub unbooked: BTreeMap<AttemptId, NodeAllocation>,
}

/// A node's latest run of failed launches.
#[derive(Clone, Debug, Default)]
pub struct LaunchFailures {
    pub count: u32,
    pub last_error: String,
    pub paused_until: Option<Time>,
}

/// A shared area that a node should have mounted.
#[derive(Clone, Debug, PartialEq)]
pub struct MissingArea {
    pub name: String,
    pub path: String,
    /// In the worker's words. `None` until it has looked.
    pub fault: Option<String>,
}

/// Why a node takes no new work.
#[derive(Clone, Debug)]
pub enum NodeObstacle {
    Withdrawn(Withdrawal),
    Silent,
    MissingArea(MissingArea),
    Paused(LaunchFailures),
}

/// Why a GPU cannot be had whole, whatever labq's own jobs do.
#[derive(Clone, Debug)]
pub enum GpuObstacle {
    Faulty(GpuFault),
    Drained(WithdrawalReason),
    OutsideUse(Vec<OutsideProcess>),
}

impl NodeState {
    /// A node counts as silent until its worker connects.
    pub fn new(node: Node, now: Time) -> NodeState {
        NodeState {
            node,
            silent_since: Some(now),
            capabilities: Capabilities::new(),
            observation: Observation::default(),
            launch_failures: LaunchFailures::default(),
            missing_area: None,
            shares: BTreeMap::new(),
            unbooked: BTreeMap::new(),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.silent_since.is_none()
    }

    /// Those that hold some of its resources, which a forwarded attempt's does not.
    pub fn local_shares(&self) -> impl Iterator<Item = (&AttemptId, &NodeAllocation)> {
        self.shares
            .iter()
            .filter(|(_, share)| share.remote.is_none())
    }

    pub fn is_down(&self) -> bool {
        self.node
            .withdrawal
            .as_ref()
            .is_some_and(|withdrawal| withdrawal.down)
    }

    pub fn is_in_service(&self) -> bool {
        self.obstacle().is_none()
    }

    pub fn obstacle(&self) -> Option<NodeObstacle> {
        if let Some(withdrawal) = &self.node.withdrawal {
            Some(NodeObstacle::Withdrawn(withdrawal.clone()))
        } else if !self.is_connected() {
            Some(NodeObstacle::Silent)
        } else if let Some(area) = &self.missing_area {
            Some(NodeObstacle::MissingArea(area.clone()))
        } else if self.launch_failures.paused_until.is_some() {
            Some(NodeObstacle::Paused(self.launch_failures.clone()))
        } else {
            None
        }
    }

    pub fn gpu(&self, index: u32) -> Option<&Gpu> {
        self.node
            .inventory
            .gpus
            .iter()
            .find(|gpu| gpu.index == index)
    }

    pub fn gpu_obstacle(&self, gpu: &Gpu) -> Option<GpuObstacle> {
        if let Some(fault) = &gpu.fault {
            Some(GpuObstacle::Faulty(fault.clone()))
        } else if let Some(drain) = self.node.drained_gpus.get(&gpu.index) {
            Some(GpuObstacle::Drained(drain.reason.clone()))
        } else {
            self.outside_use(gpu.index)
        }
    }

    pub fn outside_use(&self, index: u32) -> Option<GpuObstacle> {
        let processes: Vec<OutsideProcess> = self
            .observation
            .gpu(index)?
            .blocking_processes()
            .cloned()
            .collect();
        (!processes.is_empty()).then_some(GpuObstacle::OutsideUse(processes))
    }

    /// What a share of a shared GPU takes of it. A job that is over its slice takes what it really has.
    pub fn slice_in_use(&self, attempt: AttemptId, share: &NodeAllocation) -> Option<u64> {
        let declared_mib = share.gpu_memory_mib?;
        Some(
            self.gpu_memory_of(attempt, share)
                .unwrap_or(0)
                .max(declared_mib),
        )
    }

    pub fn gpu_overuse(&self, attempt: AttemptId) -> Option<GpuOveruse> {
        let share = self.shares.get(&attempt)?;
        let declared_mib = share.gpu_memory_mib?;
        let used_mib = self.gpu_memory_of(attempt, share)?;
        (used_mib > declared_mib).then_some(GpuOveruse {
            declared_mib,
            used_mib,
        })
    }

    fn gpu_memory_of(&self, attempt: AttemptId, share: &NodeAllocation) -> Option<u64> {
        self.observation
            .gpu(*share.gpus.first()?)?
            .memory_of(attempt)
    }

    pub fn progress(&self, attempt: AttemptId) -> Option<&Progress> {
        self.observation
            .jobs
            .iter()
            .find(|progress| progress.attempt == attempt)
    }

    pub fn mount(&self, area: &Area) -> Option<&Mount> {
        self.observation.mounts.get(&area.path)
    }
}

impl LaunchFailures {
    /// Counts how an attempt ended on the node. Each further failure pauses the node for longer.
    pub fn note(&mut self, ending: &Ending, now: Time) {
        // What was sent before the pause, or started before the trouble, says nothing new.
        if self.paused_until.is_some() {
            return;
        }
        match ending {
            Ending::BadNode(error) => {
                self.count += 1;
                self.last_error = error.clone();
                if let Some(repeats) = self.count.checked_sub(FAILURES_BEFORE_A_PAUSE) {
                    let seconds =
                        (FIRST_PAUSE_SECONDS << repeats.min(8)).min(LONGEST_PAUSE_SECONDS);
                    self.paused_until = Some(now.plus_seconds(seconds));
                }
            }
            Ending::Stopped | Ending::Declined(_) | Ending::NoAccount(_) | Ending::NoFolder(_) => {}
            _ => self.count = 0,
        }
    }

    /// True through pauses and between them, until a launch succeeds.
    pub fn is_persistent(&self) -> bool {
        self.count >= FAILURES_BEFORE_A_PAUSE
    }
}
