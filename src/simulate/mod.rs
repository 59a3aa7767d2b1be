//! Replays a workload through the real cluster and scheduler, on a virtual clock, for `labq simulate`.

pub mod history;
mod log;
mod replay;
pub mod swf;
pub mod table;

pub use log::{Log, read_bytes};
pub use replay::{Arrival, Figures, Lab, replay};
