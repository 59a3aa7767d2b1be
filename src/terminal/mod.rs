//! Text for a terminal, and the terminal's modes. Every command prints through here.

pub mod inventory;
pub mod job_details;
pub mod job_table;
mod job_usage;
mod raw;
mod stdio;
mod text;

pub use raw::{RawMode, leave_full_screen, window};
pub use stdio::*;
pub use text::*;
