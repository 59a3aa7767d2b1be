//! Writes the manual pages and the shell completions. Both come from the definitions that `--help` prints, so the three
//! always agree.

use crate::{
    options::{JobOption, Launcher, TABLE, getopt::Takes, help},
    terminal,
};
use anyhow::{Context, Result};
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;
use std::path::Path;

pub fn print_completions(labq: Command, shell: Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_job_options(labq), "labq", &mut script);
    terminal::write(&script);
}

pub fn write_pages(labq: Command, folder: &Path) -> Result<()> {
    crate::sys::folders::make(folder)
        .and_then(|()| clap_mangen::generate_to(with_job_options(labq), folder))
        .with_context(|| format!("cannot write to {}; name another folder", folder.display()))
}

/// Adds the job options, which clap does not know since `options/` parses them.
fn with_job_options(labq: Command) -> Command {
    let rest = |name| {
        Arg::new(name)
            .num_args(1..)
            .trailing_var_arg(true)
            .value_hint(ValueHint::CommandWithArguments)
    };
    labq.mut_subcommand("submit", |submit| {
        submit.args(as_clap_args(TABLE)).arg(rest("SCRIPT"))
    })
    .mut_subcommand("resubmit", |resubmit| {
        let failed = Arg::new("failed").long("failed").action(ArgAction::SetTrue);
        resubmit
            .args(as_clap_args(TABLE))
            .arg(failed.help("Only the tasks that failed"))
            .arg(Arg::new("JOB"))
    })
    .mut_subcommand("notebook", |notebook| {
        let options = TABLE.iter().filter(|option| option.is_for_notebooks());
        notebook
            .args(as_clap_args(options))
            .arg(rest("JUPYTER_ARGUMENTS"))
    })
    .mut_subcommand("run", |run| {
        run.args(as_clap_args(Launcher::Run.options()))
            .arg(rest("COMMAND"))
    })
}

fn as_clap_args<'a>(options: impl IntoIterator<Item = &'a JobOption>) -> impl Iterator<Item = Arg> {
    options
        .into_iter()
        .filter(|option| option.has_effect())
        .map(|option| {
            let flag = Arg::new(option.long)
                .long(option.long)
                .short(option.short)
                .help(option.help)
                .help_heading(help::heading_of(option));
            match option.takes {
                Takes::Nothing => flag.action(ArgAction::SetTrue),
                Takes::Value => flag.value_name(option.placeholder),
                Takes::OptionalValue => flag
                    .value_name(option.placeholder)
                    .num_args(0..=1)
                    .require_equals(true),
            }
        })
}
