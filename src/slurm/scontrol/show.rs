//! `scontrol show`: finds what is named, and prints it as the records of `records.rs`. Host lists need no head.

use super::{config, records};
use crate::{
    api::ListQuery,
    model::hostlist,
    slurm::{
        arguments::{Arguments, abbreviates},
        failure::{CommandResult, Failure},
        ids::{self, Id},
        job::Job,
        json, reservation,
        session::Session,
        step::Step,
    },
    terminal,
};
use std::{env, fs};

pub async fn run(arguments: &Arguments, words: &[String]) -> CommandResult {
    let (entity, name) = match words {
        [word] => word
            .split_once('=')
            .map_or((word.as_str(), None), |(entity, name)| (entity, Some(name))),
        [entity, name] => (entity.as_str(), Some(name.as_str())),
        _ => {
            return Err("write it as: scontrol show job|node|partition [NAME]"
                .to_string()
                .into());
        }
    };
    let is = |word, least| abbreviates(entity, word, least);
    let has_no_json = ["configuration", "hostnames", "hostlistsorted"];
    if arguments.has("json") && has_no_json.iter().any(|word| is(word, 1)) {
        return Err(format!("--json: `show {entity}` has no JSON form; remove the option").into());
    }
    if is("jobs", 1) || is("jobid", 1) {
        let shown = jobs(arguments, name).await;
        shown.map_err(|failure| failure.during("slurm_load_jobs"))?;
    } else if is("steps", 1) {
        steps(arguments, name).await?;
    } else if is("nodes", 1) || is("nodename", 1) {
        return nodes(arguments, name).await;
    } else if is("partitions", 2) || is("partitionname", 2) {
        return partitions(arguments, name).await;
    } else if is("configuration", 1) {
        config::print(&Session::open(arguments).await?);
    } else if is("hostnames", 5) {
        host_names(name)?;
    } else if is("hostlistsorted", 5) {
        host_list(name, entity.len() > "hostlist".len())?;
    } else if is("reservations", 1) {
        return reservations(arguments, name).await;
    } else if is("licenses", 1) && arguments.has("json") {
        json::print(
            &Session::open(arguments).await?,
            arguments,
            "licenses",
            [].into_iter(),
        )?;
    } else if is("licenses", 1) {
        terminal::println("No licenses configured in Slurm.");
    } else {
        return Err(format!("invalid entity: {entity}; --help lists what labq can show").into());
    }
    Ok(0)
}

async fn reservations(arguments: &Arguments, name: Option<&str>) -> CommandResult {
    let session = Session::open(arguments).await?;
    let mut found = session.client.reservations().await?;
    found.retain(|one| name.is_none_or(|name| one.name == name));
    if arguments.has("json") {
        return json::print(
            &session,
            arguments,
            "reservations",
            found.iter().map(json::reservation),
        )
        .map(|()| 0);
    }
    if found.is_empty() {
        terminal::println(&name.map_or(reservation::NONE.to_string(), |name| {
            format!("Reservation {} not found", terminal::sanitize(name))
        }));
        return Ok(name.is_some().into());
    }
    print(
        arguments,
        found
            .iter()
            .map(|one| reservation::record(one, session.cluster.now)),
    );
    Ok(0)
}

fn print(arguments: &Arguments, records: impl Iterator<Item = Vec<String>>) {
    let (between, end) = if arguments.has("oneliner") {
        (" ", "\n")
    } else {
        ("\n   ", "\n\n")
    };
    let text = |lines: Vec<String>| {
        lines
            .iter()
            .map(|line| terminal::sanitize(line))
            .collect::<Vec<_>>()
            .join(between)
    };
    terminal::write(
        records
            .map(|lines| text(lines) + end)
            .collect::<String>()
            .as_bytes(),
    );
}

async fn jobs(arguments: &Arguments, list: Option<&str>) -> Result<(), Failure> {
    let ids = Id::parse_list(list.unwrap_or_default())?;
    let session = Session::open(arguments).await?;
    let mut jobs = session
        .jobs(&ids::selectors(&ids), session.recent())
        .await?;
    session.add_queue_positions(&mut jobs).await?;
    match (&jobs[..], &ids[..]) {
        ([], []) if arguments.has("json") => {}
        ([], []) => terminal::println("No jobs in the system"),
        ([], _) => return Err(Failure::no_such_job()),
        _ if ids.iter().any(|id| id.job.indices.is_some()) => {
            jobs = jobs.into_iter().flat_map(Job::split_by_index).collect()
        }
        // Programs read the first record, and in Slurm that is the one with the array's own id.
        _ => jobs.sort_by_key(|job| (job.array_job_id(), job.id != job.array_job_id())),
    }
    let jobs = ids::with_parts(jobs, &ids);
    if arguments.has("json") {
        return json::print(
            &session,
            arguments,
            "jobs",
            jobs.iter().map(json::queued_job),
        );
    }
    print(
        arguments,
        jobs.iter()
            .map(|job| records::job(job, arguments.has("details"))),
    );
    Ok(())
}

async fn steps(arguments: &Arguments, list: Option<&str>) -> Result<(), Failure> {
    let ids = Id::parse_list(list.unwrap_or_default())?;
    let query = ListQuery {
        state: Some("unfinished".to_string()),
        attempts: Some(true),
        ..ListQuery::default()
    };
    let session = Session::open(arguments).await?;
    let steps = Step::running(&session.jobs(&ids::selectors(&ids), query).await?, &ids);
    if arguments.has("json") {
        return json::print(
            &session,
            arguments,
            "steps",
            steps.iter().map(json::running_step),
        );
    }
    match (&steps[..], list) {
        ([], None) => terminal::println("No job steps in the system"),
        ([], Some(list)) => {
            return Err(Failure::from_phrase(format!("Job step {list} not found")));
        }
        _ => print(arguments, steps.iter().map(records::step)),
    }
    Ok(())
}

/// Slurm says this on standard output.
fn not_found(kind: &str, name: &str) -> CommandResult {
    terminal::println(&format!("{kind} {} not found", terminal::sanitize(name)));
    Ok(1)
}

async fn nodes(arguments: &Arguments, list: Option<&str>) -> CommandResult {
    let session = Session::open(arguments).await?;
    let mut nodes = session.nodes().await?;
    if let Some(list) = list {
        let names = hostlist::expand(list)?;
        if let Some(name) = names
            .iter()
            .find(|name| !nodes.iter().any(|node| node.name == **name))
        {
            return not_found("Node", name);
        }
        nodes.retain(|node| names.contains(&node.name));
    }
    if arguments.has("json") {
        return json::print(&session, arguments, "nodes", nodes.iter().map(json::node)).map(|()| 0);
    }
    print(
        arguments,
        nodes
            .iter()
            .map(|node| records::node(node, arguments.has("details"))),
    );
    Ok(0)
}

async fn partitions(arguments: &Arguments, name: Option<&str>) -> CommandResult {
    let session = Session::open(arguments).await?;
    let partitions = match name.map(|name| (name, session.settings.partition(name))) {
        Some((name, None)) => return not_found("Partition", name),
        Some((_, Some(partition))) => std::slice::from_ref(partition),
        None => &session.settings.partitions,
    };
    let nodes = session.nodes().await?;
    if arguments.has("json") {
        let records = partitions
            .iter()
            .map(|partition| json::partition(partition, &nodes));
        return json::print(&session, arguments, "partitions", records).map(|()| 0);
    }
    print(
        arguments,
        partitions
            .iter()
            .map(|partition| records::partition(partition, &nodes)),
    );
    Ok(0)
}

/// Needs no head, since scripts call it on every node.
fn host_names(list: Option<&str>) -> Result<(), Failure> {
    let list = list.map(str::to_string).or_else(|| {
        env::var("SLURM_NODELIST")
            .or_else(|_| env::var("SLURM_JOB_NODELIST"))
            .ok()
    });
    let list = list.ok_or_else(|| "host list is empty; give one, such as n[1-4]".to_string())?;
    for name in hostlist::expand(&list)?.iter() {
        terminal::println(&terminal::sanitize(name));
    }
    Ok(())
}

fn host_list(list: Option<&str>, sorted: bool) -> Result<(), Failure> {
    let list = list.ok_or_else(|| "host list is empty; give one, such as n1,n2".to_string())?;
    let from_file =
        || fs::read_to_string(list).map_err(|error| format!("cannot read {list}: {error}"));
    let mut names = hostlist::expand(&if list.starts_with('/') {
        from_file()?
    } else {
        list.to_string()
    })?;
    if sorted {
        names.sort_by(|a, b| hostlist::natural_order(a).cmp(&hostlist::natural_order(b)));
    }
    terminal::println(&terminal::sanitize(&hostlist::compress(names)));
    Ok(())
}
