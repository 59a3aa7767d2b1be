//! `labq logs`: prints or follows a job's output.

use super::{
    array_logs,
    log_reader::{self, Options},
};
use crate::{
    client::{Client, CommandResult, Format, Purpose},
    model::State,
    terminal,
};

#[derive(clap::Args)]
pub struct Flags {
    /// A job id (12), array tasks (12_3 or 12_[1-5]), your job's name, or `last` for your latest job
    #[arg(value_name = "JOB")]
    job: String,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    format: Format,
}

pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    let Flags {
        job,
        mut options,
        format,
    } = flags;
    let id = client.find_job(&job, Purpose::Look).await?;
    let job = client.job(&id).await?;
    if let Some(reason) = &job.reason
        && options.follow
        && job.state == State::Pending
    {
        terminal::eprintln(&format!(
            "labq: job {} has not started: {}",
            job.label.brief(),
            reason.text
        ));
    }
    if let Some(array) = job
        .array
        .as_ref()
        .filter(|array| array.tasks > 1 && !format.json)
    {
        return array_logs::print(client, array, options).await;
    }
    options.tail = options.tail.filter(|_| job.starts > 0);
    if !format.json {
        log_reader::read(client, &id, options, &mut terminal::write).await?;
        return Ok(0);
    }
    let mut all = Vec::new();
    let next_offset = log_reader::read(client, &id, options, &mut |bytes| {
        all.extend_from_slice(bytes)
    })
    .await?;
    format.print(
        &serde_json::json!({ "text": String::from_utf8_lossy(&all), "next_offset": next_offset }),
        |_| (),
    )
}
