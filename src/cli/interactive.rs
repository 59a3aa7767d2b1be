//! `labq run`, `labq shell` and `labq attach`. This file reads their flags, and `launcher/` does the work.

use crate::{
    client::CommandResult,
    launcher::{self, CommandLine, Context, RelayOptions},
    model::{Refusal, Selector, VERSION},
    options::{self, Launcher},
    terminal,
};
use std::io::{self, IsTerminal};

const USAGE: &str = "Run a command in a new job, and stay with it

Usage: labq run [OPTIONS] COMMAND [ARGUMENTS]...

A single task that is started from a terminal gets one, so `labq run --gpus 1 bash` is a shell on a GPU.";

#[derive(clap::Args)]
pub struct ShellFlags {
    /// A job of yours that is running
    job: Selector,
    /// Which of its nodes [default: the first]
    #[arg(long)]
    node: Option<String>,
    /// Run this in place of a shell
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct AttachFlags {
    /// A job, for the oldest of its steps that run, or a step such as 12.0
    step: String,
    /// Put the task's number before each line
    #[arg(short, long)]
    label: bool,
}

pub async fn run(words: &[String]) -> CommandResult {
    let mut line = CommandLine::read(Launcher::Srun, words, false)?;
    let command = line.draft.command.clone();
    if command.help {
        terminal::print_help(USAGE, options::help_rows(Launcher::Srun.options()));
        return Ok(0);
    } else if command.version {
        terminal::println(&format!("labq {}", VERSION));
        return Ok(0);
    } else if line.draft.test_only || command.launch.list_mpi {
        return Err(Refusal::invalid(
            "that option runs nothing; give it to srun, or use `labq submit --test-only`",
        )
        .into());
    }
    let name = line
        .program()
        .ok_or(Refusal::invalid(
            "nothing to run; name a command, such as bash",
        ))?
        .to_string();
    let asked = &line.draft.request;
    let is_plain = [&asked.input, &asked.output, &asked.error]
        .iter()
        .all(|file| file.is_none())
        && !command.launch.label;
    let at_a_terminal =
        io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    line.draft.command.launch.pty |=
        at_a_terminal && is_plain && asked.resources.least().ranks == 1;

    let context = Context::new("labq", command.quiet)?;
    let launch = line.launch()?;
    for notice in line.draft.notices.iter() {
        context.inform(&format!("note: {notice}"));
    }
    let (status, id) = match line.job.clone() {
        Some(id) => (launcher::in_job(&context, &id, &launch).await?, id),
        None => {
            let job = line.new_job(&name, false)?;
            if command.verbose {
                terminal::eprintln(&format!("labq: options: {}", job.options.join(" ")));
            }
            launcher::in_new_job(&context, &job, &launch).await?
        }
    };
    if command.json {
        terminal::print_json(&context.client.job(&id).await?);
    }
    Ok(status)
}

pub async fn shell(flags: ShellFlags) -> CommandResult {
    launcher::shell_in_job(
        &Context::new("labq", false)?,
        &flags.job,
        flags.node,
        flags.command,
    )
    .await
}

pub async fn attach(flags: AttachFlags) -> CommandResult {
    let context = Context::new("labq", false)?;
    let (job, step) = launcher::find_step(&context.client, &flags.step).await?;
    launcher::attach(
        &context,
        &job,
        &step,
        RelayOptions {
            label: flags.label,
            ..RelayOptions::default()
        },
    )
    .await
}
