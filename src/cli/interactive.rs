//! `labq run`, `labq shell` and `labq attach`. This file reads their flags, and `launcher/` does the work.

use crate::{
    client::{CommandResult, Purpose},
    launcher::{self, CommandLine, Context, RelayOptions},
    model::{Code, KEPT_STEP, Refusal, VERSION},
    options::{self, Launcher},
    terminal,
};
use std::io::{self, IsTerminal};

const USAGE: &str = "Run a command interactively in a new job

Usage: labq run [OPTIONS] COMMAND [ARGUMENTS]...

If you start a single task from a terminal, it can use that terminal: `labq run --gpus 1 bash` opens a shell on a GPU.
With --keep, the shell keeps running if your connection drops.";

#[derive(clap::Args)]
pub struct ShellFlags {
    /// Your running job's id or name, or `last` for your latest job
    job: String,
    /// The node to connect to [default: the job's first node]
    #[arg(long)]
    node: Option<String>,
    /// A command to run instead of a shell
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct AttachFlags {
    /// A step such as 12.0, or a job (id, name or `last`) to attach to its oldest running step
    step: String,
    /// Put the task's number before each line
    #[arg(short, long)]
    label: bool,
}

pub async fn run(words: &[String]) -> CommandResult {
    let mut context = Context::new("labq", false)?;
    let (mut arguments, command) = Launcher::Run
        .read_arguments(words)
        .map_err(Refusal::invalid)?;
    context.client.replace_names(&mut arguments).await?;
    let mut line = CommandLine::new(Launcher::Run, arguments, command, false)?;
    let command = line.draft.command.clone();
    context.quiet = command.quiet;
    if command.help {
        terminal::print_help(USAGE, options::help_sections(Launcher::Run.options()));
        return Ok(0);
    } else if command.version {
        terminal::println(&format!("labq {}", VERSION));
        return Ok(0);
    } else if line.draft.test_only || command.launch.list_mpi {
        return Err(Refusal::invalid(
            "`labq run` does not take --test-only or --mpi=list; use them with srun, or use `labq submit --test-only`",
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
    let is_one_rank = asked.resources.is_for_one_rank();
    line.draft.command.launch.pty |=
        at_a_terminal && is_plain && asked.resources.least().ranks == 1;

    let mut launch = line.launch()?;
    for notice in line.draft.notices.iter() {
        context.inform(&format!("note: {notice}"));
    }
    let (status, id) = match line.job.clone() {
        _ if command.launch.keep => {
            launcher::in_kept_job(&context, &line.new_kept_job(&name)?, launch.immediate).await?
        }
        Some(id) => (launcher::in_job(&context, &id, &launch).await?, id),
        None => {
            let mut job = line.new_job(&name, false)?;
            // As on a bare box, where a program that wants a process for each GPU starts them itself.
            if is_one_rank {
                job.single_process = true;
                launch.request.plain = true;
                launch.request.pmi = false;
                launch.request.overlap = true;
            }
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
    let context = Context::new("labq", false)?;
    let id = context.client.find_job(&flags.job, Purpose::Look).await?;
    launcher::shell_in_job(&context, &id, flags.node, flags.command).await
}

pub async fn attach(flags: AttachFlags) -> CommandResult {
    let context = Context::new("labq", false)?;
    let client = &context.client;
    // A name may have a dot, as `train.py` has.
    let as_step = flags
        .step
        .rsplit_once('.')
        .and_then(|(job, number)| Some((job, number.parse::<u32>().ok()?)));
    let (id, number) = match as_step {
        Some((job, number)) if let Ok(id) = job.parse() => (id, Some(number)),
        _ => match (client.find_job(&flags.step, Purpose::Look).await, as_step) {
            (Err(error), Some((job, number))) if error.code() == Code::NotFound => {
                (client.find_job(job, Purpose::Look).await?, Some(number))
            }
            (found, _) => (found?, None),
        },
    };
    if number.unwrap_or(KEPT_STEP) == KEPT_STEP && client.job(&id).await?.request.keep.is_some() {
        return launcher::attach_to_kept_job(&context, &id).await;
    }
    let (job, step) = launcher::find_step(client, &id, number).await?;
    let relay = RelayOptions {
        label: flags.label,
        ..RelayOptions::default()
    };
    launcher::attach(&context, &job, &step, relay).await
}
