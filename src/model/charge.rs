//! What reports add up. Everything is a whole number, so that the parts of a charge add up to it exactly.

use super::{Attempt, NodeAllocation, REMOTE_MARK, RemoteRun, State, Time, sum_of_known};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How the source of outside use begins. An attempt's begins with its id.
pub const OUTSIDE: &str = "outside";
pub const DAY_MS: i64 = 86_400_000;

/// Those up to `GpuOutside` are spread evenly over a charge's time. The rest count at its start or its end.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Measure {
    /// In milliseconds of one core. What was measured is the part of what was held whose use is known.
    CpuHeld,
    CpuMeasured,
    CpuUsed,
    /// In microseconds of one card.
    GpuHeld,
    GpuMeasured,
    GpuUsed,
    EnergyMeasured,
    Millijoules,
    GpuOutside,
    Started,
    WaitedMs,
    Ended,
    Failed,
}

pub const MEASURES: usize = Measure::Failed as usize + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sums(pub [i64; MEASURES]);

impl std::ops::Index<Measure> for Sums {
    type Output = i64;

    fn index(&self, measure: Measure) -> &i64 {
        &self.0[measure as usize]
    }
}

impl Sums {
    pub fn of(figures: impl IntoIterator<Item = (Measure, u64)>) -> Sums {
        let mut sums = Sums::default();
        // No real figure comes near the bound, and a node's wrong one must not overflow a year's total.
        for (measure, figure) in figures {
            sums.0[measure as usize] = figure.min(1 << 52) as i64;
        }
        sums
    }

    pub fn add(&mut self, other: &Sums) {
        for (sum, more) in self.0.iter_mut().zip(other.0) {
            *sum = sum.saturating_add(more);
        }
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    #[default]
    User,
    Account,
    Partition,
    Node,
    #[value(alias = "gpu_type")]
    GpuType,
    /// One row for each job, or for each task of an array.
    Job,
    /// Calendar months, in UTC.
    Month,
    /// The groups in the configuration, with their current members.
    Group,
}

/// One node's part in an attempt, or a spell of outside use of a card.
#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    /// Tells it from any other that began at the same moment.
    pub source: String,
    /// By the first five of [`Grouping`]. An empty one is none.
    pub keys: [String; 5],
    pub since: Time,
    pub until: Time,
    pub sums: Sums,
}

impl Charge {
    /// The attempt so far, if it has not ended. `card_mib` is the size of a share's one card.
    pub fn of_attempt(
        attempt: &Attempt,
        (user, account): (&str, Option<&str>),
        now: Time,
        card_mib: impl Fn(&NodeAllocation) -> Option<u64>,
    ) -> Vec<Charge> {
        let since = attempt.started_at;
        let usage = &attempt.usage;
        let until = attempt.ended_at.unwrap_or(now).max(since);
        let millis = until.millis_since(since);
        let has_ended = attempt.ended_at.is_some();
        let has_failed = has_ended
            && !matches!(
                attempt.state,
                State::Completed | State::Cancelled | State::Requeued
            );
        let charge = |(position, share): (usize, &NodeAllocation)| {
            let cpu_held = millis.saturating_mul(share.cpus.into());
            let cpu_used = match attempt.allocation.len() {
                1 => usage.cpu_ms(),
                _ => usage.cpu_ms_by_node.get(&share.node).copied(),
            };
            let (part, whole) = share.gpu_memory_mib.zip(card_mib(share)).unwrap_or((1, 1));
            let card_held =
                (u128::from(millis) * 1000 * u128::from(part) / u128::from(whole.max(1))) as u64;
            let cards = || usage.gpus.iter().filter(|gpu| gpu.node == share.node);
            let held = |count: usize| card_held.saturating_mul(count as u64);
            let rates: Vec<f64> = cards().filter_map(|gpu| gpu.utilization()).collect();
            // An attempt counts once, on its first node.
            let once = u64::from(position == 0);
            let sums = Sums::of([
                (Measure::CpuHeld, cpu_held),
                (Measure::CpuMeasured, cpu_used.map_or(0, |_| cpu_held)),
                (Measure::CpuUsed, cpu_used.unwrap_or(0)),
                (Measure::GpuHeld, held(share.gpus.len())),
                (Measure::GpuMeasured, held(rates.len())),
                (
                    Measure::GpuUsed,
                    // A slice may keep the whole card busy, and has then used all that it held.
                    ((rates.iter().sum::<f64>() * millis as f64 * 1000.0).round() as u64)
                        .min(held(rates.len())),
                ),
                (
                    Measure::EnergyMeasured,
                    held(
                        cards()
                            .filter(|gpu| gpu.energy_millijoules.is_some())
                            .count(),
                    ),
                ),
                (
                    Measure::Millijoules,
                    sum_of_known(cards().map(|gpu| gpu.energy_millijoules)).unwrap_or(0),
                ),
                (Measure::Started, once),
                (
                    Measure::WaitedMs,
                    once * since.millis_since(attempt.queued_at),
                ),
                (Measure::Ended, once * u64::from(has_ended)),
                (Measure::Failed, once * u64::from(has_failed)),
            ]);
            let kind = share.gpu_type.as_deref().unwrap_or_default();
            let keys = [
                user,
                account.unwrap_or_default(),
                &attempt.partition,
                &share.node,
                kind,
            ]
            .map(String::from);
            Charge {
                source: format!("{}/{position}", attempt.id),
                keys,
                since,
                until,
                sums,
            }
        };
        let Some(remote) = attempt.remote() else {
            return attempt.allocation.iter().enumerate().map(charge).collect();
        };
        let on_cluster = |run: &RemoteRun| {
            let share = NodeAllocation {
                node: format!("{REMOTE_MARK}{}", remote.cluster),
                cpus: run.cpus,
                gpus: vec![0; run.gpus.min(u16::MAX.into()) as usize],
                ..NodeAllocation::default()
            };
            charge((0, &share))
        };
        remote.status.run.iter().map(on_cluster).collect()
    }

    /// `None` for outside use, by job.
    pub fn key(&self, by: Grouping) -> Option<&str> {
        match self.keys.get(by as usize) {
            Some(key) => Some(key),
            None => self
                .source
                .split_once('.')
                .map(|(task, _)| task)
                .filter(|_| !self.source.starts_with(OUTSIDE)),
        }
    }

    /// What has accrued before `time`.
    fn before(&self, time: Time) -> Sums {
        let length = (self.until.0 - self.since.0).max(1);
        let passed = time.0.saturating_sub(self.since.0).clamp(0, length);
        Sums(std::array::from_fn(|at| match self.sums.0[at] {
            whole if at <= Measure::GpuOutside as usize => {
                (i128::from(whole) * i128::from(passed) / i128::from(length)) as i64
            }
            whole if at <= Measure::WaitedMs as usize => whole * i64::from(passed > 0),
            whole => whole * i64::from(passed == length),
        }))
    }

    /// From `from`, up to but without `to`.
    pub fn between(&self, from: Time, to: Time) -> Sums {
        let early = self.before(from);
        let late = self.before(to);
        Sums(std::array::from_fn(|at| late.0[at] - early.0[at]))
    }

    /// Its part of each day in UTC, with the day's number.
    pub fn by_day(&self) -> impl Iterator<Item = (i64, Charge)> {
        let days = self.since.0.div_euclid(DAY_MS)
            ..=(self.until.0 - 1).max(self.since.0).div_euclid(DAY_MS);
        days.map(|day| {
            let from = Time(day * DAY_MS);
            let to = Time((day + 1) * DAY_MS);
            let since = self.since.max(from);
            let until = self.until.min(to);
            (
                day,
                Charge {
                    since,
                    until,
                    sums: self.between(from, to),
                    ..self.clone()
                },
            )
        })
    }
}
