//! `sprio`. The priority follows from a job's place in the queue; the other columns are what decided that place.

use super::{
    arguments::{self, Arguments},
    failure::CommandResult,
    field::{self, Field, field, unused},
    format::or_null,
    ids::{self, Id},
    job::Job,
    layout::Layout,
    session::Session,
    sshare, users,
};
use crate::{
    api::ListQuery,
    model::{State, Tier},
    options::{
        OptionSpec,
        spec::{no_effect, plain},
    },
    terminal,
};

pub const USAGE: &str =
    "Show the factors that decide the priority of waiting jobs\n\nUsage: sprio [OPTIONS]";

pub static OPTIONS: &[OptionSpec] = &[
    plain("jobs", "IDS", "Only these jobs").short('j'),
    plain("user", "NAMES", "Only these users' jobs")
        .short('u')
        .alias(&["users"]),
    plain("partition", "NAMES", "Only jobs in these partitions").short('p'),
    plain("format", "FORMAT", "Fields by letter, such as '%.8i %Y'")
        .short('o')
        .env(&["SPRIO_FORMAT"]),
    plain("long", "", "More columns").short('l'),
    plain("norm", "", "Factors from 0 to 1").short('n'),
    plain("weights", "", "What each factor is at its highest").short('w'),
    plain(
        "sort",
        "FIELDS",
        "Such as -y, for the highest priority first",
    )
    .short('S'),
    plain("noheader", "", "No header").short('h'),
    arguments::CLUSTERS,
    arguments::HELP,
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("local", "", "there is one cluster"),
    no_effect("sibling", "", "there is one cluster"),
    no_effect("federation", "", "there is one cluster"),
];

const DEFAULT_FORMAT: &str = "%.15i %9r %.10Y %.10S %.10A %.10F %.10P";
const LONG: &str = "%.15i %9r %.8u %.10Y %.10S %.10A %.10B %.10F %.10J %.10P %.10Q %.11N %.20T";
const NORMALISED: &str = "%.15i %9r %10y %10a %10f %10p";
const SCALE: f64 = 1000.0;

struct Row {
    job: Job,
    is_boosted: bool,
    /// The factors, from 0 to 1.
    age: f64,
    fair_share: f64,
    partition: f64,
}

fn scaled(factor: f64) -> String {
    format!("{:.0}", factor * SCALE)
}

fn rank(factor: f64) -> i64 {
    (factor * 1e9) as i64
}

static FIELDS: &[Field<Row>] = &[
    field('i', "", "JOBID", |row: &Row| row.job.id.to_string()).ranked(|row| row.job.id as i64),
    field('r', "", "PARTITION", |row| {
        row.job.request.resources.partitions.join(",")
    }),
    field('u', "", "USER", |row| row.job.user.clone()),
    field('o', "", "ACCOUNT", |row| {
        or_null(row.job.request.account.as_ref())
    }),
    field('n', "", "QOSNAME", |row| row.job.qos().to_string()),
    field('c', "", "CLUSTER", |row| {
        row.job.settings.cluster_name.clone()
    }),
    field('N', "", "NICE", |row: &Row| {
        row.job.request.nice.to_string()
    })
    .ranked(|row| row.job.request.nice.into()),
    field('Y', "", "PRIORITY", |row: &Row| {
        row.job.priority().to_string()
    })
    .ranked(|row| row.job.priority()),
    field('y', "", "PRIORITY", |row: &Row| {
        format!("{:.8}", row.job.priority() as f64 / f64::from(u32::MAX))
    })
    .ranked(|row| row.job.priority()),
    field('S', "", "SITE", |row| u8::from(row.is_boosted).to_string()),
    field('A', "", "AGE", |row: &Row| scaled(row.age)).ranked(|row| rank(row.age)),
    field('a', "", "AGE", |row| format!("{:.7}", row.age)),
    field('F', "", "FAIRSHARE", |row: &Row| scaled(row.fair_share))
        .ranked(|row| rank(row.fair_share)),
    field('f', "", "FAIRSHARE", |row| format!("{:.7}", row.fair_share)),
    field('P', "", "PARTITION", |row: &Row| scaled(row.partition))
        .ranked(|row| rank(row.partition)),
    field('p', "", "PARTITION", |row| format!("{:.7}", row.partition)),
    unused('B', "", "ASSOC", "0"),
    unused('b', "", "ASSOC", "0.0000000"),
    unused('J', "", "JOBSIZE", "0"),
    unused('j', "", "JOBSIZE", "0.0000000"),
    unused('Q', "", "QOS", "0"),
    unused('q', "", "QOS", "0.0000000"),
    unused('T', "", "TRES", ""),
    unused('t', "", "TRES", ""),
];

pub async fn run(arguments: &Arguments) -> CommandResult {
    arguments.refuse_operands()?;
    if arguments.has("weights") {
        let line = |first: &str, second: &str, rest: [&str; 5]| {
            format!(
                "{first:>15} {second:9} {}",
                rest.map(|cell| format!("{cell:>10}")).join(" ")
            )
        };
        if !arguments.has("noheader") {
            terminal::println(&line(
                "JOBID",
                "PARTITION",
                ["PRIORITY", "SITE", "AGE", "FAIRSHARE", "PARTITION"],
            ));
        }
        let most = scaled(1.0);
        terminal::println(&line("Weights", "", ["", "1", &most, &most, &most]));
        return Ok(0);
    }
    let implied = arguments
        .has("long")
        .then_some(LONG)
        .or(arguments.has("norm").then_some(NORMALISED));
    let layout = Layout::choose("sprio", FIELDS, arguments, implied, DEFAULT_FORMAT)?;
    let ids = Id::parse_list(arguments.value("jobs").unwrap_or(""))?;
    let session = Session::open(arguments).await?;
    let query = ListQuery {
        user: arguments.value("user").map(users::names),
        state: Some(State::Pending.to_string()),
        partition: arguments
            .value("partition")
            .map(|list| session.partitions(list).join(",")),
        ..ListQuery::default()
    };
    let mut jobs = session.jobs(&ids::selectors(&ids), query).await?;
    session.add_queue_positions(&mut jobs).await?;
    let users = session.client.shares().await?.users;
    let priorities = || {
        session
            .settings
            .partitions
            .iter()
            .map(|partition| f64::from(partition.priority))
    };
    let lowest = priorities().fold(0.0, f64::min);
    let highest = priorities().fold(0.0, f64::max);
    let row = |job: Job| {
        let queue_position = job.queue_position.clone()?;
        Some(Row {
            is_boosted: queue_position.tier == Tier::Boosted,
            age: (job.now.seconds_since(queue_position.waiting_since) as f64
                / job.settings.long_wait as f64)
                .min(1.0),
            fair_share: sshare::fair_share(&users, &job.user),
            partition: (f64::from(queue_position.partition_priority) - lowest)
                / (highest - lowest).max(1.0),
            job,
        })
    };
    let mut rows: Vec<Row> = jobs.into_iter().filter_map(row).collect();
    if rows.is_empty() && !ids.is_empty() {
        terminal::println("Unable to find jobs matching user/id(s) specified");
        return Ok(1);
    }
    field::sort(&mut rows, FIELDS, arguments.value("sort").unwrap_or("i"))?;
    layout.print(arguments, &rows);
    Ok(0)
}
