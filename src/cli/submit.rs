//! `labq submit`: sends what `client/submission.rs` makes of the command line, and with `--wait` stays until the job
//! has ended.

use super::{wait, why};
use crate::{
    api::NewJob,
    client::{
        Client, CommandResult,
        submission::{self, Arguments, Dialect, Prepared, Submission},
    },
    model::{Selector, VERSION, node_list},
    options::{self, Draft},
    terminal::{self, job_table, print_notices},
};

const USAGE: &str = "Submit a script, or a command after `--`

Usage: labq submit [OPTIONS] SCRIPT [ARGUMENTS]...
       labq submit [OPTIONS] -- COMMAND...

Examples:
  labq submit --gpus 1 --mem 16G --time 2h train.sh
  labq submit --name sweep --grid lr=0.1,0.01 -- python3 train.py {lr}

You can also put the options on #SBATCH and #LABQ lines at the top of the script. As in Slurm, a task is one run of an array or
a sweep, except in options such as --ntasks and --cpus-per-task, where it is one of a job's parallel processes. A step is one srun
inside a job.";

pub async fn run(client: &Client, words: &[String]) -> CommandResult {
    let mut arguments = Arguments::read(words)?;
    client.replace_names(&mut arguments.settings).await?;
    let Submission { job, draft } = match submission::prepare(arguments, Dialect::Labq)? {
        Prepared::Job(ready) => *ready,
        Prepared::Help => {
            terminal::print_help(USAGE, options::help_sections(options::TABLE));
            return Ok(0);
        }
        Prepared::Version => {
            terminal::println(&format!("labq {}", VERSION));
            return Ok(0);
        }
    };
    send(client, job, draft, None).await
}

/// With `earlier`, it resubmits that job.
pub async fn send(
    client: &Client,
    mut job: NewJob,
    mut draft: Draft,
    earlier: Option<&Selector>,
) -> CommandResult {
    crate::client::snapshot::attach(client, &mut job, &mut draft).await?;
    let command = &draft.command;
    let format = crate::client::Format {
        json: draft.command.json,
    };
    if command.verbose {
        terminal::eprintln(&format!("labq: options: {}", job.options.join(" ")));
    }
    let notify = |from_head: &[String]| print_notices(&submission::notices(&draft, from_head));
    if draft.test_only {
        let test = match earlier {
            Some(id) => client.resubmit(id, &job).await?,
            None => client.test_submission(&job).await?,
        };
        notify(&test.notices);
        return format.print(&test, |test| {
            let nodes = node_list(&test.allocation);
            let when = if test.at_once {
                "now"
            } else {
                "once it is its turn"
            };
            let place = if nodes.is_empty() {
                "once a node has joined".to_string()
            } else {
                format!("on {nodes} {when}")
            };
            terminal::println(&format!(
                "The job is valid, and could start {place}. Nothing was submitted."
            ));
            if !test.at_once {
                terminal::println(&why::describe_start(&test.start));
            }
        });
    }
    let submitted = match earlier {
        Some(id) => client.resubmit(id, &job).await?,
        None => client.submit(&job).await?,
    };
    notify(&submitted.notices);
    let job = &submitted.job;
    if command.parsable {
        terminal::println(&job.id.to_string());
    } else if !command.quiet && !command.json {
        terminal::println(&job_table::submitted(job));
    }
    if !command.wait {
        return format.print(&submitted, |_| ());
    }
    if !command.quiet && !command.json {
        terminal::eprintln(&format!(
            "Waiting for the job to end. After Ctrl-C it goes on running; `labq cancel {}` stops it.",
            job.id
        ));
    }
    let ended = wait::until_ended(client, job, command.quiet || command.json).await?;
    format.print(&ended, |_| ())?;
    Ok(ended.exit_status())
}
