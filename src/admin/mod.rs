//! The commands that need more than the public API: this box's files and services, or the head's and the worker's code.
//!
//! `cli/` parses their flags and reports their errors. The code that runs them is here.

pub mod backup;
pub mod cluster;
pub mod config;
pub mod doctor;
pub mod install;
pub mod manual;
pub mod simulate;
pub mod slurm_links;
