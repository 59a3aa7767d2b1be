//! What the batch script and the ranks of steps have in common: their folders and their environment.
//!
//! Apart from `workspace::prepare`, all of this runs as the job's user.

pub mod carried;
pub mod copy;
pub mod environment;
pub mod login;
pub mod manifest;
mod original;
pub mod workspace;
