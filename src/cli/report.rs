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
    /// How to group the rows
    #[arg(long, value_enum, default_value = "user")]
    by: Grouping,
    /// The start of the period, such as 2027-01-01 or now-7days [default: 30 days before the end]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// The end of the period, not included [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
    /// Only this user's usage
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Report the hours used on this other cluster instead of in the lab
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
    let is_of_lab = cluster.is_none();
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
    format.print(&report, |report| {
        print(report);
        if is_of_lab {
            terminal::println(&format!("\n{}", describe_capacity(report)));
        }
    })
}

fn cells(key: String, row: &ReportRow) -> [String; 13] {
    let figure =
        |number: Option<f64>| number.map_or("unknown".to_string(), |number| format!("{number:.1}"));
    let wait = |minutes: Option<f64>| {
        minutes.map_or("-".to_string(), |minutes| {
            crate::model::units::duration((minutes * 60.0).round() as u64)
        })
    };
    let used = |hours: Option<f64>, of: f64| match hours {
        Some(hours) if of > 0.0 => format!("{hours:.1} ({:.0}%)", hours / of * 100.0),
        _ => figure(hours),
    };
    [
        key,
        row.started.to_string(),
        row.failed.to_string(),
        wait(row.mean_wait_minutes),
        wait(row.median_wait_minutes),
        wait(row.p95_wait_minutes),
        match row.capacity_gpu_hours {
            Some(capacity) => format!("{:.1} of {capacity:.1}", row.gpu_hours),
            None => figure(Some(row.gpu_hours)),
        },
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

fn describe_capacity(report: &Report) -> String {
    let Some(capacity) = &report.capacity else {
        return "Capacity is unknown: labq has no record of cards in service in this period."
            .into();
    };
    let percent = |part: f64| format!("{:.0}%", part * 100.0);
    let mut text = String::new();
    if capacity.since > report.since {
        let since = terminal::local_time(capacity.since);
        text = format!("Capacity is unknown before {since}, so what follows is from then on.\n");
    }
    text + &format!(
        "Of {:.1} GPU-hours in service: held {}, used {}, outside labq {}.\n\
         For {:.1} hours, jobs waited with every fitting card taken.",
        capacity.gpu_hours,
        percent(capacity.held),
        capacity.used.map_or("unknown".into(), percent),
        percent(capacity.outside),
        capacity.hours_all_taken
    )
}

fn print(report: &Report) {
    terminal::println(&format!(
        "From {} to {}",
        terminal::local_time(report.since),
        terminal::local_time(report.until)
    ));
    let key = [
        "USER",
        "ACCOUNT",
        "PARTITION",
        "NODE",
        "GPU TYPE",
        "JOB",
        "MONTH",
        "GROUP",
    ][report.by as usize];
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
        "MEDIAN",
        "95%",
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
