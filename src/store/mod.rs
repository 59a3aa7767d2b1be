//! The SQLite file: the queue, its history, scripts and tokens.
//!
//! The head's loop has the one connection that writes. Listings use others, and see only what is committed. Each file
//! here adds the queries of one topic to [`Store`], which has no state of its own beyond the connection.

mod archive;
mod backup;
mod blobs;
mod capacity;
mod charges;
mod connection;
mod error;
mod forward_ports;
mod listing;
mod migrate;
mod outbox;
mod read;
mod retention;
mod rows;
mod storage;
mod sweeps;
mod tokens;
mod write;

pub use backup::Restored;
pub use blobs::{blob, digest};
pub use connection::Store;
pub use error::{Error, Result};
pub use forward_ports::ForwardPort;
pub use listing::{Filter, JobSummary, TaskRow};
pub use storage::UNUSED_SNAPSHOT_SECONDS;
