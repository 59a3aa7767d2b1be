//! Finds the token with which a box joins a lab, for a worker and for `labq install`. Standard input and `LABQ_JOIN`
//! keep it out of `ps`.

use crate::terminal;
use anyhow::{Context, Result};
use std::env;

/// From the value of `--join`, where `-` means standard input, or else from `LABQ_JOIN`.
pub fn find(flag: Option<String>) -> Result<Option<String>> {
    match flag.as_deref() {
        Some("-") => from_input().map(Some),
        Some(_) => Ok(flag),
        None => Ok(env::var("LABQ_JOIN").ok().filter(|token| !token.is_empty())),
    }
}

fn from_input() -> Result<String> {
    terminal::prompt("Run `labq token create --worker` on the head, and paste the token here:")
        .context("cannot read the token from standard input; pipe it in as text, or set LABQ_JOIN")?
        .context("no token was given on standard input; make one with `labq token create --worker` on the head")
}
