//! The table of Slurm's commands, and what they have in common: parsing the options, `--help` and `--version`.

use super::{
    arguments::Arguments,
    failure::CommandResult,
    sacct::{self, sstat},
    sacctmgr, salloc, sattach, sbatch, sbcast, scancel, scontrol, seff, sinfo, sprio, squeue,
    sreport, srun, sshare,
    version::print_version,
};
use crate::{client::block_on, options::OptionSpec, terminal};
use std::process::ExitCode;

const NO_SCRONTAB: &str = "labq keeps no table of recurring jobs; put a line such as `0 3 * * * labq submit /path/job.sh` \
    into `crontab -e`, or end the script with `sbatch --begin=03:00 job.sh`";

pub struct Command {
    pub name: &'static str,
    run: fn(&[String]) -> CommandResult,
}

/// A command whose module has its `USAGE`, its `OPTIONS` and `run`.
macro_rules! command {
    ($module:ident) => {
        Command {
            name: stringify!($module),
            run: |words| start(words, $module::USAGE, $module::OPTIONS, $module::run),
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
    command!(sbcast),
    command!(sreport),
    Command {
        name: "scrontab",
        run: |_| Err(NO_SCRONTAB.to_string().into()),
    },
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
    table: &'static [OptionSpec],
    run: impl AsyncFn(&Arguments) -> CommandResult,
) -> CommandResult {
    let arguments = Arguments::parse(table, words)?;
    if arguments.has("help") {
        let rows = table.iter().map(OptionSpec::help_row).collect();
        terminal::print_help(usage, [("Options", rows)]);
        return Ok(0);
    }
    if arguments.has("version") {
        print_version()
    } else {
        block_on(run(&arguments))
    }
}
