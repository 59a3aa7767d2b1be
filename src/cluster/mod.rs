//! The life cycle of jobs, steps and nodes: commands in, changes and orders out.
//!
//! - `command.rs` lists every [`Command`], and `rejection.rs` every way in which one can be turned down.
//! - `engine.rs` has the entry points: [`Cluster::apply`], [`Cluster::advance`] and [`Cluster::schedule`].
//! - `rules/` says what each command does.
//! - `state.rs` has the [`Cluster`] itself, made of the `tables/`, and keeps their indexes in step.
//!
//! Nothing here reads a clock, file, socket or database, so all of it runs under simulation.

mod command;
mod engine;
mod live_use;
mod order;
mod rejection;
mod rules;
mod state;
mod tables;

pub use command::*;
pub use live_use::LiveUse;
pub use order::{Order, OrderKind};
pub use rejection::*;
pub use rules::{GpuSplit, gpu_split};
pub use state::Cluster;
