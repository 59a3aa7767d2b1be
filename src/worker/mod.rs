//! The worker: it offers a box to the head, starts a supervisor for each attempt, and relays the box's callers. Jobs do
//! not depend on it, so it may be killed or upgraded at any moment.
//!
//! `start` builds a [`Worker`]. From then on one task runs `link`, which passes messages between the head and `node`,
//! the owner of all the worker's state.

mod areas;
mod attempts;
mod carry;
mod cores;
mod download;
mod expiry;
mod gpu_checks;
mod hierarchy;
mod interval;
mod inventory;
mod link;
pub mod login_filter;
mod membership;
mod meters;
mod node;
mod process_usage;
mod relay;
mod scratch;
mod scratch_use;
mod short_tmpdir;
mod snapshots;
mod start;
mod status;
mod streams;

pub use inventory::Declared;
pub use membership::{Membership, default_name, has_joined, join};
pub use node::Pulse;
pub use start::{Admission, Options, Worker, examine};
