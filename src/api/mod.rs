//! The JSON documents and query parameters of the public HTTP API, shared by the head and its clients.
//!
//! Their field names are released: add fields, and rename none. docs/api.md describes the routes.

mod cluster;
mod forward;
mod job_views;
mod jobs;
mod nodes;
mod notifications;
mod problem;
mod queue;
mod scheduling;
mod steps;
mod storage;
mod task_table;
mod tokens;
mod usage;

pub use cluster::*;
pub use forward::*;
pub use job_views::*;
pub use jobs::*;
pub use nodes::*;
pub use notifications::*;
pub use problem::*;
pub use queue::*;
pub use scheduling::*;
pub use steps::*;
pub use storage::*;
pub use task_table::*;
pub use tokens::*;
pub use usage::*;
