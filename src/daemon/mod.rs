//! `labq --head` and `labq --worker`: a daemon's flags, its logging, and the start of the roles that it runs.
//!
//! What the roles do once they are started is in `head/` and `worker/`.

mod banner;
mod flags;
pub mod join_token;
mod logging;
mod start;

pub use flags::Flags;
pub use start::run;
