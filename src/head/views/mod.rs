//! Turns records into the documents that the API gives. A caller sees nothing private of others' jobs.

mod jobs;
mod nodes;

pub use jobs::{Unexplained, Viewer, find, names, with_live_use};
pub use nodes::{all_gpus, all_nodes, node};
