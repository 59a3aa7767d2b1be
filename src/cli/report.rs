//! `labq report`: prints what was held and used in a period, as a table, CSV or JSON.

use crate::{
    api::{Report, ReportQuery, ReportRow},
    client::{Client, CommandResult, Format},
    model::{Grouping, Time},
    options::when::{self, Looking},
    sys, terminal,
};

#[derive(clap::Args)]
pub struct Flags {
    /// What each row stands for
    #[arg(long, value_enum, default_value = "user")]
    by: Grouping,
    /// Such as 2027-01-01, or now-7days [default: 30 days before the end]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// The end, which is not included [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The hours on this other cluster, in place of the lab's
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    format: Format,
}

fn parse_time(text: &str) -> Result<Time, String> {
    when::parse(
        text,
        &sys::now().in_zone(&jiff::tz::TimeZone::system()),
        Looking::Back,
    )
}

pub async fn run(
    client: &Client,
    Flags {
        by,
        since,
        until,
        user,
        cluster,
        csv,
        format,
    }: Flags,
) -> CommandResult {
    let since = since.map(|time| time.to_string());
    let until = until.map(|time| time.to_string());
    let report = client
        .report(&ReportQuery {
            by: Some(by),
            since,
            days: None,
            until,
            user,
            cluster,
            format: None,
        })
        .await?;
    if csv {
        terminal::write(
            &report
                .csv()
                .map_err(|error| crate::model::Refusal::invalid(error.to_string()))?,
        );
        return Ok(0);
    }
    format.print(&report, print)
}

fn cells(key: String, row: &ReportRow) -> [String; 11] {
    let figure =
        |number: Option<f64>| number.map_or("unknown".to_string(), |number| format!("{number:.1}"));
    let used = |hours: Option<f64>, of: f64| match hours {
        Some(hours) if of > 0.0 => format!("{hours:.1} ({:.0}%)", hours / of * 100.0),
        _ => figure(hours),
    };
    [
        key,
        row.started.to_string(),
        row.failed.to_string(),
        row.mean_wait_minutes.map_or("-".to_string(), |minutes| {
            crate::model::units::duration((minutes * 60.0).round() as u64)
        }),
        figure(Some(row.gpu_hours)),
        used(row.gpu_hours_used, row.gpu_hours_measured),
        figure(Some(row.cpu_hours)),
        used(row.cpu_hours_used, row.cpu_hours_measured),
        figure(row.gpu_kwh),
        figure(Some(row.outside_gpu_hours)),
        [&row.user, &row.name]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(": "),
    ]
}

fn print(report: &Report) {
    terminal::println(&format!(
        "From {} to {}",
        terminal::local_time(report.since),
        terminal::local_time(report.until)
    ));
    let key = ["USER", "ACCOUNT", "PARTITION", "NODE", "GPU TYPE", "JOB"][report.by as usize];
    let last = if report.by == Grouping::Job {
        "NAME"
    } else {
        ""
    };
    let header = [
        key,
        "STARTED",
        "FAILED",
        "MEAN WAIT",
        "GPU-HOURS",
        "USED",
        "CPU-HOURS",
        "USED",
        "GPU kWh",
        "OUTSIDE",
        last,
    ];
    let rows = report.rows.iter().map(|row| {
        cells(
            if row.key.is_empty() {
                "(none)".into()
            } else {
                row.key.clone()
            },
            row,
        )
    });
    let total = [cells("(all)".into(), &report.total)];
    let elsewhere = report.other_clusters.iter();
    let elsewhere = elsewhere.map(|row| cells(format!("(also on {})", row.key), row));
    terminal::print_table(header, rows.chain(total).chain(elsewhere));
}
