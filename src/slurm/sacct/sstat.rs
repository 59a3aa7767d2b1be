//! `sstat`: prints sacct's fields for the steps that are running.

use super::{
    fields,
    row::{Row, runs},
};
use crate::{
    api::ListQuery,
    options::{
        OptionSpec,
        spec::{no_effect, plain},
    },
    slurm::{
        arguments::{self, Arguments},
        failure::CommandResult,
        format::Units,
        ids::{self, Id, StepFilter},
        report::{self, Report},
        session::Session,
    },
    terminal,
};

pub const USAGE: &str =
    "Show what running jobs have used so far\n\nUsage: sstat [OPTIONS] -j JOB[.STEP]";

pub static OPTIONS: &[OptionSpec] = &[
    plain("jobs", "IDS", "These jobs or steps").short('j'),
    plain(
        "allsteps",
        "",
        "Every running step, not only one of each job",
    )
    .short('a'),
    plain("format", "FIELDS", "Such as JobID,MaxRSS,AveCPU")
        .short('o')
        .alias(&["fields"]),
    plain("noconvert", "", "Do not convert sizes to larger units"),
    report::HELP_FORMAT,
    report::NO_HEADER,
    report::PARSABLE,
    report::PARSABLE2,
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("pidformat", "", "process ids are not reported").short('i'),
];

const DEFAULT_FORMAT: &str = "JobID,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,MinCPU,AveCPU,NTasks,ConsumedEnergy,MaxDiskRead,\
                     MaxDiskWrite,TRESUsageInTot%80";

pub async fn run(arguments: &Arguments) -> CommandResult {
    if arguments.has("helpformat") {
        report::print_names(fields::ALL);
        return Ok(0);
    }
    let report = Report::new(
        fields::ALL,
        &arguments.joined("format").unwrap_or(DEFAULT_FORMAT.into()),
        arguments,
    )?;
    let lists: Vec<String> = arguments
        .joined("jobs")
        .into_iter()
        .chain(arguments.operands.clone())
        .collect();
    let ids = Id::parse_list(&lists.join(","))?;
    if ids.is_empty() {
        return Err("name a running job, as in: sstat -j 12".to_string().into());
    }
    let query = ListQuery {
        attempts: Some(true),
        ..ListQuery::default()
    };
    let wanted = StepFilter::new(&ids);
    let mut rows = Vec::new();
    for mut job in Session::open(arguments)
        .await?
        .jobs(&ids::selectors(&ids), query)
        .await?
    {
        job.units = if arguments.has("noconvert") {
            Units::Unconverted
        } else {
            Units::Automatic
        };
        for (job, mut steps) in runs(job, false) {
            steps.retain(|step| step.run.ended_at.is_none() && wanted.admits(&job, Some(step)));
            if !arguments.has("allsteps") && ids.iter().all(|id| id.step.is_none()) {
                steps = steps
                    .into_iter()
                    .min_by_key(|step| (step.number.is_none(), step.number))
                    .into_iter()
                    .collect();
            }
            rows.extend(steps.into_iter().map(|step| Row {
                job: job.clone(),
                step: Some(step),
            }));
        }
    }
    report.print(rows.iter().map(|row| report.cells(row)));
    if rows.is_empty() {
        terminal::eprintln(&format!(
            "sstat: error: no steps running for job {}; sacct lists the steps that have ended",
            lists.join(",")
        ));
    }
    Ok(0)
}
