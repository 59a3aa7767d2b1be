//! Runs the system's programs, such as systemctl and useradd. A failure's error has the command line and what it
//! printed.

use anyhow::{Context, Result, ensure};
use std::process::Command;

/// Returns what the program printed.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).output();
    let output = output.with_context(|| format!("cannot run {program}; is it on root's PATH?"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`{program} {}` failed: {}",
        arguments.join(" "),
        stderr.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
