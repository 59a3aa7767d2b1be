//! `labq install` takes every flag of a worker's, checks it as the worker would, and hands it on to the service.

use super::files;
use crate::daemon;
use anyhow::Result;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, error::ErrorKind, parser::ValueSource};
use std::path::Path;

pub const FOLDER: &str = "/etc/labq";

pub struct WorkerFlags {
    /// `join` and `name` are needed only for joining, and are not saved.
    pub join: Option<String>,
    pub name: Option<String>,
    /// The others, as words for the worker.
    pub kept: Vec<String>,
}

fn declared() -> Vec<Arg> {
    let all = daemon::Flags::augment_args(Command::new("labq"));
    all.get_arguments()
        .filter(|flag| flag.get_help_heading() == Some("Worker"))
        .cloned()
        .collect()
}

impl Args for WorkerFlags {
    fn augment_args(command: Command) -> Command {
        command.args(declared())
    }

    fn augment_args_for_update(command: Command) -> Command {
        WorkerFlags::augment_args(command)
    }
}

impl FromArgMatches for WorkerFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<WorkerFlags, clap::Error> {
        let mut kept = Vec::new();
        for flag in declared() {
            let id = flag.get_id().as_str();
            let long = flag.get_long().unwrap_or_default();
            if ["join", "name"].contains(&id)
                || matches.value_source(id) != Some(ValueSource::CommandLine)
            {
                continue;
            }
            if !flag.get_action().takes_values() {
                kept.push(format!("--{long}"));
                continue;
            }
            for value in matches.get_raw(id).into_iter().flatten() {
                kept.push(format!("--{long}={}", value.to_string_lossy().trim()));
            }
        }
        // systemd splits the line into words, and gives a meaning to quotes and backslashes.
        if let Some(word) = kept
            .iter()
            .find(|word| word.contains(|c: char| c.is_whitespace() || "\"'\\".contains(c)))
        {
            let why = format!(
                "a service cannot be given {word:?}; write it without spaces, quotes or backslashes\n"
            );
            return Err(clap::Error::raw(ErrorKind::InvalidValue, why));
        }
        Ok(WorkerFlags {
            join: matches.get_one("join").cloned(),
            name: matches.get_one("name").cloned(),
            kept,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = WorkerFlags::from_arg_matches(matches)?;
        Ok(())
    }
}

/// An upgrade, which names no flags, keeps those from before.
pub fn save(words: &[String]) -> Result<()> {
    let path = Path::new(FOLDER).join("worker.env");
    if words.is_empty() && path.exists() {
        return Ok(());
    }
    let text = format!(
        "# Flags from `labq --help`. After a change: sudo systemctl restart labq-worker\nLABQ_WORKER_FLAGS={}\n",
        words.join(" ")
    );
    files::replace(&path, 0o644, text.as_bytes())
}
