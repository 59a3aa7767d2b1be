//! `scontrol show`: finds what is named, and prints it as the records of `records.rs`. Host lists need no head.

use super::records;
use crate::{
    api::ListQuery,
    model::{hostlist, limits},
    slurm::{
        arguments::{Arguments, abbreviates},
        failure::{CommandResult, Failure},
        format,
        ids::{self, Id},
        job::Job,
        reservation,
        session::{MIN_JOB_AGE, Session},
        step::Step,
        version::SLURM_VERSION,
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
        configuration(&Session::open(arguments).await?);
    } else if is("hostnames", 5) {
        host_names(name)?;
    } else if is("hostlistsorted", 5) {
        host_list(name, entity.len() > "hostlist".len())?;
    } else if is("reservations", 1) {
        return reservations(arguments, name).await;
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
        ([], []) => terminal::println("No jobs in the system"),
        ([], _) => return Err(Failure::no_such_job()),
        _ if ids.iter().any(|id| id.job.indices.is_some()) => {
            jobs = jobs.into_iter().flat_map(Job::split_by_index).collect()
        }
        // Programs read the first record, and in Slurm that is the one with the array's own id.
        _ => jobs.sort_by_key(|job| (job.array_job_id(), job.id != job.array_job_id())),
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
    let steps = Step::running(
        &Session::open(arguments)
            .await?
            .jobs(&ids::selectors(&ids), query)
            .await?,
        &ids,
    );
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
    let mut nodes = Session::open(arguments).await?.nodes().await?;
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
    print(
        arguments,
        partitions
            .iter()
            .map(|partition| records::partition(partition, &nodes)),
    );
    Ok(0)
}

pub fn controller_status(host: &str, state: &str) -> String {
    format!("Slurmctld(primary) at {host} is {state}")
}

/// The settings that tools read, each with the value under which Slurm behaves most like labq.
fn configuration(
    Session {
        cluster, settings, ..
    }: &Session,
) {
    let default_memory = match settings.memory_per_cpu_mib {
        Some(mib) => ("DefMemPerCPU", mib.to_string()),
        None => ("DefMemPerNode", "UNLIMITED".to_string()),
    };
    let pairs = [
        ("AccountingStorageEnforce", "none".to_string()),
        (
            "AccountingStorageTRES",
            "cpu,mem,node,billing,gres/gpu".to_string(),
        ),
        (
            "AccountingStorageType",
            "accounting_storage/slurmdbd".to_string(),
        ),
        (
            "AccountingStoreFlags",
            "job_comment,job_env,job_script".to_string(),
        ),
        ("BOOT_TIME", format::timestamp(cluster.started_at)),
        ("ClusterName", settings.cluster_name.clone()),
        default_memory,
        ("EnforcePartLimits", "ANY".to_string()),
        ("FirstJobId", "1".to_string()),
        ("GresTypes", "gpu".to_string()),
        ("JobRequeue", "1".to_string()),
        ("KillWait", format!("{} sec", settings.kill_grace)),
        ("LABQ_VERSION", cluster.version.clone()),
        ("MaxArraySize", limits::ARRAY_TASKS.to_string()),
        ("MaxMemPerNode", "UNLIMITED".to_string()),
        ("MinJobAge", format!("{MIN_JOB_AGE} sec")),
        ("MpiDefault", "none".to_string()),
        ("OverTimeLimit", "0 min".to_string()),
        ("PrivateData", "none".to_string()),
        ("SelectType", "select/cons_tres".to_string()),
        ("SelectTypeParameters", "CR_CPU_MEMORY".to_string()),
        ("SlurmctldHost[0]", cluster.hostname.clone()),
        (
            "SlurmdTimeout",
            format!("{} sec", settings.node_timeout.unwrap_or(0)),
        ),
        ("SLURM_VERSION", SLURM_VERSION.to_string()),
    ];
    let lines: String = pairs
        .iter()
        .map(|(key, value)| format!("{key:<23} = {value}\n"))
        .collect();
    let now = format::timestamp(cluster.now);
    let head = controller_status(&cluster.hostname, "UP");
    terminal::println(&format!("Configuration data as of {now}\n{lines}\n{head}"));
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
