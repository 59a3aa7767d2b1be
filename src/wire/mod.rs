//! The messages between labq's own processes, which may belong to neighbouring releases.

pub mod link;
pub mod step_stream;
pub mod storage;
pub mod tokens;
