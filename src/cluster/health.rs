//! Believing the hardware: what workers see on their cards, cards out of service, and nodes that cannot launch.

use super::{Cluster, NodeState};
use crate::model::{
    AttemptId, Code, Ending, Gpu, NodeAllocation, Observation, Refusal, Time, Withdrawal, units,
};

const FAILURES_BEFORE_A_PAUSE: u32 = 3;
const FIRST_PAUSE_SECONDS: u64 = 60;
const LONGEST_PAUSE_SECONDS: u64 = 15 * 60;

/// A node's latest run of failed launches.
#[derive(Default)]
pub struct Launches {
    failures: u32,
    last_error: String,
    pub(super) paused_until: Option<Time>,
}

impl Launches {
    pub(super) fn note(&mut self, ending: &Ending, now: Time) {
        match ending {
            // What was sent before the pause, or started before the trouble, says nothing new.
            _ if self.paused_until.is_some() => {}
            Ending::BadNode(why) => {
                self.failures = self.failures + 1;
                self.last_error = why.clone();
                let pause = |repeats: u32| {
                    (FIRST_PAUSE_SECONDS << repeats.min(8)).min(LONGEST_PAUSE_SECONDS)
                };
                let repeats = self.failures.checked_sub(FAILURES_BEFORE_A_PAUSE);
                self.paused_until = repeats.map(|repeats| now.plus_seconds(pause(repeats)));
            }
            Ending::Stopped | Ending::Declined(_) | Ending::NoAccount(_) | Ending::NoFolder(_) => {}
            _ => self.failures = 0,
        }
    }

    pub(super) fn obstacle(&self) -> Option<String> {
        self.paused_until.map(|_| {
            format!(
                "failed {} launches in a row, and is paused for some minutes ({})",
                self.failures, self.last_error
            )
        })
    }
}

impl NodeState {
    /// Why the card cannot be had whole, whatever labq's own jobs do. Follows "GPU 2".
    pub fn gpu_obstacle(&self, gpu: &Gpu) -> Option<String> {
        let fault = gpu.fault.as_ref().map(|fault| fault.text.clone());
        let drained = || {
            self.node
                .drained_gpus
                .get(&gpu.index)
                .map(|drain| format!("is drained ({})", drain.reason))
        };
        fault
            .or_else(drained)
            .or_else(|| self.observation.gpu(gpu.index)?.outside_use())
    }

    /// Lasts through pauses and between them, until a launch succeeds.
    pub fn launch_trouble(&self) -> Option<String> {
        let Launches {
            failures,
            last_error,
            ..
        } = &self.launches;
        (*failures >= FAILURES_BEFORE_A_PAUSE)
            .then(|| format!("it failed {failures} launches in a row ({last_error})"))
    }

    pub fn outside_memory(&self) -> Option<String> {
        let mib = self.observation.readings.outside_memory_mib;
        (mib > 0).then(|| {
            format!(
                "processes outside labq take {} of its memory",
                units::size(mib)
            )
        })
    }

    /// A job over its slice takes what it really has, until it is ended.
    pub(super) fn slice_in_use(&self, attempt: AttemptId, share: &NodeAllocation) -> Option<u64> {
        let declared = share.gpu_memory_mib?;
        share
            .gpus
            .first()
            .and_then(|&index| self.observation.gpu(index)?.memory_of(attempt))
            .max(Some(declared))
    }

    /// How far the attempt is over its slice of a card, in words.
    pub(super) fn overdraft(&self, attempt: AttemptId) -> Option<String> {
        let share = self.shares.get(&attempt)?;
        let declared = share.gpu_memory_mib?;
        let used = self
            .observation
            .gpu(*share.gpus.first()?)?
            .memory_of(attempt)?;
        (used > declared).then(|| {
            let used = units::exact_size(used);
            let declared = units::exact_size(declared);
            format!("it uses {used} of a shared GPU and declared {declared}; it is ended unless it frees the rest")
        })
    }
}

impl Cluster {
    pub fn record_observation(&mut self, name: &str, observation: Observation) {
        let Some(state) = self.nodes.get_mut(name) else {
            return;
        };
        let overdrafts = |state: &NodeState| -> Vec<(AttemptId, String)> {
            state
                .shares
                .keys()
                .filter_map(|&attempt| Some((attempt, state.overdraft(attempt)?)))
                .collect()
        };
        let known = overdrafts(state);
        let before = std::mem::replace(&mut state.observation, observation.without_arguments());
        self.may_schedule |= state.check_mounts(&self.settings);
        let now = &state.observation;
        self.may_schedule |= before.readings.scratch_room_mib < now.readings.scratch_room_mib;
        self.may_schedule |= before.gpus != now.gpus
            || before.readings.outside_memory_mib != now.readings.outside_memory_mib;
        for (attempt, text) in overdrafts(state) {
            if !known.iter().any(|(warned, _)| *warned == attempt) {
                self.log(attempt.task, "warned", None, text);
            }
        }
        self.note_activity(name);
    }

    pub fn gpu(&self, node: &str, index: u32) -> Result<&Gpu, Refusal> {
        let found = self
            .node(node)?
            .node
            .inventory
            .gpus
            .iter()
            .find(|gpu| gpu.index == index);
        found.ok_or_else(|| {
            Code::NotFound.because(format!("{node} has no GPU {index}; `labq gpus` lists them"))
        })
    }

    /// Takes one card out of service and lets its jobs finish, or with `None` puts it back.
    pub fn withdraw_gpu(
        &mut self,
        node: &str,
        index: u32,
        withdrawal: Option<Withdrawal>,
    ) -> Result<(), Refusal> {
        self.gpu(node, index)?;
        self.edit_node(node, |state| match withdrawal {
            Some(withdrawal) => _ = state.node.drained_gpus.insert(index, withdrawal),
            None => _ = state.node.drained_gpus.remove(&index),
        });
        Ok(())
    }

    /// The next launch shows whether the node has recovered.
    pub(super) fn end_pauses(&mut self) {
        for state in self.nodes.values_mut() {
            self.may_schedule |= state
                .launches
                .paused_until
                .take_if(|until| *until <= self.now)
                .is_some();
        }
    }
}
