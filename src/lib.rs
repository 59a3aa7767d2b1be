//! The parts of the `labq` executable, public only for its tests and benchmarks. Each group uses only those after it.
#![doc(hidden)]

pub mod admin;
pub mod cli;
pub mod slurm;

pub mod launcher;

pub mod head;
pub mod terminal;
pub mod worker;

pub mod client;
pub mod runner;

pub mod simulate;

pub mod cluster;
pub mod options;
pub mod protocol;
pub mod store;

pub mod model;
