//! What an attempt was given against what it used, and what to ask for next time.

use super::{Attempt, State, Time, units};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A shorter run is mostly start-up, and too little to advise on.
const SECONDS_WORTH_ADVICE: u64 = 60;

/// The parts are from 0 to 1, and null where use is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Efficiency {
    pub seconds: u64,
    pub cpus: u64,
    pub cpu: Option<f64>,
    /// On the node that has the most.
    pub memory_mib: u64,
    pub peak_memory_mib: Option<u64>,
    pub gpus: u64,
    pub gpu: Option<f64>,
    /// Cards that were measured, and never did anything.
    pub unused_gpus: u64,
    pub peak_gpu_memory_mib: Option<u64>,
    pub time_limit: Option<u64>,
}

/// Of a figure over an array's tasks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(figures: impl Iterator<Item = f64>) -> Option<Spread> {
        let mut sorted: Vec<f64> = figures.collect();
        sorted.sort_by(f64::total_cmp);
        let least = *sorted.first()?;
        let most = *sorted.last()?;
        Some(Spread {
            least,
            median: sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]),
            most,
        })
    }
}

/// A fifth more, rounded up to a size that people would type.
fn with_room(mib: u64) -> u64 {
    let wanted = (mib + mib / 5).max(256);
    if wanted <= 8192 {
        wanted.next_power_of_two()
    } else {
        wanted.next_multiple_of(4096)
    }
}

impl Efficiency {
    pub fn of(attempt: &Attempt, now: Time) -> Efficiency {
        let shares = attempt.allocation.iter();
        let usage = &attempt.usage;
        let millis = attempt
            .ended_at
            .unwrap_or(now)
            .millis_since(attempt.started_at);
        let cpus: u64 = shares.clone().map(|share| u64::from(share.cpus)).sum();
        Efficiency {
            seconds: millis / 1000,
            cpus,
            cpu: usage
                .cpu_ms()
                .map(|used| used as f64 / (millis as f64 * cpus as f64).max(1.0)),
            memory_mib: shares
                .clone()
                .map(|share| share.memory_mib)
                .max()
                .unwrap_or(0),
            peak_memory_mib: usage.peak_memory_kib.map(|kib| kib.div_ceil(1024)),
            gpus: shares.map(|share| share.gpus.len() as u64).sum(),
            gpu: usage.gpu_utilization(),
            unused_gpus: usage
                .gpus
                .iter()
                .filter(|gpu| gpu.measured_ms > 0 && gpu.busy_ms == 0)
                .count() as u64,
            peak_gpu_memory_mib: usage.peak_gpu_memory_mib(),
            time_limit: attempt.time_limit,
        }
    }

    /// The greater need of two tasks, so that advice for an array suits all of it.
    pub fn widest(self, other: Efficiency) -> Efficiency {
        let most = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
        Efficiency {
            seconds: self.seconds.max(other.seconds),
            cpu: most(self.cpu, other.cpu),
            gpu: most(self.gpu, other.gpu),
            peak_memory_mib: self.peak_memory_mib.max(other.peak_memory_mib),
            peak_gpu_memory_mib: self.peak_gpu_memory_mib.max(other.peak_gpu_memory_mib),
            unused_gpus: self.unused_gpus.min(other.unused_gpus),
            ..self
        }
    }

    /// Only where the gap is large. A job that failed may not have come to its hungry part.
    pub fn advice(&self, state: State) -> Vec<String> {
        let ran_through = matches!(state, State::Completed | State::Timeout);
        let is_telling = self.seconds >= SECONDS_WORTH_ADVICE;
        let advice = [
            self.on_gpus()
                .filter(|_| is_telling || (ran_through && self.unused_gpus > 0)),
            self.on_memory().filter(|_| ran_through),
            self.on_cpus().filter(|_| is_telling && ran_through),
            self.on_time()
                .filter(|_| is_telling && state == State::Completed),
            (state == State::OutOfMemory).then(|| {
                format!(
                    "{} was too little: try --mem {}",
                    units::size(self.memory_mib),
                    units::size(self.memory_mib * 2)
                )
            }),
        ];
        advice.into_iter().flatten().collect()
    }

    fn on_memory(&self) -> Option<String> {
        let peak = self.peak_memory_mib?;
        let enough = Some(with_room(peak))
            .filter(|&enough| enough * 2 <= self.memory_mib && enough + 2048 <= self.memory_mib)?;
        let [asked, peak, enough] = [self.memory_mib, peak, enough].map(units::size);
        Some(format!(
            "asked for {asked}, peaked at {peak}: try --mem {enough}"
        ))
    }

    fn on_cpus(&self) -> Option<String> {
        let busy = self.cpu? * self.cpus as f64;
        let enough = Some(((busy * 1.2).ceil() as u64).max(1))
            .filter(|&enough| enough * 2 <= self.cpus && enough + 2 <= self.cpus)?;
        Some(format!(
            "{} CPUs, {busy:.1} busy on average: try {enough} in all",
            self.cpus
        ))
    }

    fn on_gpus(&self) -> Option<String> {
        let percent = self.gpu? * 100.0;
        Some(match (self.gpus, self.unused_gpus) {
            (1, 1) => {
                "1 GPU, never used: see that the program finds it, or ask for none".to_string()
            }
            (gpus, unused) if gpus == unused => {
                format!("{gpus} GPUs, none ever used: see that the program finds them")
            }
            (gpus, unused @ 1..) => {
                format!(
                    "{gpus} GPUs, {unused} never used: try --gpus {}",
                    gpus.saturating_sub(unused)
                )
            }
            _ if percent >= 50.0 => return None,
            _ if self.cpu? >= 0.85 => {
                format!("GPU at {percent:.0}% with every core busy: ask for more cores")
            }
            _ if percent < 25.0 => format!(
                "GPU at {percent:.0}% with cores to spare: it may wait for data, or could share a card with --gpu-mem"
            ),
            _ => return None,
        })
    }

    fn on_time(&self) -> Option<String> {
        let enough = (self.seconds * 2).next_multiple_of(600);
        let limit = self.time_limit.filter(|&limit| limit >= enough * 4)?;
        let limit = units::duration(limit);
        let took = units::duration(self.seconds);
        Some(format!(
            "allowed {limit}, took {took}: --time {}:{:02}:00 would fit more gaps",
            enough / 3600,
            enough / 60 % 60
        ))
    }
}
