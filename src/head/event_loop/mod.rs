//! The thread that owns the cluster and writes the database.
//!
//! In each turn it takes all waiting commands, applies them, schedules, commits once, and only then replies and sends
//! orders. If a commit fails, the cluster is read from the database again, so memory is never ahead of the disk.

mod core;
mod handle;
mod turn;

pub use self::core::{Committed, Core};
pub use handle::{Command, EventLoop, TwoPhaseCommand};
pub use turn::start;
