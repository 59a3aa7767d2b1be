//! The helper processes that run jobs on a node, and act for users there. Each is this executable with a hidden command
//! word, started through `sys::helper`, and [`run`] lists them all.
//!
//! | Module | What it holds |
//! |---|---|
//! | `allocation` | The supervisor of an allocation on one node, which outlives the worker |
//! | `step` | The supervisor of a step on one node, a child of that one |
//! | `job` | What both give to a job's processes: folders and environment |
//! | `container` | A process of a job that runs its command through Apptainer or Podman |
//! | `forwarder` | A process that stands for a job's script, and follows the job on another cluster |
//! | `user_helpers` | Short-lived helpers that read logs and work on storage as a user |
//! | `ssh`, `notebook` | Processes of a job that start an ssh server or JupyterLab in it |
//! | `spool` | The files through which the worker and the supervisors share an attempt |
//! | `hooks`, `scratch_disk` | Settings of the node that the worker hands to them |

pub mod allocation;
pub mod container;
pub mod forwarder;
pub mod hooks;
pub mod job;
pub mod notebook;
pub mod scratch_disk;
pub mod spool;
mod ssh;
mod step;
pub mod user_helpers;

pub use job::login::MARKER as LOGIN_MARKER;

use crate::{
    gpu::{card_test, memory_limit, probe},
    model::{NOTEBOOK_SERVER, SSH_SERVER},
    terminal,
};
use std::{path::Path, process::ExitCode};
use user_helpers::{log_reader, storage};

/// Runs the helper that the arguments name. `None` if they name none.
pub fn run(arguments: &[String]) -> Option<ExitCode> {
    let (word, rest) = arguments.split_first()?;
    let result = match (word.as_str(), rest) {
        (allocation::COMMAND, [] | [_]) => allocation::run(rest.first().map(Path::new)),
        (step::COMMAND, [dir, number]) => {
            step::run(&spool::Claim::at(dir.into()), number.parse().ok()?)
        }
        (log_reader::COMMAND, [node, request]) => log_reader::run(node, request),
        (storage::COMMAND, [node, request]) => storage::run(node, request),
        (probe::COMMAND, [vendor]) => probe::run(vendor),
        (memory_limit::COMMAND, [limit, cgroup]) => memory_limit::run(limit, cgroup),
        (card_test::COMMAND, [mode]) => card_test::run(mode),
        (container::COMMAND, words) => return Some(for_a_person(container::run(words))),
        (forwarder::COMMAND, [dir, logs_in_home]) => {
            return Some(for_a_person(forwarder::run(
                &spool::Claim::at(dir.into()),
                logs_in_home == "true",
            )));
        }
        (SSH_SERVER, []) => return Some(for_a_person(ssh::serve())),
        (ssh::SESSION, [server]) => return Some(for_a_person(ssh::run_session(server))),
        (NOTEBOOK_SERVER, [_script, arguments @ ..]) => {
            return Some(for_a_person(notebook::run(arguments)));
        }
        _ => return None,
    };
    Some(match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    })
}

/// For a helper whose standard error the job's owner reads.
fn for_a_person(status: anyhow::Result<u8>) -> ExitCode {
    status.map(ExitCode::from).unwrap_or_else(|error| {
        terminal::eprintln(&format!("labq: {error:#}"));
        ExitCode::FAILURE
    })
}
