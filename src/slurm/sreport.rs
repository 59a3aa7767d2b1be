//! `sreport`: the CPU and GPU time that each user has held, from labq's report.

use super::{
    arguments::{self, Arguments, abbreviates, items},
    failure::{CommandResult, Failure},
    format,
    report::{self, Column, Report, blank, column},
    session::Session,
    users,
};
use crate::{
    api::{ReportQuery, ReportRow},
    model::Grouping,
    options::{
        OptionSpec,
        spec::{no_effect, plain},
        when::{self, Looking},
    },
    terminal,
};

pub const USAGE: &str = "Report each user's use

Usage: sreport [OPTIONS] REPORT [Start=WHEN] [End=WHEN] [Users=NAMES] [TopCount=N] [Format=FIELDS]

Reports:
  cluster AccountUtilizationByUser
  cluster UserUtilizationByAccount
  user TopUsage

The period is yesterday, unless you give another. `labq report` has more.";

pub static OPTIONS: &[OptionSpec] = &[
    plain("time", "UNIT", "Seconds, Minutes (the default) or Hours").short('t'),
    plain("tres", "NAMES", "cpu (the default), gres/gpu or ALL")
        .short('T')
        .env(&["SREPORT_TRES"]),
    report::NO_HEADER,
    report::PARSABLE,
    report::PARSABLE2,
    arguments::CLUSTERS,
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("all_clusters", "", arguments::ONE_CLUSTER).short('a'),
    no_effect("federation", "", arguments::ONE_CLUSTER),
    no_effect("local", "", arguments::ONE_CLUSTER),
    no_effect("quiet", "", "it prints no warnings").short('Q'),
];

struct Row {
    cluster: String,
    user: String,
    resource: &'static str,
    used: u64,
}

static COLUMNS: &[Column<Row>] = &[
    blank("Accounts", 15).titled("Account"),
    column("Clusters", 9, |row: &Row| row.cluster.clone()).titled("Cluster"),
    blank("Energy", 8),
    column("Login", 9, |row| row.user.clone()),
    blank("Proper", 15).titled("Proper Name"),
    column("TresName", 14, |row: &Row| row.resource.to_string()).titled("TRES Name"),
    column("Used", 9, |row| row.used.to_string()),
];

/// The report's title, and its first fields.
fn kind_of(words: &[String]) -> Result<(&'static str, &'static str), Failure> {
    let is = |at: usize, name, least| {
        words
            .get(at)
            .is_some_and(|word| abbreviates(word, name, least))
    };
    if is(0, "cluster", 1) && is(1, "AccountUtilizationByUser", 21) {
        Ok((
            "Cluster/Account/User Utilization",
            "Cluster,Account,Login,Proper",
        ))
    } else if is(0, "cluster", 1) && is(1, "UserUtilizationByAccount", 18) {
        Ok((
            "Cluster/User/Account Utilization",
            "Cluster,Login,Proper,Account",
        ))
    } else if is(0, "user", 1) && is(1, "TopUsage", 1) {
        Ok(("Top Users", "Cluster,Login,Proper,Account"))
    } else {
        let known =
            "cluster AccountUtilizationByUser, cluster UserUtilizationByAccount and user TopUsage";
        Err(format!("labq has the reports {known}; `labq report` has others").into())
    }
}

pub async fn run(arguments: &Arguments) -> CommandResult {
    let (title, fields) = kind_of(&arguments.operands)?;
    let now = crate::sys::now().in_zone(&jiff::tz::TimeZone::system());
    let time = |text: &str| when::parse(text, &now, Looking::Back);
    let (mut since, mut until) = (time("yesterday")?, time("today")?);
    let mut names = None;
    let mut most = if title == "Top Users" { 10 } else { usize::MAX };
    let has_resource = if arguments.has("tres") {
        "TresName,Used"
    } else {
        "Used,Energy"
    };
    let mut fields = format!("{fields},{has_resource}");
    for word in &arguments.operands[2..] {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        match key {
            _ if abbreviates(key, "Start", 1) => since = time(value)?,
            _ if abbreviates(key, "End", 1) => until = time(value)?,
            _ if abbreviates(key, "Users", 1) => names = Some(users::names(value)),
            _ if abbreviates(key, "Format", 1) => fields = value.to_string(),
            _ if abbreviates(key, "TopCount", 2) => {
                most = value
                    .parse()
                    .map_err(|_| format!("{word}: give a number"))?
            }
            _ if abbreviates(key, "Tree", 4) => {}
            _ => {
                return Err(format!(
                    "{word:?} is not a condition here; use Start, End, Users, TopCount or Format"
                )
                .into());
            }
        }
    }
    let units = [("Seconds", 3600.0), ("Minutes", 60.0), ("Hours", 1.0)];
    let asked = arguments.value("time").unwrap_or("Minutes");
    let unit = units
        .into_iter()
        .find(|(name, _)| abbreviates(asked, name, 1));
    let (unit, per_hour) = unit.ok_or_else(|| {
        format!("-t: {asked:?} is not a unit here; write Seconds, Minutes or Hours")
    })?;
    let wants = |name: &str| {
        let mut listed = items(arguments.value("tres").unwrap_or("cpu"));
        listed.any(|item| {
            item.eq_ignore_ascii_case("all")
                || item.trim_start_matches("gres/") == name.trim_start_matches("gres/")
        })
    };
    let resources = Vec::from_iter(["cpu", "gres/gpu"].into_iter().filter(|name| wants(name)));
    let first = *resources
        .first()
        .ok_or_else(|| "--tres: labq reports cpu and gres/gpu; name one".to_string())?;
    let hours = |row: &ReportRow, resource| {
        if resource == "cpu" {
            row.cpu_hours
        } else {
            row.gpu_hours
        }
    };

    let report = Report::new(COLUMNS, &fields, arguments)?;
    let session = Session::open(arguments).await?;
    let query = ReportQuery {
        by: Some(Grouping::User),
        since: Some(since.to_string()),
        until: Some(until.to_string()),
        ..ReportQuery::default()
    };
    let mut by_user = session.client.report(&query).await?.rows;
    by_user.retain(|row| {
        row.cpu_hours > 0.0
            && names
                .as_ref()
                .is_none_or(|names| items(names).any(|name| name == row.key))
    });
    by_user.sort_by(|a, b| hours(b, first).total_cmp(&hours(a, first)));
    if !arguments.has("noheader") {
        let (rule, seconds) = ("-".repeat(80), until.seconds_since(since));
        let period = format!(
            "{} - {}",
            format::timestamp(since),
            format::timestamp(until.minus_seconds(1))
        );
        let of_what = if arguments.has("tres") { "TRES" } else { "CPU" };
        terminal::println(&format!(
            "{rule}\n{title} {period} ({seconds} secs)\nUsage reported in {of_what} {unit}\n{rule}"
        ));
    }
    let rows = by_user.iter().take(most).flat_map(|row| {
        resources.iter().map(|&resource| Row {
            cluster: session.settings.cluster_name.clone(),
            user: row.key.clone(),
            resource,
            used: (hours(row, resource) * per_hour).round() as u64,
        })
    });
    report.print(rows.map(|row| report.cells(&row)));
    Ok(0)
}
