//! `labq notebook` and `labq forward`, which print a link to a web server in a job. The link is all that goes to
//! standard output, so a script can capture it.

use crate::{
    api::{ForwardLink, ForwardQuery, LogQuery},
    client::{
        CommandResult, Error, Format, LogChunk, Purpose,
        submission::{self, Arguments, Dialect, Prepared, Submission},
    },
    launcher::{self, Context, InteractiveJob},
    model::{Code, Refusal, Selector, VERSION},
    options, terminal,
};
use std::{num::NonZeroU16, ops::ControlFlow, time::Duration};

const USAGE: &str = "Start JupyterLab in a new job, and print a link to it

Usage: labq notebook [OPTIONS] [-- JUPYTER ARGUMENTS...]

JupyterLab runs in your current folder and environment until you shut it down, cancel the job, or it reaches its time limit.";

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How much of its log is shown for a notebook that has failed.
const LOG_END_BYTES: i64 = 2000;

#[derive(clap::Args)]
pub struct Flags {
    /// Your job's id or name, or `last` for your latest job
    job: String,
    /// The port that the server listens on, such as 6006 [default: the port of the job's notebook]
    port: Option<NonZeroU16>,
    /// The node that the server runs on [default: the job's first node]
    #[arg(long)]
    node: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn forward(
    Flags {
        job,
        port,
        node,
        format,
    }: Flags,
) -> CommandResult {
    let context = Context::new("labq", false)?;
    let id = context.client.find_job(&job, Purpose::Look).await?;
    print_link(&context, &id, &ForwardQuery { port, node }, format).await
}

pub async fn notebook(words: &[String]) -> CommandResult {
    let mut context = Context::new("labq", false)?;
    let mut arguments = Arguments::read(words)?;
    if let Some(setting) = arguments
        .settings
        .iter()
        .find(|setting| !setting.option.is_for_notebooks())
    {
        return Err(Refusal::invalid(format!(
            "{setting} is for scripts, and not for a notebook; remove it"
        ))
        .into());
    }
    context
        .client
        .replace_names(&mut arguments.settings)
        .await?;
    let Submission { job, draft } = match submission::prepare(arguments, Dialect::Notebook)? {
        Prepared::Job(ready) => *ready,
        Prepared::Help => {
            let options = options::TABLE
                .iter()
                .filter(|option| option.is_for_notebooks());
            terminal::print_help(USAGE, options::help_sections(options));
            return Ok(0);
        }
        Prepared::Version => {
            terminal::println(&format!("labq {VERSION}"));
            return Ok(0);
        }
    };
    context.quiet = draft.command.quiet;
    if draft.command.verbose {
        terminal::eprintln(&format!("labq: options: {}", job.options.join(" ")));
    }
    terminal::print_notices(&submission::notices(&draft, &[]));
    let submitted = InteractiveJob::submit(&context, &job, None).await?;
    let id = &submitted.id;
    context.inform(&format!(
        "the notebook is job {id}. `labq forward {id}` prints another link, and `labq cancel {id}` ends it"
    ));
    let format = Format {
        json: draft.command.json,
    };
    let printed = match submitted.await_start(&context).await {
        Ok(Ok(_)) => print_link(&context, id, &ForwardQuery::default(), format).await,
        Ok(Err(status)) => Ok(status),
        Err(error) => Err(error),
    };
    if printed
        .as_ref()
        .is_err_and(|error| error.code() == Code::AlreadyEnded)
    {
        print_end_of_log(&context, id).await;
    }
    printed
}

async fn print_link(
    context: &Context,
    id: &Selector,
    query: &ForwardQuery,
    format: Format,
) -> CommandResult {
    let link = match context
        .signals
        .unless_interrupted(await_link(context, id, query))
        .await
    {
        Ok(link) => link?,
        Err(status) => return Ok(status),
    };
    for notice in &link.notices {
        context.inform(&format!("note: {notice}"));
    }
    format.print(&link, |link| terminal::println(&link.url))
}

/// Waits for the job to start, and for its notebook to answer.
async fn await_link(
    context: &Context,
    id: &Selector,
    query: &ForwardQuery,
) -> Result<ForwardLink, Error> {
    let mut said = String::new();
    loop {
        launcher::until_started(context, id, None).await?;
        match context.client.forward(id, query).await {
            Err(error) if query.port.is_none() && error.code() == Code::Unavailable => {
                if said != error.to_string() {
                    said = error.to_string();
                    context.inform(&said);
                }
            }
            // The next round says why the job has ended, or waits for it to start again.
            Err(error) if matches!(error.code(), Code::AlreadyEnded | Code::HeadUnreachable) => {}
            answer => return answer,
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

async fn print_end_of_log(context: &Context, id: &Selector) {
    let query = LogQuery {
        offset: Some(-LOG_END_BYTES),
        stderr: Some(true),
        ..LogQuery::default()
    };
    let mut end = Vec::new();
    let take = |LogChunk { bytes, .. }| {
        end.extend(bytes);
        ControlFlow::Continue(())
    };
    _ = context.client.log(id, &query, take).await;
    terminal::eprintln(&String::from_utf8_lossy(&end));
}
