//! Talking to a head: dialling it, calling its API, and preparing a submission.

mod calls;
mod dial;
mod http;
mod login;
mod notifications;
mod own_job;
mod slips;
pub mod snapshot;
mod steps;
pub mod submission;

pub use calls::LogChunk;
pub use dial::{Endpoint, Stream};
pub use http::{Client, Error, Patience};
pub use login::Login;

/// Runs a command's calls on this thread alone, which starts faster than a pool.
pub fn block_on<T, E: From<crate::model::Refusal>>(
    calls: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime
        .map_err(|error| crate::model::Code::Unavailable.because(format!("cannot start: {error}")))?
        .block_on(calls)
}
