//! `sacct`.

mod fields;
mod filter;
pub mod sstat;

use super::{
    Outcome,
    arguments::{self, Arguments, ONE_CLUSTER, OWN_JSON, Switch, moot, refused, switch},
    failure::Failure,
    ids::{self, Id, StepFilter},
    job::Job,
    report::{self, Report},
    session::Session,
    spell::Units,
};
use crate::{
    api::{AttemptView, JobView, StepView},
    model::node_list,
    terminal,
};
use filter::Filter;

pub const USAGE: &str = "List past and present jobs\n\nUsage: sacct [OPTIONS]";

pub static SWITCHES: &[Switch] = &[
    switch("jobs", "IDS", "Only these jobs or steps, however old").short('j'),
    switch("user", "NAMES", "These users' jobs; by default your own")
        .short('u')
        .alias(&["uid", "users"]),
    switch("allusers", "", "Everyone's jobs").short('a'),
    switch("group", "NAMES", "Only users whose group this is")
        .short('g')
        .alias(&["gid"]),
    switch("name", "NAMES", "Only jobs with these names"),
    switch(
        "state",
        "STATES",
        "Only jobs that were in these states during the period",
    )
    .short('s'),
    switch(
        "starttime",
        "WHEN",
        "The start of the period; by default midnight",
    )
    .short('S'),
    switch("endtime", "WHEN", "The end of the period; by default now").short('E'),
    switch("truncate", "", "Cut times to the period").short('T'),
    switch("partition", "NAMES", "Only these partitions").short('r'),
    switch("nodelist", "NODES", "Only jobs on these nodes").short('N'),
    switch("accounts", "NAMES", "Only these accounts").short('A'),
    switch("qos", "NAMES", "Only these service classes").short('q'),
    switch("wckeys", "KEYS", "Only these workload keys").short('W'),
    switch(
        "constraints",
        "FEATURES",
        "Only jobs with these constraints",
    )
    .short('C'),
    switch("reason", "REASONS", "Only jobs that wait for these reasons").short('R'),
    switch("nnodes", "N[-MAX]", "Only jobs with this many nodes").short('i'),
    switch("ncpus", "N[-MAX]", "Only jobs with this many CPUs").short('I'),
    switch(
        "timelimit-min",
        "TIME",
        "Only this time limit; with -K, the least",
    )
    .short('k'),
    switch("timelimit-max", "TIME", "Only time limits up to this").short('K'),
    switch("allocations", "", "No steps").short('X'),
    switch("duplicates", "", "Every run of a requeued job").short('D'),
    switch("format", "FIELDS", "Such as JobID,JobName%30,State")
        .short('o')
        .alias(&["fields"])
        .env("SACCT_FORMAT"),
    switch("brief", "", "Few columns").short('b'),
    switch("long", "", "Many columns").short('l'),
    report::HELP_FORMAT,
    report::NO_HEADER,
    report::PARSABLE,
    report::PARSABLE2,
    switch("delimiter", "TEXT", "In place of |"),
    switch("units", "K|M|G|T|P", "The unit of sizes"),
    switch("noconvert", "", "Sizes as they are counted"),
    switch(
        "batch-script",
        "",
        "Print the scripts of the jobs that -j names",
    )
    .short('B'),
    switch(
        "env-vars",
        "",
        "Print the variables of the jobs that -j names",
    ),
    arguments::CLUSTERS,
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    moot("allclusters", ONE_CLUSTER).short('L'),
    moot("federation", ONE_CLUSTER),
    moot("local", ONE_CLUSTER),
    moot("completion", "labq keeps one record of its jobs").short('c'),
    moot("use-local-uid", "users' numbers are always this box's"),
    moot("whole-hetjob", "labq has no heterogeneous jobs").optional(),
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
    refused("json", "", OWN_JSON),
    refused("yaml", "", OWN_JSON),
];

const USUAL: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF: &str = "JobID,State,ExitCode";
const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,\
    MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,\
    Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,\
    MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES,\
    AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,\
    TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,\
    TRESUsageOutTot";

/// One run of a job, or one of that run's steps.
struct Row {
    job: Job,
    step: Option<StepView>,
}

pub async fn run(arguments: &Arguments) -> Outcome {
    arguments.refuse_operands()?;
    if arguments.has("helpformat") {
        report::print_names(fields::ALL);
        return Ok(0);
    }
    let report = Report::new(fields::ALL, &format(arguments), arguments)?;
    let units = match arguments.value("units") {
        Some(name) => Units::named(name)?,
        None if arguments.has("noconvert") => Units::AsCounted,
        None => Units::Fitting,
    };
    let ids = Id::parse_list(&arguments.joined("jobs").unwrap_or_default())?;
    let session = Session::open(arguments).await?;
    let filter = Filter::new(&session, arguments, !ids.is_empty())?;
    let mut jobs = session.jobs(&ids::selectors(&ids), filter.query()).await?;
    jobs.sort_by_key(|job| (job.array_job_id(), job.first_index()));
    if arguments.has("batch-script") || arguments.has("env-vars") {
        if ids.is_empty() {
            return Err("--batch-script and --env-vars need jobs; add --jobs"
                .to_string()
                .into());
        }
        return print_submissions(&session, arguments, jobs)
            .await
            .map(|()| 0);
    }
    let steps_wanted = StepFilter::new(&ids);
    let mut rows = Vec::new();
    for mut job in jobs {
        job.units = units;
        for (job, steps) in runs(job, arguments.has("duplicates"))
            .into_iter()
            .filter(|(job, _)| filter.admits(job))
        {
            let steps = steps
                .into_iter()
                .filter(|_| !arguments.has("allocations"))
                .map(Some);
            let wanted = [None]
                .into_iter()
                .chain(steps)
                .filter(|step| steps_wanted.admits(&job, step.as_ref()));
            rows.extend(wanted.map(|step| {
                filter.truncated(Row {
                    job: job.clone(),
                    step,
                })
            }));
        }
    }
    report.print(rows.iter().map(|row| report.cells(row)));
    Ok(0)
}

fn format(arguments: &Arguments) -> String {
    let implied = [("brief", BRIEF), ("long", LONG)]
        .into_iter()
        .filter(|(option, _)| arguments.has(option));
    let lists = implied
        .map(|(_, list)| list.to_string())
        .chain(arguments.joined("format"));
    lists
        .reduce(|a, b| format!("{a},{b}"))
        .unwrap_or_else(|| arguments.value("format").unwrap_or(USUAL).to_string())
}

/// The job as it stands, after its earlier runs if they are wanted, each with its steps.
fn runs(job: Job, with_earlier: bool) -> Vec<(Job, Vec<StepView>)> {
    let (earlier, latest) = job
        .attempts
        .split_at(job.attempts.len().min(job.restarts() as usize));
    let earlier = earlier
        .iter()
        .filter(|_| with_earlier)
        .map(|run| (as_of(&job, run), run.steps.clone()));
    earlier
        .chain([(
            job.clone(),
            latest
                .first()
                .map(|run| run.steps.clone())
                .unwrap_or_default(),
        )])
        .collect()
}

fn as_of(job: &Job, attempt: &AttemptView) -> Job {
    let run = &attempt.run;
    let request = attempt.request.as_ref().unwrap_or(&job.request).clone();
    job.with_view(JobView {
        name: request.name.clone(),
        request,
        stdout: attempt.stdout.clone(),
        stderr: attempt.stderr.clone(),
        gpus: run
            .allocation
            .iter()
            .map(|share| share.gpus.len() as u32)
            .sum(),
        memory_mib: Some(run.allocation.iter().map(|share| share.memory_mib).sum()),
        state: run.state,
        reason: None,
        hold: None,
        exit_code: run.exit_code,
        signal: run.signal,
        partition: attempt.partition.clone(),
        nodes: node_list(&run.allocation),
        cpus: run.allocation.iter().map(|share| share.cpus).sum(),
        allocation: run.allocation.clone(),
        time_limit: attempt.time_limit,
        queued_at: attempt.queued_at,
        started_at: Some(run.started_at),
        ended_at: run.ended_at,
        elapsed: Some(run.elapsed),
        starts: attempt.number,
        ended_by: attempt.ended_by.clone(),
        usage: run.usage.clone(),
        ..JobView::clone(job)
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
            terminal::say(&format!("{title} {}\n{}", job.full_id(), "-".repeat(80)));
        }
        super::print_document(&text);
    }
    Ok(())
}
