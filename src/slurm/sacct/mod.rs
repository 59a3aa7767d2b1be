//! `sacct`: lists past and present jobs and their steps. `filter` chooses the jobs, `row` splits them into runs and
//! steps, and `fields` has the columns.

mod fields;
mod filter;
mod row;
pub mod sstat;

use super::{
    arguments::{self, Arguments, ONE_CLUSTER},
    failure::{CommandResult, Failure},
    format::Units,
    ids::{self, Id, StepFilter},
    job::Job,
    json,
    report::{self, Report},
    session::Session,
};
use crate::{
    options::{
        OptionSpec,
        spec::{no_effect, plain, refused},
    },
    terminal,
};
use filter::Filter;
use row::{Row, runs};

pub const USAGE: &str = "List past and present jobs\n\nUsage: sacct [OPTIONS]";

pub static OPTIONS: &[OptionSpec] = &[
    plain("jobs", "IDS", "Only these jobs or steps, however old").short('j'),
    plain("user", "NAMES", "These users' jobs; by default your own")
        .short('u')
        .alias(&["uid", "users"]),
    plain("allusers", "", "Everyone's jobs").short('a'),
    plain("group", "NAMES", "Only users whose group this is")
        .short('g')
        .alias(&["gid"]),
    plain("name", "NAMES", "Only jobs with these names"),
    plain(
        "state",
        "STATES",
        "Only jobs that were in these states during the period",
    )
    .short('s'),
    plain(
        "starttime",
        "WHEN",
        "The start of the period; by default midnight",
    )
    .short('S'),
    plain("endtime", "WHEN", "The end of the period; by default now").short('E'),
    plain("truncate", "", "Cut times to the period").short('T'),
    plain("partition", "NAMES", "Only these partitions").short('r'),
    plain("nodelist", "NODES", "Only jobs on these nodes").short('N'),
    plain("accounts", "NAMES", "Only these accounts").short('A'),
    plain("qos", "NAMES", "Only these service classes").short('q'),
    plain("wckeys", "KEYS", "Only these workload keys").short('W'),
    plain(
        "constraints",
        "FEATURES",
        "Only jobs with these constraints",
    )
    .short('C'),
    plain("reason", "REASONS", "Only jobs that wait for these reasons").short('R'),
    plain("nnodes", "N[-MAX]", "Only jobs with this many nodes").short('i'),
    plain("ncpus", "N[-MAX]", "Only jobs with this many CPUs").short('I'),
    plain(
        "timelimit-min",
        "TIME",
        "Only this time limit; with -K, the least",
    )
    .short('k'),
    plain("timelimit-max", "TIME", "Only time limits up to this").short('K'),
    plain("allocations", "", "No steps").short('X'),
    plain("array", "", "One line for each waiting task of an array"),
    plain("duplicates", "", "Every run of a requeued job").short('D'),
    plain("format", "FIELDS", "Such as JobID,JobName%30,State")
        .short('o')
        .alias(&["fields"])
        .env(&["SACCT_FORMAT"]),
    plain("brief", "", "Few columns").short('b'),
    plain("long", "", "Many columns").short('l'),
    report::HELP_FORMAT,
    report::NO_HEADER,
    report::PARSABLE,
    report::PARSABLE2,
    plain("delimiter", "TEXT", "In place of |"),
    plain("units", "K|M|G|T|P", "The unit of sizes"),
    plain("noconvert", "", "Sizes as they are counted"),
    plain(
        "batch-script",
        "",
        "Print the scripts of the jobs that -j names",
    )
    .short('B'),
    plain(
        "env-vars",
        "",
        "Print the variables of the jobs that -j names",
    ),
    arguments::CLUSTERS,
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("allclusters", "", ONE_CLUSTER).short('L'),
    no_effect("federation", "", ONE_CLUSTER),
    no_effect("local", "", ONE_CLUSTER),
    no_effect("completion", "", "labq keeps one record of its jobs").short('c'),
    no_effect("use-local-uid", "", "users' numbers are always this box's"),
    no_effect("whole-hetjob", "", "the filters choose among a job's parts").optional(),
    no_effect(
        "expand-patterns",
        "",
        "the names of files are always filled in",
    ),
    refused(
        "associations",
        "IDS",
        "labq has no associations; use --user or --accounts",
    )
    .short('x'),
    refused(
        "file",
        "FILE",
        "labq reads only its own records; remove the option",
    )
    .short('f'),
    refused(
        "flags",
        "FLAGS",
        "labq has one scheduler; remove the option",
    )
    .short('F'),
    arguments::JSON,
    arguments::YAML,
];

const DEFAULT_FORMAT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF: &str = "JobID,State,ExitCode";
const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,\
    MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,\
    Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,\
    MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES,\
    AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,\
    TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,\
    TRESUsageOutTot";

pub async fn run(arguments: &Arguments) -> CommandResult {
    arguments.refuse_operands()?;
    if arguments.has("helpformat") {
        report::print_names(fields::ALL);
        return Ok(0);
    }
    let report = Report::new(fields::ALL, &field_list(arguments), arguments)?;
    let units = match arguments.value("units") {
        Some(name) => Units::named(name)?,
        None if arguments.has("noconvert") => Units::Unconverted,
        None => Units::Automatic,
    };
    let ids = Id::parse_list(&arguments.joined("jobs").unwrap_or_default())?;
    let session = Session::open(arguments).await?;
    let filter = Filter::new(&session, arguments, !ids.is_empty())?;
    let mut jobs = session.jobs(&ids::selectors(&ids), filter.query()).await?;
    jobs.sort_by_key(|job| (job.array_job_id(), job.first_index()));
    if arguments.has("batch-script") || arguments.has("env-vars") {
        if ids.is_empty() {
            return Err("--batch-script and --env-vars need a job id; add --jobs"
                .to_string()
                .into());
        }
        print_submissions(&session, arguments, jobs).await?;
        return Ok(0);
    }
    let steps_wanted = StepFilter::new(&ids);
    let mut rows = Vec::new();
    if arguments.has("array") {
        jobs = jobs.into_iter().flat_map(Job::split_by_index).collect();
    }
    for mut job in ids::with_parts(jobs, &ids) {
        job.units = units;
        for (job, mut steps) in runs(job, arguments.has("duplicates")) {
            if !filter.admits(&job) {
                continue;
            }
            if arguments.has("allocations") {
                steps.clear();
            }
            // The job's own row comes first, and has no step.
            for step in [None].into_iter().chain(steps.into_iter().map(Some)) {
                if steps_wanted.admits(&job, step.as_ref()) {
                    rows.push(filter.truncated(Row {
                        job: job.clone(),
                        step,
                    }));
                }
            }
        }
    }
    if arguments.has("json") {
        let runs = rows.chunk_by(|_, next| next.step.is_some());
        let records = runs
            .map(|run| json::past_job(&run[0].job, run.iter().filter_map(|row| row.step.as_ref())));
        return json::print(&session, arguments, "jobs", records).map(|()| 0);
    }
    report.print(rows.iter().map(|row| report.cells(row)));
    Ok(0)
}

fn field_list(arguments: &Arguments) -> String {
    let implied = [("brief", BRIEF), ("long", LONG)]
        .into_iter()
        .filter(|(option, _)| arguments.has(option));
    let lists = implied
        .map(|(_, list)| list.to_string())
        .chain(arguments.joined("format"));
    lists.reduce(|a, b| format!("{a},{b}")).unwrap_or_else(|| {
        arguments
            .value("format")
            .unwrap_or(DEFAULT_FORMAT)
            .to_string()
    })
}

async fn print_submissions(
    session: &Session,
    arguments: &Arguments,
    mut jobs: Vec<Job>,
) -> Result<(), Failure> {
    jobs.dedup_by_key(|job| job.array_job_id());
    for job in jobs {
        let id = job.array_job_id().into();
        let (title, text) = if arguments.has("batch-script") {
            (
                "Batch Script for",
                session.client.script(&id).await?.to_vec(),
            )
        } else {
            let variables = session.client.environment(&id).await?;
            let lines = variables
                .iter()
                .map(|(name, value)| format!("{name}={value}\n"));
            (
                "Environment used for",
                lines.collect::<String>().into_bytes(),
            )
        };
        if !arguments.has("noheader") {
            terminal::println(&format!("{title} {}\n{}", job.full_id(), "-".repeat(80)));
        }
        terminal::print_document(&text);
    }
    Ok(())
}
