//! What running jobs have used so far, by their nodes' latest observations. It changes nothing.

use super::{rules::warnings, state::Cluster};
use crate::model::{Attempt, Charge, EventKind, GpuUse, Progress, State, TaskId, Usage};
use std::collections::BTreeMap;

pub struct LiveUse {
    pub usage: Usage,
    /// By number.
    pub steps: BTreeMap<u32, Usage>,
    /// In seconds, once past the threshold: the longest that any of its GPUs has been idle, and any of its whole array's.
    pub idle_for: Option<u64>,
    pub idle_in_array: Option<u64>,
    /// Those that still hold.
    pub warnings: Vec<EventKind>,
}

impl Cluster {
    /// `None` unless the task has an attempt.
    pub fn live_use(&self, id: TaskId) -> Option<LiveUse> {
        let task = self.task(id)?;
        let attempt = task.attempt.as_ref()?;
        let idle_for = |attempt: &Attempt| {
            self.idle_gpus(attempt)
                .iter()
                .map(|gpu| gpu.idle_ms / 1000)
                .max()
        };
        let idle_tasks = self
            .idle_notices
            .attempts()
            .filter_map(|other| self.task(other.task));
        let idle_in_array = idle_tasks.filter(|other| other.job == task.job);
        let mut steps: BTreeMap<u32, Usage> = BTreeMap::new();
        for share in &attempt.allocation {
            for (&number, usage) in self
                .progress(&share.node, attempt)
                .iter()
                .flat_map(|progress| &progress.steps)
            {
                steps.entry(number).or_default().merge(&share.node, usage);
            }
        }
        let idle_notice = self
            .idle_notices
            .get(attempt.id)
            .filter(|_| idle_for(attempt).is_some());
        let idle_warning = idle_notice.map(|notice| notice.warning.clone());
        Some(LiveUse {
            warnings: idle_warning
                .into_iter()
                .chain(warnings::of_time_limit(self, task))
                .collect(),
            usage: self.usage_so_far(attempt),
            steps,
            idle_for: idle_for(attempt),
            idle_in_array: idle_in_array
                .filter_map(|other| idle_for(other.attempt.as_ref()?))
                .max(),
        })
    }

    pub fn usage_so_far(&self, attempt: &Attempt) -> Usage {
        let mut usage = attempt.usage.clone();
        for share in attempt.allocation.iter().filter(|share| !share.released) {
            if let Some(progress) = self.progress(&share.node, attempt) {
                usage.add_node(&share.node, attempt.allocation.len(), &progress.usage);
            }
        }
        usage
    }

    /// Those that have been idle past the threshold.
    pub fn idle_gpus(&self, attempt: &Attempt) -> Vec<&GpuUse> {
        let mut idle = Vec::new();
        if attempt.state != State::Running {
            return idle;
        }
        for share in attempt
            .allocation
            .iter()
            .filter(|share| !share.gpus.is_empty())
        {
            // A silent node's last observation says nothing of now.
            if let Some(state) = self.nodes.get(&share.node)
                && state.is_connected()
                && let Some(progress) = state.progress(attempt.id)
            {
                idle.extend(
                    progress
                        .usage
                        .gpus
                        .iter()
                        .filter(|gpu| gpu.idle_ms / 1000 >= self.settings().idle_after),
                );
            }
        }
        idle
    }

    /// The spell that is not stored yet.
    pub fn open_capacity(&self) -> crate::model::CapacitySpell {
        self.capacity
    }

    /// The charges that are still growing: those of running attempts, and of outside use.
    pub fn open_charges(&self) -> Vec<Charge> {
        let mut charges = Vec::new();
        for attempt in self
            .view()
            .running
            .iter()
            .map(|running| running.task)
            .chain(self.view().remote.forwarded())
            .filter_map(|task| self.attempt(task))
        {
            charges.extend(self.charges_of(&Attempt {
                usage: self.usage_so_far(attempt),
                ..attempt.clone()
            }));
        }
        charges.extend(self.outside_use.open_charges());
        charges
    }

    pub(super) fn charges_of(&self, attempt: &Attempt) -> Vec<Charge> {
        let view = self.view();
        let task = self.known_task(attempt.id.task);
        let payer = (
            view.job_of(task).user.as_str(),
            task.request.account.as_deref(),
        );
        Charge::of_attempt(attempt, payer, view.now, |share| view.gpu_size_mib(share))
    }

    fn progress(&self, node: &str, attempt: &Attempt) -> Option<&Progress> {
        self.nodes.get(node)?.progress(attempt.id)
    }
}
