//! The parts of the `labq` executable, public only for its tests and benchmarks.
//!
//! docs/architecture.md says what each holds and which others it may use.
#![doc(hidden)]

pub mod admin;
pub mod api;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod daemon;
pub mod explain;
pub mod gpu;
pub mod head;
pub mod launcher;
pub mod model;
pub mod options;
pub mod runner;
pub mod scheduler;
pub mod simulate;
pub mod slurm;
pub mod store;
pub mod sys;
pub mod terminal;
pub mod wire;
pub mod worker;
