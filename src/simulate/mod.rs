//! Replays a workload through the real cluster and scheduler, on a virtual clock, for `labq simulate`.

pub mod history;
mod replay;
pub mod swf;

pub use replay::{Arrival, Figures, Lab, replay};
