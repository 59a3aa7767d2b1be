//! `labq submit`: sends what `client/submission.rs` makes of the command line, and with `--wait` stays until the job
//! has ended.

use super::queue;
use super::why;
use crate::{
    api::JobView,
    client::{
        Client, CommandResult,
        submission::{self, Arguments, Dialect, Prepared, Submission},
    },
    model::{State, VERSION, node_list, units},
    options,
    terminal::{self, print_notices},
};
use indicatif::{ProgressBar, ProgressStyle};

const USAGE: &str = "Submit a script, or a command after `--`

Usage: labq submit [OPTIONS] SCRIPT [ARGUMENTS]...
       labq submit [OPTIONS] -- COMMAND...

The same options may stand on #SBATCH and #LABQ lines at the top of the script.";

pub async fn run(client: &Client, words: &[String]) -> CommandResult {
    let mut arguments = Arguments::read(words)?;
    client.replace_names(&mut arguments.settings).await?;
    let Submission { mut job, draft } = match submission::prepare(arguments, Dialect::Labq)? {
        Prepared::Job(ready) => *ready,
        Prepared::Help => {
            terminal::print_help(USAGE, options::help_rows(options::TABLE));
            return Ok(0);
        }
        Prepared::Version => {
            terminal::println(&format!("labq {}", VERSION));
            return Ok(0);
        }
    };
    let command = &draft.command;
    let format = crate::client::Format {
        json: draft.command.json,
    };
    if command.verbose {
        terminal::eprintln(&format!("labq: options: {}", job.options.join(" ")));
    }
    let notify = |from_head: &[String]| print_notices(&submission::notices(&draft, from_head));
    crate::client::snapshot::attach(client, &mut job, &draft).await?;
    if draft.test_only {
        let test = client.test_submission(&job).await?;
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
    let submitted = client.submit(&job).await?;
    notify(&submitted.notices);
    let job = &submitted.job;
    if command.parsable {
        terminal::println(&job.id.to_string());
    } else if !command.quiet && !command.json {
        let tasks = job
            .array
            .as_ref()
            .map(|array| format!(" ({})", units::counted(array.tasks, "task")))
            .unwrap_or_default();
        terminal::println(&format!("Submitted job {}{tasks}", job.id));
    }
    if !command.wait {
        return format.print(&submitted, |_| ());
    }
    if !command.quiet && !command.json {
        terminal::eprintln(&format!(
            "Waiting for its end. After Ctrl-C it goes on; `labq cancel {}` stops it.",
            job.id
        ));
    }
    let ended = wait(client, job, command.quiet).await?;
    if !command.quiet && !command.json {
        terminal::eprintln(&format!(
            "Job {} is {}: {}",
            ended.id,
            ended.state,
            queue::detail(&ended)
        ));
    }
    format.print(&ended, |_| ())?;
    Ok(ended.exit_status())
}

/// The bar draws itself only on a terminal.
async fn wait(
    client: &Client,
    job: &JobView,
    quiet: bool,
) -> Result<JobView, crate::client::Error> {
    let bar = match &job.array {
        Some(array) if !quiet => ProgressBar::new(array.tasks),
        _ => ProgressBar::hidden(),
    };
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let draw = |job: &JobView| {
        bar.set_message(terminal::sanitize(&queue::detail(job)).into_owned());
        bar.set_position(
            job.array
                .as_ref()
                .map_or(0, |array| array.states.count(State::is_final)),
        );
    };
    let ended = client
        .wait(&job.label, if bar.is_hidden() { 30.0 } else { 0.25 }, draw)
        .await;
    bar.finish_and_clear();
    ended
}
