//! `scancel`: cancels or signals the jobs and steps that ids or filters choose. As in Slurm, cancelling a job that has
//! ended is no error.

use super::{
    arguments::{self, Arguments, ONE_CLUSTER},
    failure::{self, CommandResult, Failure},
    format,
    ids::{self, Id},
    job::Job,
    session::Session,
    users,
};
use crate::{
    api::{ActionQuery, ListQuery},
    client::{Error, JobAction},
    model::{Code, Selector, SignalTarget, State, hostlist, signals},
    options::{
        OptionSpec,
        spec::{no_effect, plain, refused},
    },
    terminal,
};
use futures_util::{StreamExt, stream};
use std::io;

pub const USAGE: &str = "Cancel or signal jobs\n\nUsage: scancel [OPTIONS] [JOB[.STEP]]...";

pub static OPTIONS: &[OptionSpec] = &[
    plain("user", "NAME", "Only this user's jobs")
        .short('u')
        .env(&["SCANCEL_USER"]),
    plain("me", "", "Only your own jobs"),
    plain("name", "NAME", "Only jobs with this name")
        .short('n')
        .alias(&["jobname"])
        .env(&["SCANCEL_NAME"]),
    plain("state", "STATE", "Only jobs in this state")
        .short('t')
        .env(&["SCANCEL_STATE"]),
    plain("partition", "NAME", "Only this partition")
        .short('p')
        .env(&["SCANCEL_PARTITION"]),
    plain("nodelist", "NODES", "Only jobs on these nodes").short('w'),
    plain("account", "NAME", "Only this account")
        .short('A')
        .env(&["SCANCEL_ACCOUNT"]),
    plain("qos", "NAME", "Only this service class")
        .short('q')
        .env(&["SCANCEL_QOS"]),
    plain("wckey", "KEY", "Only this workload key").env(&["SCANCEL_WCKEY"]),
    plain(
        "reservation",
        "NAME",
        "Only jobs in this reservation, so none",
    )
    .short('R'),
    plain(
        "signal",
        "SIGNAL",
        "Send this signal to the job's steps, and do not cancel it",
    )
    .short('s'),
    plain("batch", "", "Signal only the script's shell")
        .short('b')
        .env(&["SCANCEL_BATCH"]),
    plain("full", "", "Signal every process of the job")
        .short('f')
        .env(&["SCANCEL_FULL"]),
    plain("interactive", "", "Ask before each job")
        .short('i')
        .env(&["SCANCEL_INTERACTIVE"]),
    plain("quiet", "", "Say nothing of jobs that have ended").short('Q'),
    plain("verbose", "", "Name each job")
        .short('v')
        .env(&["SCANCEL_VERBOSE"]),
    arguments::CLUSTERS,
    arguments::HELP,
    arguments::VERSION,
    no_effect("ctld", "", "every request goes through the head"),
    no_effect("hurry", "", "labq has no burst buffers to wait for").short('H'),
    refused("cron", "", "labq has no scrontab; edit your crontab").short('c'),
    refused("sibling", "NAME", ONE_CLUSTER),
];

const FILTERS: [&str; 10] = [
    "user",
    "me",
    "name",
    "state",
    "partition",
    "nodelist",
    "account",
    "qos",
    "wckey",
    "reservation",
];
/// The head commits together what arrives together.
const MAX_CONCURRENT_CALLS: usize = 64;

pub async fn run(arguments: &Arguments) -> CommandResult {
    let ids = Id::parse_list(&arguments.operands.join(","))?;
    if let Some(id) = ids.iter().find(|id| id.part.is_some() && id.step.is_none()) {
        let job = &id.job;
        return Err(
            format!("the parts of job {job} end together; name the whole job, {job}").into(),
        );
    }
    let filtered = FILTERS.iter().any(|name| arguments.has(name));
    if ids.is_empty() && !filtered {
        return Err(
            "No job identification provided; name jobs, or choose them with --me or --name"
                .to_string()
                .into(),
        );
    }
    let (steps, ids): (Vec<Id>, Vec<Id>) = ids
        .into_iter()
        .partition(|id| id.step.as_ref().is_some_and(|step| step != "batch"));
    let signal = signal(arguments, &ids)?;
    let mut states = arguments
        .value("state")
        .map_or(Ok(State::UNFINISHED.to_vec()), format::parse_states)?;
    states.retain(|state| !state.is_final() && (signal.is_none() || state.holds_allocation()));
    let session = Session::open(arguments).await?;
    let mut status = 0;
    for step in &steps {
        status |= end_step(&session, arguments, step, filtered).await?;
    }
    if ids.is_empty() && !steps.is_empty() {
        return Ok(status);
    }
    let targets = if filtered || arguments.has("interactive") {
        select(&session, arguments, &ids, &states).await?
    } else {
        ids::selectors(&ids)
    };
    let query = ActionQuery {
        // A job may start between the listing and the call.
        state: if arguments.has("state") {
            format::state_list(&states)
        } else {
            None
        },
        signal: signal.map(|(number, _)| number.to_string()),
        target: signal.map(|(_, target)| target),
        ..ActionQuery::default()
    };
    let action = if signal.is_some() {
        JobAction::Signal
    } else {
        JobAction::Cancel
    };
    let act = async |id| (id, session.client.act(id, action, &query).await);
    let mut answers = stream::iter(&targets)
        .map(act)
        .buffered(MAX_CONCURRENT_CALLS);
    while let Some((id, answer)) = answers.next().await {
        if arguments.has("verbose") {
            let verb = signal.map_or("Terminating".to_string(), |(number, _)| {
                format!("Signal {number} to")
            });
            terminal::eprintln(&format!("scancel: {verb} job {id}"));
        }
        let Err(error) = answer else { continue };
        let is_gone = match error.code() {
            Code::HeadUnreachable => return Err(error.into()),
            Code::Conflict => filtered,
            code => matches!(code, Code::NotFound | Code::AlreadyEnded),
        };
        let fails = !is_gone || signal.is_some() && !filtered && !arguments.has("quiet");
        if fails || arguments.has("verbose") {
            report(id, &error, signal.is_some());
        }
        status |= u8::from(fails);
    }
    Ok(status)
}

/// Cancels or signals one step, and returns the exit status.
async fn end_step(
    session: &Session,
    arguments: &Arguments,
    Id { job, step, .. }: &Id,
    filtered: bool,
) -> CommandResult {
    let name = format!("{job}.{}", step.as_deref().unwrap_or_default());
    let number = step.as_deref().and_then(|step| step.parse().ok());
    let number = number.ok_or_else(|| {
        format!(
            "Invalid job id {name}: a step is named by its number; `squeue --steps` lists the steps"
        )
    })?;
    if filtered || arguments.has("interactive") {
        return Err(format!(
            "{name}: filters and --interactive do not work on a step; name the step without them"
        )
        .into());
    }
    let signal = arguments.value("signal").map(signals::parse).transpose()?;
    match session.client.signal_step(job, number, signal).await {
        Err(error) if error.code() == Code::HeadUnreachable => Err(error.into()),
        Err(error)
            if signal.is_some() || !matches!(error.code(), Code::NotFound | Code::AlreadyEnded) =>
        {
            terminal::eprintln(&format!(
                "scancel: error: Kill job error on job step id {name}: {error}"
            ));
            Ok(1)
        }
        _ => Ok(0),
    }
}

/// `None` means to cancel.
fn signal(arguments: &Arguments, ids: &[Id]) -> Result<Option<(i32, SignalTarget)>, Failure> {
    let number = arguments.value("signal").map(signals::parse).transpose()?;
    let of_script = |id: &Id| id.step.as_deref() == Some("batch");
    let target = if arguments.has("full") {
        SignalTarget::All
    } else if arguments.has("batch") || ids.iter().any(of_script) {
        SignalTarget::Batch
    } else {
        SignalTarget::Steps
    };
    Ok(number
        .filter(|&number| number != signals::KILL)
        .map(|number| (number, target)))
}

async fn select(
    session: &Session,
    arguments: &Arguments,
    ids: &[Id],
    states: &[State],
) -> Result<Vec<Selector>, Failure> {
    let caller = &session.cluster.caller;
    let user = match arguments.value("user").map(users::names) {
        // An unset variable must not turn "my jobs" into everyone's.
        Some(names) if names.is_empty() => {
            return Err("--user: the name is empty; give one".to_string().into());
        }
        Some(names) if !arguments.has("me") => Some(names),
        _ => (arguments.has("me") || !caller.admin && ids.is_empty()).then(|| caller.user.clone()),
    };
    let query = ListQuery {
        user,
        state: format::state_list(&State::UNFINISHED),
        ..ListQuery::default()
    };
    let jobs = session.jobs(&ids::selectors(ids), query).await?;
    let nodes = arguments
        .value("nodelist")
        .map(hostlist::expand)
        .transpose()?;
    let partitions = arguments
        .value("partition")
        .map(|list| session.partitions(list));
    let is = |option, own: Option<&str>| {
        arguments
            .value(option)
            .is_none_or(|wanted| Some(wanted) == own)
    };
    let matches = |job: &&Job| {
        states.contains(&job.state)
            && is("name", Some(&job.name))
            && is("account", job.request.account.as_deref())
            && is("qos", Some(job.qos()))
            && is("wckey", job.request.wckey.as_deref())
            && is("reservation", None)
            && partitions.as_ref().is_none_or(|names| job.is_in_any(names))
            && nodes.as_ref().is_none_or(|names| {
                job.allocation
                    .iter()
                    .any(|share| names.contains(&share.node))
            })
            && (!arguments.has("interactive") || confirms(job, arguments.has("signal")))
    };
    let mut targets = Vec::new();
    for rows in jobs.chunk_by(|a, b| a.array_job_id() == b.array_job_id()) {
        let chosen: Vec<&Job> = rows.iter().filter(matches).collect();
        match &chosen[..] {
            [first, ..] if ids.is_empty() && chosen.len() == rows.len() => {
                targets.push((first.state, first.array_job_id().into()));
            }
            _ => targets.extend(chosen.iter().map(|job| (job.state, job.label.clone()))),
        }
    }
    // Otherwise those that wait would start in the places of those that run.
    targets.sort_by_key(|(state, _)| *state != State::Pending);
    Ok(targets.into_iter().map(|(_, selector)| selector).collect())
}

fn confirms(job: &Job, signal: bool) -> bool {
    let verb = if signal { "Signal" } else { "Cancel" };
    let name = terminal::sanitize(&job.name);
    let question = format!(
        "{verb} job_id={} name={name} partition={} [y/n]? ",
        job.full_id(),
        job.partition
    );
    terminal::write(question.as_bytes());
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && answer.trim_start().starts_with(['y', 'Y'])
}

fn report(id: &Selector, error: &Error, signal: bool) {
    let why = match error.code() {
        Code::AlreadyEnded if !signal => "Job/step already completing or completed".to_string(),
        Code::AlreadyEnded | Code::NotFound => failure::NO_SUCH_JOB.to_string(),
        Code::Forbidden => format!("{}: {error}", failure::DENIED),
        _ => error.to_string(),
    };
    terminal::eprintln(&format!(
        "scancel: error: Kill job error on job id {id}: {why}"
    ));
}
