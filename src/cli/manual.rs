//! Manual pages and shell completions, made from the definitions that `--help` prints.

use crate::{
    options::{JobOption, Launcher, TABLE, getopt::Takes},
    terminal,
};
use anyhow::{Context, Result};
use clap::{Arg, ArgAction, Command, CommandFactory, ValueHint};
use clap_complete::Shell;
use std::{fs, path::Path};

pub fn print_completions(shell: Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut whole_command(), "labq", &mut script);
    terminal::write(&script);
}

pub fn write_pages(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(whole_command(), folder))
        .with_context(|| format!("cannot write to {}; name another folder", folder.display()))
}

/// With the job options, which clap does not parse and so does not know.
fn whole_command() -> Command {
    let rest = |name| Arg::new(name).num_args(1..).trailing_var_arg(true).value_hint(ValueHint::CommandWithArguments);
    super::Arguments::command()
        .mut_subcommand("submit", |submit| submit.args(described(TABLE)).arg(rest("SCRIPT")))
        .mut_subcommand("run", |run| run.args(described(Launcher::Srun.options())).arg(rest("COMMAND")))
}

fn described<'a>(options: impl IntoIterator<Item = &'a JobOption>) -> impl Iterator<Item = Arg> {
    options.into_iter().filter(|option| option.is_listed()).map(|option| {
        let flag = Arg::new(option.long).long(option.long).short(option.short).help(option.help);
        match option.takes {
            Takes::Nothing => flag.action(ArgAction::SetTrue),
            Takes::Value => flag.value_name(option.placeholder),
            Takes::OptionalValue => flag.value_name(option.placeholder).num_args(0..=1).require_equals(true),
        }
    })
}
