//! Short-lived helpers that touch users' files for the head. Each request gets a process of its own, so a mount that
//! hangs takes only that process with it.
//!
//! The head names the paths. So whatever reads a file, changes one or tells its name is done as a user, never as root.

mod area_usage;
pub mod log_reader;
mod mounts;
mod purge;
mod results;
pub mod storage;
mod storage_helper;
