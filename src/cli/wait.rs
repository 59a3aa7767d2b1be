//! `labq wait`, and the waiting of `labq submit --wait`. Both exit with the job's status.

use crate::{
    api::JobView,
    client::{Client, CommandResult, Error, Format, Purpose},
    model::State,
    terminal::{self, job_table},
};
use indicatif::{ProgressBar, ProgressStyle};

#[derive(clap::Args)]
pub struct Flags {
    /// Job ids (12), array tasks (12_3 or 12_[1-5]), your job's name, or `last` for your latest job
    #[arg(value_name = "JOB", required = true)]
    ids: Vec<String>,
    /// Print nothing but errors
    #[arg(short = 'Q', long)]
    quiet: bool,
    #[command(flatten)]
    format: Format,
}

/// Exits with the highest of the jobs' statuses.
pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    // A wrong id is reported at once, and not after the jobs before it.
    let mut jobs = Vec::new();
    for id in client.find_jobs(&flags.ids, Purpose::Look).await? {
        jobs.push(client.job(&id).await?);
    }
    for job in &mut jobs {
        *job = until_ended(client, job, flags.quiet || flags.format.json).await?;
    }
    flags.format.print(&jobs, |_| ())?;
    Ok(jobs.iter().map(JobView::exit_status).max().unwrap_or(0))
}

/// Shows progress on a terminal, and says how the job has ended.
pub async fn until_ended(client: &Client, job: &JobView, quiet: bool) -> Result<JobView, Error> {
    let tasks = job.array.as_ref().map_or(1, |array| array.tasks);
    let bar = if quiet {
        ProgressBar::hidden()
    } else {
        ProgressBar::new(tasks)
    };
    let template = if tasks > 1 {
        "{bar:30} {elapsed} {wide_msg}"
    } else {
        "{spinner} {elapsed} {wide_msg}"
    };
    bar.set_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
    );
    let describe = |job: &JobView| {
        format!(
            "Job {} is {}: {}",
            job.label.brief(),
            job.state,
            job_table::detail(job)
        )
    };
    let draw = |job: &JobView| {
        bar.set_message(terminal::sanitize(&describe(job)).into_owned());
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
    let ended = ended?;
    if !quiet {
        terminal::eprintln(&describe(&ended));
    }
    Ok(ended)
}
