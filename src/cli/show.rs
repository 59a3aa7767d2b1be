//! `labq show`: prints one job, or an array's tasks as CSV.

use crate::{
    api::{JobEvent, JobView, TaskTable, TaskTableRow, UsageView, spreadsheet_text},
    client::{Client, CommandResult, Format, Purpose},
    model::Code,
    terminal::{self, job_details},
};

#[derive(clap::Args)]
pub struct Flags {
    /// A job id (12), array tasks (12_3 or 12_[1-5]), your job's name, or `last` for your latest job
    #[arg(value_name = "JOB")]
    job: String,
    /// Print only the job's script
    #[arg(long, conflicts_with = "json")]
    script: bool,
    /// Print only the tasks of a sweep or an array, as CSV
    #[arg(long, conflicts_with_all = ["json", "script"])]
    csv: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(serde::Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    job: &'a JobView,
    #[serde(flatten)]
    used: &'a UsageView,
    events: &'a [JobEvent],
    #[serde(skip_serializing_if = "Option::is_none")]
    tasks: Option<&'a [TaskTableRow]>,
}

pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    let id = client.find_job(&flags.job, Purpose::Look).await?;
    if flags.script {
        terminal::write(&client.script(&id).await?);
        return Ok(0);
    }
    if flags.csv {
        let csv = as_csv(&client.task_table(&id, None).await?);
        terminal::write(&csv.map_err(|error| Code::Other.because(error.to_string()))?);
        return Ok(0);
    }
    let job = client.job(&id).await?;
    let used = client.usage(&id).await?;
    let events = client.events(&id).await?;
    let mut table = None;
    if job.request.sweep.is_some() {
        let most = (!flags.format.json).then_some(job_details::TASK_ROWS);
        table = match client.task_table(&id, most).await {
            Err(error) if error.code() == Code::Forbidden => None,
            found => Some(found?),
        };
    }
    let shown = Shown {
        job: &job,
        used: &used,
        events: &events,
        tasks: table.as_ref().map(|table| &table.tasks[..]),
    };
    flags.format.print(&shown, |_| {
        terminal::write(job_details::details(&job, &used, &events, table.as_ref()).as_bytes());
    })
}

fn as_csv(table: &TaskTable) -> csv::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let names = table.parameters.iter().map(String::as_str);
    writer.write_record(["task"].into_iter().chain(names).chain([
        "state",
        "elapsed",
        "exit_code",
        "last_line",
    ]))?;
    let text = |cell: &String| spreadsheet_text(&terminal::sanitize(cell));
    for task in &table.tasks {
        let mut cells = vec![task.label.to_string()];
        cells.extend(
            table
                .parameters
                .iter()
                .filter_map(|name| task.parameters.get(name))
                .map(text),
        );
        cells.extend([
            task.state.to_string(),
            task.elapsed
                .map(|seconds| seconds.to_string())
                .unwrap_or_default(),
            task.exit_code
                .map(|code| code.to_string())
                .unwrap_or_default(),
            task.last_line.as_ref().map(text).unwrap_or_default(),
        ]);
        writer.write_record(cells)?;
    }
    writer
        .into_inner()
        .map_err(|error| error.into_error().into())
}
