//! Jobs that hold a card and leave it idle.

use super::Cluster;
use crate::model::{Attempt, AttemptId, GpuUse, State, Stop, StopKind, TaskId, Time, units};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Idlers {
    /// Whose owners have been told, and since when they have been warned of the end.
    told: BTreeMap<AttemptId, Option<Time>>,
}

impl Idlers {
    pub fn attempts(&self) -> impl Iterator<Item = &AttemptId> {
        self.told.keys()
    }
}

impl Cluster {
    /// Those that have been idle past the threshold. A silent node's last word says nothing of now.
    pub fn idle_cards(&self, attempt: &Attempt) -> Vec<&GpuUse> {
        let is_heard = |node: &str| {
            self.nodes
                .get(node)
                .is_some_and(|state| state.silent_since.is_none())
        };
        let shares = attempt
            .allocation
            .iter()
            .filter(|share| !share.gpus.is_empty() && is_heard(&share.node));
        let cards = shares
            .filter_map(|share| self.progress(&share.node, attempt.id))
            .flat_map(|one| &one.usage.gpus);
        cards
            .filter(|gpu| {
                attempt.state == State::Running && gpu.idle_ms / 1000 >= self.settings.idle_after
            })
            .collect()
    }

    pub(super) fn watch_idle_cards(&mut self) {
        let holders = self
            .books
            .running
            .values()
            .filter(|job| job.amount.gpus > 0.0);
        let describe = |attempt: &Attempt| {
            let idle = self.idle_cards(attempt);
            let held = attempt
                .allocation
                .iter()
                .map(|share| share.gpus.len())
                .sum::<usize>();
            let time = units::duration(idle.iter().map(|gpu| gpu.idle_ms / 1000).min()?);
            let cards: Vec<String> = idle
                .iter()
                .map(|gpu| format!("GPU {} of {}", gpu.index, gpu.node))
                .collect();
            Some((
                attempt.id,
                format!("it has left {} idle for {time}", cards.join(" and ")),
                idle.len() == held,
            ))
        };
        let idlers: Vec<_> = holders
            .filter_map(|job| describe(self.tasks[&job.task].attempt.as_ref()?))
            .collect();
        self.idlers
            .told
            .retain(|id, _| idlers.iter().any(|(other, ..)| other == id));

        // A job that works on some of its cards would lose that work.
        let endable: Vec<TaskId> = idlers
            .iter()
            .filter(|(.., wholly)| *wholly)
            .map(|(id, ..)| id.task)
            .collect();
        let wanted = self
            .settings
            .idle_grace
            .map(|_| self.who_waits_for(&endable))
            .unwrap_or_default();
        for (id, fact, _) in idlers {
            let before = self.idlers.told.get(&id).copied();
            let waiter = wanted.get(&id.task).map(|&task| self.whose(task));
            let warned_at = before
                .flatten()
                .or(Some(self.now))
                .filter(|_| waiter.is_some());
            self.idlers.told.insert(id, warned_at);
            match (waiter.zip(self.settings.idle_grace), before) {
                (Some((waiter, grace)), Some(Some(at))) if self.now.seconds_since(at) >= grace => {
                    let cause = format!("{fact}, and {waiter} waited");
                    self.stop(
                        id.task,
                        Stop {
                            kind: StopKind::Cancel,
                            cause,
                            by: None,
                        },
                    );
                }
                (Some((waiter, grace)), None | Some(None)) => {
                    let threat = format!(
                        "{fact}, and {waiter} waits; it will be ended in {} unless it uses the GPU",
                        units::duration(grace)
                    );
                    self.log(id.task, "idle_warning", None, threat);
                }
                (None, None) => self.log(id.task, "idle_gpu", None, fact),
                _ => {}
            }
        }
    }

    /// For each idle job, a waiting one that would start on its card if the idle ones were gone.
    fn who_waits_for(&self, idle: &[TaskId]) -> BTreeMap<TaskId, TaskId> {
        let mut wanted = BTreeMap::new();
        if idle.is_empty() {
            return wanted;
        }
        let mut outlook = self.outlook();
        // What is ending, or would yield, makes room by itself.
        outlook
            .holdings
            .retain(|one| !one.stopping && !one.preemptible);
        for candidate in self
            .ranked()
            .iter()
            .filter(|one| one.group.gpus > 0 && !one.group.preemptible)
        {
            for member in self
                .queue
                .members(candidate.group)
                .take(idle.len() + self.books.running.len())
            {
                let seeker = self.seeker(candidate);
                let task = &self.tasks[&member.task];
                let without = |gone: &[TaskId]| {
                    outlook.find(
                        &seeker,
                        outlook.rooms_with(
                            outlook
                                .holdings
                                .iter()
                                .filter(|one| !gone.contains(&one.task)),
                        ),
                        self.now,
                    )
                };
                let mut gone: Vec<TaskId> = idle
                    .iter()
                    .copied()
                    .filter(|task| !wanted.contains_key(task))
                    .collect();
                if self
                    .bar(candidate.group, &self.jobs[&task.job], &outlook.promised)
                    .is_some()
                    || without(&gone).is_none()
                {
                    break;
                }
                for spared in gone.clone() {
                    let rest: Vec<TaskId> = gone
                        .iter()
                        .copied()
                        .filter(|&other| other != spared)
                        .collect();
                    gone = if without(&rest).is_some() { rest } else { gone };
                }
                let Some(spot) = without(&gone) else { break };
                wanted.extend(gone.iter().map(|&idler| (idler, task.id)));
                outlook.holdings.retain(|one| !gone.contains(&one.task));
                outlook.promise(task, spot, self.now);
            }
        }
        wanted
    }
}
