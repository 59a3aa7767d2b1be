//! Slurm's commands. They only format what the public API gives them, and what programs parse is Slurm's to the byte.

mod arguments;
mod failure;
mod ids;
mod job;
mod layout;
mod node;
mod people;
mod report;
mod reservation;
mod sacct;
mod sacctmgr;
mod salloc;
mod sattach;
mod sbatch;
mod scancel;
mod scontrol;
mod seff;
mod session;
mod sinfo;
mod spell;
mod sprio;
mod squeue;
mod srun;
mod sshare;
mod step;

use sacct::sstat;

use crate::{client::block_on, terminal};
use arguments::{Arguments, Switch};
use failure::Failure;
use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

/// The release of Slurm whose behaviour these commands follow.
const SLURM_VERSION: &str = "22.05.8";

/// An exit status, or an error that is yet to be reported.
type Outcome = Result<u8, Failure>;

pub struct Command {
    pub name: &'static str,
    run: fn(&[String]) -> Outcome,
}

/// A command whose module has its `USAGE`, its `SWITCHES` and `run`.
macro_rules! command {
    ($module:ident) => {
        Command {
            name: stringify!($module),
            run: |words| start(words, $module::USAGE, $module::SWITCHES, $module::run),
        }
    };
}

pub static COMMANDS: &[Command] = &[
    Command {
        name: "sbatch",
        run: |words| block_on(sbatch::run(words)),
    },
    Command {
        name: "srun",
        run: |words| block_on(srun::run(words)),
    },
    Command {
        name: "salloc",
        run: |words| block_on(salloc::run(words)),
    },
    command!(sattach),
    command!(squeue),
    command!(scancel),
    command!(sinfo),
    command!(sacct),
    command!(scontrol),
    command!(sacctmgr),
    command!(sshare),
    command!(sprio),
    command!(sstat),
    command!(seff),
];

pub fn command_names() -> Vec<&'static str> {
    COMMANDS.iter().map(|command| command.name).collect()
}

/// `None` if Slurm has no command of that name.
pub fn run(name: &str, words: &[String]) -> Option<ExitCode> {
    let command = COMMANDS.iter().find(|command| command.name == name)?;
    Some(
        (command.run)(words)
            .unwrap_or_else(|failure| failure.report(name))
            .into(),
    )
}

fn start(
    words: &[String],
    usage: &str,
    table: &'static [Switch],
    run: impl AsyncFn(&Arguments) -> Outcome,
) -> Outcome {
    let arguments = Arguments::parse(table, words)?;
    if arguments.has("help") {
        terminal::print_help(usage, table.iter().map(Switch::help_row));
        return Ok(0);
    }
    if arguments.has("version") {
        print_version()
    } else {
        block_on(run(&arguments))
    }
}

/// Programs read the first two words, to choose which options they may use.
fn print_version() -> Outcome {
    terminal::say(&format!("slurm {SLURM_VERSION}"));
    Ok(0)
}

/// A script goes to a file or a pipe as it is, and to a terminal as text.
fn print_document(bytes: &[u8]) {
    if !io::stdout().is_terminal() {
        return terminal::write(bytes);
    }
    for line in String::from_utf8_lossy(bytes).lines() {
        terminal::say(
            &line
                .split('\t')
                .map(terminal::harmless)
                .collect::<Vec<_>>()
                .join("\t"),
        );
    }
}

/// Whether `typed` is at least the first `least` letters of `word`, in any case.
fn abbreviates(typed: &str, word: &str, least: usize) -> bool {
    typed.len() >= least
        && word
            .get(..typed.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(typed))
}
