//! What to ask for next time, given what an attempt used. There is advice only where the gap is large.

use crate::model::{Cause, Efficiency, State, units};

/// A shorter run is mostly start-up, and too little to advise on.
const SECONDS_WORTH_ADVICE: u64 = 60;

/// For what the attempt had and did not use.
pub fn advice(used: &Efficiency, state: State) -> Vec<String> {
    // A job that failed may not have come to the part that needs the most.
    let ran_through = matches!(state, State::Completed | State::Timeout);
    let ran_long_enough = used.seconds >= SECONDS_WORTH_ADVICE;
    let mut advice = Vec::new();
    if ran_long_enough || (ran_through && used.unused_gpus > 0) {
        advice.extend(on_gpus(used));
    }
    if ran_through {
        advice.extend(on_memory(used));
    }
    if ran_through && ran_long_enough {
        advice.extend(on_cpus(used));
    }
    if state == State::Completed && ran_long_enough {
        advice.extend(on_time(used));
    }
    advice
}

/// The most that one job can get here.
pub struct Ceilings {
    pub memory_mib: u64,
    pub gpu_memory_mib: u64,
    pub seconds: Option<u64>,
}

/// For an attempt that ran out of something. `resubmit` is what follows `labq resubmit` to name its tasks, if they can be
/// resubmitted.
pub fn advice_for_shortage(
    cause: &Cause,
    most: &Ceilings,
    resubmit: Option<&str>,
) -> Option<String> {
    let (had, options) = match *cause {
        Cause::OutOfMemory { limit_mib, .. } if limit_mib >= most.memory_mib => {
            return Some(format!(
                "{} was too little, and no node has more",
                units::size(limit_mib)
            ));
        }
        Cause::OutOfMemory { limit_mib, .. } => {
            let more = (limit_mib * 2).min(most.memory_mib);
            (
                units::size(limit_mib),
                format!("--mem {}", units::exact_size(more)),
            )
        }
        Cause::OutOfGpuMemory {
            limit_mib,
            used_mib,
            ..
        } => {
            let options = match with_margin(used_mib) {
                more if more < most.gpu_memory_mib => {
                    format!("--gpu-mem {}", units::exact_size(more))
                }
                _ => "--gpu-mem 0 --gpus 1".to_string(),
            };
            (format!("{} of a GPU", units::size(limit_mib)), options)
        }
        Cause::TimeLimit { seconds } => {
            let options = match (seconds * 2).min(most.seconds.unwrap_or(u64::MAX)) {
                more if more > seconds => format!(
                    "--time {}:{:02}:{:02}",
                    more / 3600,
                    more / 60 % 60,
                    more % 60
                ),
                _ => {
                    return Some(format!(
                        "{} was too little, and its partition allows no more: save checkpoints, and use --requeue-on-timeout",
                        units::duration(seconds)
                    ));
                }
            };
            (units::duration(seconds), options)
        }
        _ => return None,
    };
    Some(match resubmit {
        Some(tasks) => format!("{had} was too little: try `labq resubmit {tasks} {options}`"),
        None => format!("{had} was too little: try {options}"),
    })
}

/// A fifth more, rounded up to a size that people would type.
fn with_margin(mib: u64) -> u64 {
    let wanted = (mib + mib / 5).max(256);
    if wanted <= 8192 {
        wanted.next_power_of_two()
    } else {
        wanted.next_multiple_of(4096)
    }
}

fn on_memory(used: &Efficiency) -> Option<String> {
    let peak = used.peak_memory_mib?;
    let enough = with_margin(peak);
    if enough * 2 > used.memory_mib || enough + 2048 > used.memory_mib {
        return None;
    }
    Some(format!(
        "had {}, peaked at {}: try --mem {}",
        units::size(used.memory_mib),
        units::size(peak),
        units::size(enough)
    ))
}

fn on_cpus(used: &Efficiency) -> Option<String> {
    let busy = used.cpu? * used.cpus as f64;
    let enough = ((busy * 1.2).ceil() as u64).max(1);
    if enough * 2 > used.cpus || enough + 2 > used.cpus {
        return None;
    }
    Some(format!(
        "{} CPUs, {busy:.1} busy on average: try {enough} in all",
        used.cpus
    ))
}

fn on_gpus(used: &Efficiency) -> Option<String> {
    let percent = used.gpu? * 100.0;
    Some(match (used.gpus, used.unused_gpus) {
        (1, 1) => "1 GPU, never used: check that the program finds it, or ask for none".to_string(),
        (gpus, unused) if gpus == unused => {
            format!("{gpus} GPUs, none ever used: check that the program finds them")
        }
        (gpus, unused @ 1..) => format!(
            "{gpus} GPUs, {unused} never used: try --gpus {}",
            gpus.saturating_sub(unused)
        ),
        _ if percent >= 50.0 => return None,
        _ if used.cpu? >= 0.85 => {
            format!("GPU at {percent:.0}% with every core busy: ask for more cores")
        }
        _ if percent < 25.0 => {
            format!("GPU at {percent:.0}% with cores to spare: the program may be waiting for data")
        }
        _ => return None,
    })
}

fn on_time(used: &Efficiency) -> Option<String> {
    let enough = (used.seconds * 2).next_multiple_of(600);
    let limit = used.time_limit.filter(|&limit| limit >= enough * 4)?;
    Some(format!(
        "allowed {}, took {}: with --time {}:{:02}:00 it may start sooner",
        units::duration(limit),
        units::duration(used.seconds),
        enough / 3600,
        enough / 60 % 60
    ))
}
