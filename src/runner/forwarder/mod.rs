//! The forwarder: a process that submits one task to another Slurm cluster over its user's ssh, and follows it there.
//!
//! It runs as the user, in the place of the task's script. It copies the job's output to its own, and reports through a
//! file in the spool. It may be killed at any moment, since the next one finds the same job there.
//!
//! | File | What it does |
//! |---|---|
//! | `follow.rs` | The steps from submission to results, and when each is tried again |
//! | `connection.rs` | Runs scripts there, and keeps a user's forwarders from calling a host that is down |
//! | `submit.rs`, `submit.sh` | Submits once, however often it is called |
//! | `poll.rs`, `poll.sh` | One query for all of a user's jobs |
//! | `record.rs` | Reads what squeue and sacct say of a job |
//! | `files.rs` | Sends a snapshot's copy there, and brings the changes back |
//! | `own_settings.rs` | The user's `clusters.toml` |

pub mod connection;
mod files;
mod follow;
pub mod own_settings;
mod poll;
mod record;
mod submit;

pub use follow::run;

pub const COMMAND: &str = "__forward";
