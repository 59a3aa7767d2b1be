//! The supervisor of one allocation on one node. It outlives the worker, and needs neither worker nor head to end the
//! job on time and to record how it ended.
//!
//! `process` takes attempts from the worker, one after another. For each, `setup` prepares the node and starts the
//! script, and `supervisor` watches until no process of the job is left.

pub mod assignment;
mod clock;
mod log_ends;
mod process;
mod run_hooks;
mod script;
mod setup;
mod steps;
mod supervisor;
mod warnings;
mod workers;

pub use process::{COMMAND, run};
