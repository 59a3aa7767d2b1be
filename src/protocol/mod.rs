//! What travels: the public API's documents, the messages between head and worker, and tokens.

pub mod api;
pub mod archive;
pub mod folders;
pub mod link;
pub mod notifications;
pub mod places;
pub mod queue;
pub mod seats;
pub mod state_dir;
pub mod steps;
pub mod storage;
pub mod stream;
pub mod tokens;
pub mod usage;
mod views;

pub use views::*;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn now() -> crate::model::Time {
    jiff::Timestamp::now().into()
}
