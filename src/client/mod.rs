//! The client of the head's API, for commands and workers alike, and the making of a submission from a command line.
//!
//! `endpoint` connects, `http` sends and retries, and `calls`, `steps`, `storage` and `notifications` have one method
//! for each route.

mod calls;
mod command;
mod endpoint;
mod error;
mod http;
mod lints;
pub mod local;
mod login;
mod names;
mod notifications;
mod own_job;
mod script_source;
pub mod snapshot;
mod snapshot_files;
mod steps;
mod storage;
pub mod submission;

pub use calls::{JobAction, LogChunk, NodeAction};
pub use command::{CommandResult, Format, block_on};
pub use endpoint::{Endpoint, Stream};
pub use error::Error;
pub use http::{Client, Patience};
pub use login::Login;
pub use names::Purpose;
