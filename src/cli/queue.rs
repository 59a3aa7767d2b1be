//! `labq queue`: lists jobs, one line each. By default it shows the unfinished ones, with those that run first.

use crate::{
    api::ListQuery,
    client::{Client, CommandResult, Format, Purpose},
    model::{Selector, State},
    terminal::{self, job_table},
};

const FINISHED_ROWS: u32 = 100;

#[derive(clap::Args)]
pub struct Flags {
    /// Only these jobs; each task of an array gets its own row
    #[arg(value_name = "JOB")]
    ids: Vec<String>,
    /// Include finished jobs
    #[arg(short, long)]
    all: bool,
    /// Only your own jobs
    #[arg(long, visible_alias = "me", conflicts_with = "user")]
    mine: bool,
    /// Only these users' jobs
    #[arg(short, long, value_name = "NAME,...")]
    user: Option<String>,
    /// Only the jobs in these states, such as running, failed, finished or unsuccessful
    #[arg(short, long, value_name = "STATE,...")]
    state: Option<String>,
    /// Only the jobs in these partitions
    #[arg(short, long, value_name = "NAME,...")]
    partition: Option<String>,
    /// Only the jobs on these nodes
    #[arg(long, value_name = "NODES")]
    node: Option<String>,
    /// Only the jobs with these names
    #[arg(long, value_name = "NAME,...")]
    name: Option<String>,
    /// Show at most N rows [default: all unfinished jobs, or the latest 100]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    let unfinished = !flags.all && flags.state.is_none() && flags.ids.is_empty();
    let limit = flags
        .limit
        .or((!unfinished && flags.ids.is_empty()).then_some(FINISHED_ROWS));
    let ids = client.find_jobs(&flags.ids, Purpose::Look).await?;
    let query = ListQuery {
        id: Some(Selector::format_list(&ids)).filter(|ids| !ids.is_empty()),
        user: if flags.mine {
            Some(client.cluster().await?.caller.user)
        } else {
            flags.user
        },
        state: flags.state.or(unfinished.then(|| "unfinished".to_string())),
        partition: flags.partition,
        node: flags.node,
        name: flags.name,
        limit,
        ..ListQuery::default()
    };
    let is_narrowed = [&query.user, &query.partition, &query.node, &query.name]
        .into_iter()
        .any(Option::is_some);
    let mut jobs = if flags.ids.is_empty() {
        client.jobs(query).await?
    } else {
        client.tasks(query).await?
    };
    if flags.ids.is_empty() {
        jobs.sort_by_key(|job| (unfinished && job.state == State::Pending, job.id));
    }
    if flags.limit.is_none() && limit == Some(jobs.len() as u32) {
        terminal::print_notices(&[format!(
            "these are the latest {FINISHED_ROWS}; --limit shows more"
        )]);
    }
    flags.format.print(&jobs, |jobs| match &jobs[..] {
        [] if unfinished && is_narrowed => {
            terminal::println("No waiting or running job matches. --all adds finished ones.")
        }
        [] if unfinished => terminal::println(
            "No job is waiting or running. `labq queue --all` lists finished ones.",
        ),
        [] => terminal::println("No job matches."),
        _ => terminal::write(job_table::table(jobs).as_bytes()),
    })
}
