//! What running jobs and outsiders are seen to use, and the charges that follow.

use super::Cluster;
use crate::model::{
    Attempt, AttemptId, Change, Charge, Measure, OUTSIDE, Outcome, Progress, Sums, TaskId, Time,
    Usage,
};
use std::collections::{BTreeMap, BTreeSet};

/// A spell of outside use is written down this often, so that a crash of the head loses little of it.
const SECONDS_IN_A_SPELL: u64 = 600;

/// Who has used a card outside any job, and since when.
pub struct Spell {
    since: Time,
    seen_at: Time,
    users: BTreeSet<String>,
    kind: String,
}

pub struct LiveUse {
    pub usage: Usage,
    /// By number.
    pub steps: BTreeMap<u32, Usage>,
    /// In seconds, once past the threshold: the longest of its cards, and of those of its whole array.
    pub idle_for: Option<u64>,
    pub idle_in_array: Option<u64>,
}

/// By node and card.
pub type Spells = BTreeMap<(String, u32), Spell>;

impl Spell {
    /// Those who are on a card together share its time.
    fn charges(&self, (node, index): &(String, u32)) -> Vec<Charge> {
        let micros = self.seen_at.millis_since(self.since) * 1000 / self.users.len().max(1) as u64;
        let charge = |user: &String| Charge {
            source: format!("{OUTSIDE}/{node}/{index}/{user}"),
            keys: [user, "", "", node, &self.kind].map(String::from),
            since: self.since,
            until: self.seen_at,
            sums: Sums::of([(Measure::GpuOutside, micros)]),
        };
        self.users
            .iter()
            .filter(|_| micros > 0)
            .map(charge)
            .collect()
    }
}

impl Cluster {
    pub(super) fn progress(&self, node: &str, attempt: AttemptId) -> Option<&Progress> {
        self.nodes
            .get(node)?
            .observation
            .jobs
            .iter()
            .find(|progress| progress.attempt == attempt)
    }

    /// With what its nodes have last said, if it runs.
    pub fn usage_so_far(&self, attempt: &Attempt) -> Usage {
        let mut usage = attempt.usage.clone();
        for share in attempt.allocation.iter().filter(|share| !share.released) {
            if let Some(progress) = self.progress(&share.node, attempt.id) {
                add_node(
                    &mut usage,
                    attempt.allocation.len(),
                    &share.node,
                    &progress.usage,
                );
            }
        }
        usage
    }

    /// `None` unless the task holds an allocation.
    pub fn live_use(&self, id: TaskId) -> Option<LiveUse> {
        let task = self.tasks.get(&id)?;
        let attempt = task.attempt.as_ref()?;
        let idle_for = |attempt: &Attempt| {
            self.idle_cards(attempt)
                .iter()
                .map(|gpu| gpu.idle_ms / 1000)
                .max()
        };
        let siblings = self
            .idlers
            .attempts()
            .filter_map(|other| self.tasks.get(&other.task))
            .filter(|other| other.job == task.job);
        Some(LiveUse {
            usage: self.usage_so_far(attempt),
            steps: self.steps_so_far(attempt),
            idle_for: idle_for(attempt),
            idle_in_array: siblings
                .filter_map(|other| idle_for(other.attempt.as_ref()?))
                .max(),
        })
    }

    fn steps_so_far(&self, attempt: &Attempt) -> BTreeMap<u32, Usage> {
        let mut steps: BTreeMap<u32, Usage> = BTreeMap::new();
        for node in attempt.allocation.iter().map(|share| &share.node) {
            for (number, usage) in self
                .progress(node, attempt.id)
                .into_iter()
                .flat_map(|progress| &progress.steps)
            {
                steps.entry(*number).or_default().merge(node, usage);
            }
        }
        steps
    }

    pub(super) fn charges_of(&self, attempt: &Attempt) -> Vec<Charge> {
        let task = &self.tasks[&attempt.id.task];
        let payer = (
            self.jobs[&task.job].user.as_str(),
            task.request.account.as_deref(),
        );
        Charge::of_attempt(attempt, payer, self.now, |share| {
            self.gpu(&share.node, *share.gpus.first()?).ok()?.memory_mib
        })
    }

    /// Those that are still growing.
    pub fn open_charges(&self) -> Vec<Charge> {
        let attempts = self
            .books
            .running
            .keys()
            .filter_map(|id| self.tasks[id].attempt.as_ref());
        let so_far = attempts.map(|attempt| Attempt {
            usage: self.usage_so_far(attempt),
            ..Attempt::clone(attempt)
        });
        let outside = self
            .spells
            .iter()
            .flat_map(|(card, spell)| spell.charges(card));
        so_far
            .flat_map(|attempt| self.charges_of(&attempt))
            .chain(outside)
            .collect()
    }

    pub(super) fn note_activity(&mut self, node: &str) {
        let Some(state) = self.nodes.get_mut(node) else {
            return;
        };
        for progress in &mut state.observation.jobs {
            for gpu in progress.usage.gpus.iter_mut() {
                gpu.node = node.to_string();
            }
            if let Some(series) = progress
                .series
                .take()
                .filter(|_| state.shares.contains_key(&progress.attempt))
            {
                self.changes.push(Change::Series {
                    attempt: progress.attempt,
                    node: node.to_string(),
                    series,
                    at: self.now,
                });
            }
        }
        self.note_outside_use(node);
        self.watch_idle_cards();
    }

    /// What a node's share used in all. If the node was lost, its last word must do.
    pub(super) fn final_usage(&mut self, node: &str, outcome: &Outcome) -> Usage {
        if !outcome.series.points.is_empty() {
            let attempt = outcome.attempt;
            let series = outcome.series.clone();
            self.changes.push(Change::Series {
                attempt,
                node: node.to_string(),
                series,
                at: self.now,
            });
        }
        let last_word = self
            .progress(node, outcome.attempt)
            .filter(|_| outcome.usage == Usage::default());
        last_word
            .map_or(&outcome.usage, |progress| &progress.usage)
            .clone()
    }

    /// What runs on a card that a job has to itself is taken to be that job's, such as a container that it started.
    fn note_outside_use(&mut self, node: &str) {
        let Some(state) = self.nodes.get(node) else {
            return;
        };
        let mut charges = Vec::new();
        for gpu in &state.node.inventory.gpus {
            let is_held = state
                .shares
                .values()
                .any(|share| share.gpu_memory_mib.is_none() && share.gpus.contains(&gpu.index));
            let outsiders = state
                .observation
                .gpu(gpu.index)
                .into_iter()
                .flat_map(|reading| &reading.outsiders);
            let users: BTreeSet<String> = outsiders
                .filter(|one| !one.harmless && !is_held)
                .map(|one| one.user.clone().unwrap_or_default())
                .collect();
            let card = (node.to_string(), gpu.index);
            if let Some(spell) = self.spells.get_mut(&card) {
                // Of a long silence nothing is known.
                let was_watched = self.now.seconds_since(spell.seen_at) < SECONDS_IN_A_SPELL;
                spell.seen_at = if was_watched { self.now } else { spell.seen_at };
                if spell.users == users && self.now.seconds_since(spell.since) < SECONDS_IN_A_SPELL
                {
                    continue;
                }
                charges.extend(spell.charges(&card));
                self.spells.remove(&card);
            }
            if !users.is_empty() {
                self.spells.insert(
                    card,
                    Spell {
                        since: self.now,
                        seen_at: self.now,
                        users,
                        kind: gpu.kind.clone(),
                    },
                );
            }
        }
        self.changes.extend(charges.into_iter().map(Change::Charge));
    }
}

pub(super) fn add_node(usage: &mut Usage, nodes: usize, node: &str, more: &Usage) {
    usage.merge(node, more);
    usage.cpu_ms_by_node.extend(
        more.cpu_ms()
            .filter(|_| nodes > 1)
            .map(|millis| (node.to_string(), millis)),
    );
}
