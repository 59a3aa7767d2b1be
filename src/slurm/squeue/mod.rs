//! `squeue`: lists the jobs in the queue or their steps, with Slurm's filters, formats and orders.

mod fields;
mod outline;

use super::{
    arguments::{self, Arguments, NOTHING_HIDDEN, ONE_CLUSTER},
    failure::{CommandResult, Failure},
    field,
    format::{self, Units},
    ids::{self, Id},
    job::Job,
    json,
    layout::Layout,
    session::{self, Session},
    step::Step,
    users,
};
use crate::{
    api::{JobView, ListQuery},
    model::{State, hostlist, units},
    options::{
        OptionSpec,
        spec::{no_effect, plain},
    },
};

pub const USAGE: &str = "List the jobs in labq's queue\n\nUsage: squeue [OPTIONS]";

pub static OPTIONS: &[OptionSpec] = &[
    plain("jobs", "IDS", "Only these jobs")
        .short('j')
        .optional(),
    plain("user", "NAMES", "Only these users' jobs")
        .short('u')
        .alias(&["users"])
        .env(&["SQUEUE_USERS"]),
    plain("me", "", "Only your own jobs"),
    plain("notme", "", "Only other people's jobs"),
    plain("running-over", "TIME", "Only jobs that have run for longer"),
    plain("running-under", "TIME", "Only jobs that have run for less"),
    plain("name", "NAMES", "Only jobs with these names")
        .short('n')
        .env(&["SQUEUE_NAMES"]),
    plain("states", "STATES", "Only jobs in these states, or all")
        .short('t')
        .env(&["SQUEUE_STATES"]),
    plain("partition", "NAMES", "Only these partitions")
        .short('p')
        .alias(&["partitions"])
        .env(&["SQUEUE_PARTITION"]),
    plain("nodelist", "NODES", "Only jobs on these nodes")
        .short('w')
        .alias(&["nodes"]),
    plain("account", "NAMES", "Only these accounts")
        .short('A')
        .alias(&["accounts"])
        .env(&["SQUEUE_ACCOUNT"]),
    plain("qos", "NAMES", "Only these service classes")
        .short('q')
        .env(&["SQUEUE_QOS"]),
    plain(
        "licenses",
        "NAMES",
        "Only jobs with these licences, so none",
    )
    .short('L')
    .env(&["SQUEUE_LICENSES"]),
    plain(
        "reservation",
        "NAME",
        "Only jobs in this reservation, so none",
    )
    .short('R'),
    plain("steps", "IDS", "List steps in place of jobs")
        .short('s')
        .optional(),
    plain("start", "", "List waiting jobs with their start times"),
    plain("array", "", "One line for each task of an array")
        .short('r')
        .env(&["SQUEUE_ARRAY"]),
    plain(
        "priority",
        "",
        "One line for each partition of a waiting job",
    )
    .short('P')
    .env(&["SQUEUE_PRIORITY"]),
    plain("format", "FORMAT", "Fields by letter, such as '%.8i %T'")
        .short('o')
        .env(&["SQUEUE_FORMAT"]),
    plain("Format", "FORMAT", "Fields by name, such as JobID:.8,State")
        .short('O')
        .env(&["SQUEUE_FORMAT2"]),
    plain("long", "", "More columns").short('l'),
    plain("noheader", "", "No header").short('h'),
    plain("noconvert", "", "Sizes in MiB"),
    plain("sort", "LETTERS", "The order, such as P,-t")
        .short('S')
        .env(&["SQUEUE_SORT"]),
    plain("iterate", "SECONDS", "Print again at this interval").short('i'),
    arguments::CLUSTERS,
    arguments::HELP,
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("all", "", NOTHING_HIDDEN).short('a'),
    no_effect("hide", "", NOTHING_HIDDEN),
    no_effect(
        "array-unique",
        "",
        "waiting tasks that differ always have their own lines",
    ),
    no_effect(
        "expand-patterns",
        "",
        "the names of files are always filled in",
    ),
    no_effect("only-job-state", "", "every field is always there"),
    no_effect("federation", "", ONE_CLUSTER),
    no_effect("local", "", ONE_CLUSTER),
    no_effect("sibling", "", ONE_CLUSTER),
    arguments::JSON,
    arguments::YAML,
];

const DEFAULT_FORMAT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
const STEPS: &str = "%.15i %.8j %.9P %.8u %.9M %N";

pub async fn run(arguments: &Arguments) -> CommandResult {
    // The list of -j and -s is optional, so one that follows a blank arrives as an operand.
    let given = [arguments.value("jobs"), arguments.value("steps")];
    if given == [None, None] {
        arguments.refuse_operands()?;
    }
    let lists: Vec<&str> = given
        .into_iter()
        .flatten()
        .chain(arguments.operands.iter().map(String::as_str))
        .collect();
    let ids = Id::parse_list(&lists.join(","))?;
    if arguments.has("steps") {
        let layout = Layout::choose("squeue", fields::OF_STEPS, arguments, None, STEPS)?;
        let list = async |session: &Session| {
            let mut steps = Step::running(&select(session, arguments, &ids).await?, &ids);
            field::sort(
                &mut steps,
                fields::OF_STEPS,
                arguments.value("sort").unwrap_or("P"),
            )?;
            if arguments.has("json") {
                return json::print(
                    session,
                    arguments,
                    "steps",
                    steps.iter().map(json::running_step),
                );
            }
            layout.print(arguments, &steps);
            Ok(())
        };
        return session::repeat(arguments, "slurm_get_job_steps", list).await;
    }
    let (implied, order) = if arguments.has("start") {
        (Some(START), "S")
    } else {
        (arguments.has("long").then_some(LONG), "P,t,-p")
    };
    let layout = Layout::choose(
        "squeue",
        fields::OF_JOBS,
        arguments,
        implied,
        DEFAULT_FORMAT,
    )?;
    let list = async |session: &Session| {
        let mut jobs = match outline::jobs(session, arguments).await? {
            Some(jobs) => jobs,
            None => select(session, arguments, &ids).await?,
        };
        session.add_queue_positions(&mut jobs).await?;
        let mut jobs = rows(ids::with_parts(jobs, &ids), arguments, &ids);
        if arguments.has("json") {
            return json::print(
                session,
                arguments,
                "jobs",
                jobs.iter().map(json::queued_job),
            );
        }
        field::sort(
            &mut jobs,
            fields::OF_JOBS,
            arguments.value("sort").unwrap_or(order),
        )?;
        layout.print(arguments, &jobs);
        Ok(())
    };
    session::repeat(arguments, "slurm_load_jobs", list).await
}

async fn select(session: &Session, arguments: &Arguments, ids: &[Id]) -> Result<Vec<Job>, Failure> {
    let states = match arguments.value("states").filter(|list| !list.is_empty()) {
        Some(list) => format::parse_states(list)?,
        None if arguments.has("start") => vec![State::Pending],
        // As in Slurm, programs find a job there for a while after its end.
        None if arguments.has("json") => State::ALL.to_vec(),
        None => State::UNFINISHED.to_vec(),
    };
    let own = arguments
        .has("me")
        .then(|| session.cluster.caller.user.clone());
    let query = ListQuery {
        user: own.or(arguments.value("user").map(users::names)),
        state: format::state_list(&states),
        partition: arguments
            .value("partition")
            .map(|list| session.partitions(list).join(",")),
        node: arguments.value("nodelist").map(str::to_string),
        attempts: arguments.has("steps").then_some(true),
        ..session.recent()
    };
    if let Some(list) = arguments.value("nodelist") {
        let known = session.nodes().await?;
        if let Some(name) = hostlist::expand(list)?
            .iter()
            .find(|name| !known.iter().any(|node| node.name == **name))
        {
            return Err(format!("Invalid node name {name}; sinfo lists the nodes").into());
        }
    }
    let mut jobs = session.jobs(&ids::selectors(ids), query).await?;
    if let ([], [id]) = (&jobs[..], ids)
        && session
            .jobs(
                &[id.job.id.into()],
                ListQuery {
                    limit: Some(1),
                    ..session.recent()
                },
            )
            .await?
            .is_empty()
    {
        return Err(Failure::no_such_job());
    }
    let seconds = |name| arguments.value(name).map(units::parse_duration).transpose();
    let (over, under) = (seconds("running-over")?, seconds("running-under")?);
    jobs.retain(|job| {
        let ran_for = job.elapsed.filter(|_| job.started_at.is_some());
        over.is_none_or(|over| ran_for.is_some_and(|seconds| seconds > over))
            && under.is_none_or(|under| ran_for.is_some_and(|seconds| seconds < under))
            && !(arguments.has("notme") && job.user == session.cluster.caller.user)
            && states.contains(&job.state)
            && arguments.admits("name", &job.name)
            && arguments.admits(
                "account",
                job.request.account.as_deref().unwrap_or_default(),
            )
            && arguments.admits("qos", job.qos())
            && !arguments.has("licenses")
            && !arguments.has("reservation")
    });
    Ok(jobs)
}

fn rows(mut jobs: Vec<Job>, arguments: &Arguments, ids: &[Id]) -> Vec<Job> {
    if arguments.has("noconvert") {
        for job in jobs.iter_mut() {
            job.units = Units::Unconverted;
        }
    }
    if arguments.has("priority") {
        let in_one = |job: &Job, name: &str| {
            job.with_view(JobView {
                partition: name.into(),
                ..JobView::clone(job)
            })
        };
        jobs = jobs
            .iter()
            .flat_map(|job| job.partition.split(',').map(move |name| in_one(job, name)))
            .collect();
    }
    // Whoever asks for 12_3 looks for a line that begins so.
    let by_index = ids.iter().any(|id| id.job.indices.is_some());
    if arguments.has("array") || by_index {
        jobs.into_iter().flat_map(Job::split_by_index).collect()
    } else {
        jobs
    }
}
