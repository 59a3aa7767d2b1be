//! Tells owners who asked for it that a job has used a part of its time limit. Each part is told once.

use super::{
    jobs::{EVER, JobUpdate, asks_for},
    outbox::Outbox,
};
use crate::{
    cluster::Cluster,
    model::{Change, NoticeKind, State, Task, TaskId, Time, units},
    store::Result,
};
use std::collections::BTreeMap;

/// The parts of its time limit that a job can ask to hear of, in percent.
const MILESTONES: [(u64, &str); 3] = [
    (50, "TIME_LIMIT_50"),
    (80, "TIME_LIMIT_80"),
    (90, "TIME_LIMIT_90"),
];

/// The running tasks that asked to hear when their time runs low, and when each needs the next look.
#[derive(Default)]
pub struct TimeLimits(BTreeMap<TaskId, Time>);

/// Those that the task asked for, in order, and when it reaches each.
fn milestones(task: &Task) -> impl Iterator<Item = (Time, u64, &'static str)> {
    let attempt = task
        .attempt
        .as_ref()
        .filter(|_| task.state == State::Running);
    MILESTONES
        .into_iter()
        .filter(|(_, word)| asks_for(&task.request, word))
        .filter_map(move |(percent, word)| {
            let millis = attempt?.time_limit?.saturating_mul(10 * percent);
            Some((attempt?.started_at.plus_millis(millis), percent, word))
        })
}

impl TimeLimits {
    pub fn of(cluster: &Cluster) -> TimeLimits {
        let mut limits = TimeLimits::default();
        let attempts = cluster.nodes().flat_map(|node| node.shares.keys());
        for task in attempts.filter_map(|attempt| cluster.task(attempt.task)) {
            limits.watch(task, EVER);
        }
        limits
    }

    pub fn follow(&mut self, changes: &[Change]) {
        for change in changes {
            if let Change::Task { task, .. } = change {
                self.watch(task, EVER);
            }
        }
    }

    fn watch(&mut self, task: &Task, after: Time) {
        match milestones(task).find(|&(at, ..)| at > after) {
            Some((at, ..)) => self.0.insert(task.id, at),
            None => self.0.remove(&task.id),
        };
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.0.values().copied().min()
    }

    pub fn report(&mut self, outbox: &Outbox) -> Result<()> {
        let now = outbox.cluster.now();
        let due: Vec<TaskId> = self
            .0
            .extract_if(.., |_, at| *at <= now)
            .map(|(id, _)| id)
            .collect();
        for task in due.into_iter().filter_map(|id| outbox.cluster.task(id)) {
            self.watch(task, now);
            // After the head was away, only the latest is worth saying.
            let reached = milestones(task).take_while(|&(at, ..)| at <= now).last();
            let limit = task.attempt.as_ref().and_then(|attempt| attempt.time_limit);
            let (Some((_, percent, word)), Some(limit), Some(job)) =
                (reached, limit, outbox.cluster.job(task.job))
            else {
                continue;
            };
            if outbox.is_new(
                job.id,
                &format!("{word} of {limit} for {}.{}", task.id, task.attempts),
                EVER,
            )? {
                let what = format!(
                    "has used {percent}% of its time limit of {}",
                    units::duration(limit)
                );
                outbox.tell(
                    job,
                    task,
                    &JobUpdate {
                        kind: NoticeKind::TimeLimit,
                        mail_types: &[word],
                        what,
                    },
                )?;
            }
        }
        Ok(())
    }
}
