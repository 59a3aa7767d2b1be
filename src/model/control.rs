//! What the head can tell a node to do to a running attempt.

use super::{Ending, SignalTarget};
use serde::{Deserialize, Serialize};

/// What the head tells a node about an attempt that it runs. Repeating one does no harm, but for a signal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    /// Comes before a `Stop`, for the job's log.
    StopCause(super::Cause),
    Stop,
    /// From the worker itself: end soon, for this reason.
    Abort(Ending),
    Signal {
        signal: i32,
        target: SignalTarget,
    },
    /// Sent at reconciliation. A supervisor counts the signals that it has had, and delivers this one only if it is new.
    MissedSignal(SentSignal),
    /// In seconds from the start.
    TimeLimit(Option<u64>),
    StartStep(Box<super::StepStart>),
    Step(u32, super::StepOrder),
    /// Comes before the `Stop` of a preemption: a job that has a warning signal gets it, and its grace, first.
    Yield,
    /// A line for the job's terminals and its log.
    Warn(String),
}

impl Control {
    /// Whether a supervisor counts it among the signals that it has had.
    pub fn is_signal(&self) -> bool {
        matches!(
            self,
            Control::Signal { .. } | Control::Step(_, super::StepOrder::Signal(_))
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SentSignal {
    /// From 1, within its attempt.
    pub number: u32,
    pub signal: i32,
    pub target: SignalTarget,
    /// With one, it is only for that step.
    pub step: Option<u32>,
}
