//! Prints a failed command's error, and chooses its exit status. Scripts rely on these statuses, so they do not change.

use crate::{
    admin::install,
    client::Error,
    model::Code,
    terminal::{self},
};
use std::process::ExitCode;

/// For a command that does not go through the API, whose every failure has status 1.
pub fn exit_code_of(result: anyhow::Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::eprintln(&format!("labq: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Prints the error, and returns the exit status for its kind.
pub fn report_error(error: &Error) -> u8 {
    terminal::eprintln(&format!("labq: {error}"));
    if error.code() == Code::HeadUnreachable {
        // As a refusal, it is the answer of this box's worker.
        let elsewhere = if matches!(error, Error::Refused(_)) {
            "See that the head runs, and that this computer can reach it. Running jobs continue in the meantime."
        } else {
            "Start it (`labq --head --worker` for one box), or name a lab with `labq login` or LABQ_URL."
        };
        terminal::eprintln(install::advice_when_unreachable().unwrap_or(elsewhere));
    }
    match error.code() {
        Code::Invalid | Code::TooLarge => 2,
        Code::NotFound => 3,
        Code::Unauthenticated | Code::Forbidden => 4,
        Code::Unavailable | Code::HeadUnreachable => 5,
        _ => 1,
    }
}
