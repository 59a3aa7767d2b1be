//! The commands that need more than the public API: this box's files and services, or the head's and the worker's code.

pub mod backup;
pub mod config;
pub mod daemon;
pub mod doctor;
pub mod install;
mod join_token;
pub mod manual;
pub mod simulate;
