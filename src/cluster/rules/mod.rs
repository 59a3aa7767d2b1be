//! What each command does to the cluster. A rule first checks all that could reject the command, and only then changes
//! anything.

mod array_failures;
pub mod attempts;
mod avoidance;
pub mod capacity;
mod checks;
pub mod clients;
pub mod control;
pub mod dependencies;
pub mod forwarding;
mod idle;
pub mod nodes;
pub mod observations;
pub mod outcomes;
pub mod reconcile;
mod remote_checks;
mod requeue;
mod reruns;
pub mod reservations;
mod signals;
pub mod steps;
pub mod storage;
pub mod submit;
pub mod tasks;
pub mod temporary_rules;
pub mod update;
mod verdicts;
pub mod warnings;

pub use checks::{GpuSplit, gpu_split};
