//! What the commands that call the API share: their runtime, their result, and the flag `--json`.

use super::Error;
use crate::{
    model::{Code, Refusal},
    terminal,
};
use std::pin::Pin;

/// An exit status, or an error that is yet to be reported.
pub type CommandResult = Result<u8, Error>;

/// Runs a command's calls on this thread alone, which starts faster than a pool.
pub fn block_on<T, E: From<Refusal>>(calls: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Code::Unavailable.because(format!("cannot start: {error}")))?;
    // As a trait object, or the compiler would copy each command's code into the runtime's.
    let calls: Pin<Box<dyn Future<Output = _>>> = Box::pin(calls);
    runtime.block_on(calls)
}

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `value` as JSON, or else through `as_text`. Returns the exit status of success, so that a command can
    /// end with it.
    pub fn print<T: serde::Serialize>(self, value: &T, as_text: impl FnOnce(&T)) -> CommandResult {
        if self.json {
            terminal::print_json(value)
        } else {
            as_text(value)
        }
        Ok(0)
    }
}
