//! The release of Slurm that these commands follow, and claim to be.

use super::failure::CommandResult;
use crate::terminal;

pub const SLURM_VERSION: &str = "25.11.0";

/// Programs read the first two words, to choose which options they may use.
pub fn print_version() -> CommandResult {
    terminal::println(&format!("slurm {SLURM_VERSION}"));
    Ok(0)
}
