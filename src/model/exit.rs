//! Exit statuses and fatal signals.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// As a shell reports it.
    pub fn status(self) -> i32 {
        match self {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
        }
    }

    pub fn signal(self) -> Option<i32> {
        match self {
            Exit::Code(_) => None,
            Exit::Signal(signal) => Some(signal),
        }
    }

    /// As Slurm sums up ranks: any signal outweighs any status, and a higher number a lower one.
    pub fn worst(exits: impl IntoIterator<Item = Exit>) -> Option<Exit> {
        exits
            .into_iter()
            .max_by_key(|exit| (exit.signal(), exit.status()))
    }
}
