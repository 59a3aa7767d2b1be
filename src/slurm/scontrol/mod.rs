//! `scontrol`: finds the subcommand, which may be abbreviated as in Slurm, and runs it.

mod actions;
mod config;
mod listpids;
mod records;
mod show;
mod update;

use super::{
    arguments::{self, Arguments, NOTHING_HIDDEN, ONE_CLUSTER, abbreviates},
    failure::{CommandResult, Failure},
    session::Session,
    version::print_version,
};
use crate::{
    api::ActionQuery,
    client::{Client, JobAction},
    model::{Code, Selector},
    options::{
        OptionSpec,
        spec::{no_effect, plain, refused},
    },
    terminal,
};
use std::{fs::OpenOptions, io::Write, os::unix::fs::OpenOptionsExt};

pub const USAGE: &str = "Show and change labq's jobs and nodes

Usage: scontrol [OPTIONS] COMMAND

Commands:
  show job|step|node|partition [NAME]
  show config|reservation|licenses
  show hostnames|hostlist|hostlistsorted [NODES]
  hold|uhold|release|requeue|requeuehold JOBS
  update JobId=JOBS KEY=VALUE...
  update NodeName=NODES State=drain|down|resume [Reason=TEXT]
  write batch_script JOB [FILE|-]
  listpids [JOB[.STEP]]
  ping
  version";

pub static OPTIONS: &[OptionSpec] = &[
    plain("oneliner", "", "One line for each record").short('o'),
    plain(
        "details",
        "",
        "Also show a job's resources on each node, and which GPUs of a node are in use",
    )
    .short('d'),
    plain("quiet", "", "Print no notices").short('Q'),
    arguments::CLUSTERS,
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("all", "", NOTHING_HIDDEN).short('a'),
    no_effect("hide", "", NOTHING_HIDDEN),
    no_effect("future", "", "labq knows only the nodes that have joined").short('F'),
    no_effect("federation", "", ONE_CLUSTER),
    no_effect("local", "", ONE_CLUSTER),
    no_effect("sibling", "", ONE_CLUSTER),
    refused(
        "uid",
        "USER",
        "a command acts as the person who runs it; use sudo",
    )
    .short('u'),
    arguments::JSON,
    arguments::YAML,
];

pub async fn run(arguments: &Arguments) -> CommandResult {
    let Some((verb, words)) = arguments.operands.split_first() else {
        return Err(
            "give a command, such as: scontrol show job; --help lists them"
                .to_string()
                .into(),
        );
    };
    let is = |name, least| abbreviates(verb, name, least);
    let act = async |action, query| {
        let session = Session::open(arguments).await?;
        actions::act(&session, words, action, query).await
    };
    if is("show", 3) {
        show::run(arguments, words).await
    } else if is("update", 1) {
        update::run(arguments, words).await
    } else if is("write", 5) {
        write(arguments, words).await
    } else if is("listpids", 5) {
        listpids::run(words)
    } else if is("ping", 3) {
        ping().await
    } else if is("version", 4) {
        print_version()
    } else if is("help", 2) {
        let rows = OPTIONS.iter().map(OptionSpec::help_row).collect();
        terminal::print_help(USAGE, [("Options", rows)]);
        Ok(0)
    } else if is("hold", 4) {
        act(JobAction::Hold, ActionQuery::default()).await
    } else if is("uhold", 5) {
        let query = ActionQuery {
            for_owner: Some(true),
            ..ActionQuery::default()
        };
        act(JobAction::Hold, query).await
    } else if is("release", 3) {
        act(JobAction::Release, ActionQuery::default()).await
    } else if is("requeue", 3) {
        act(JobAction::Requeue, ActionQuery::default()).await
    } else if is("requeuehold", 8) {
        let query = ActionQuery {
            hold: Some(true),
            ..ActionQuery::default()
        };
        act(JobAction::Requeue, query).await
    } else {
        Err(format!("invalid keyword: {verb}; --help lists the commands that labq has").into())
    }
}

async fn ping() -> CommandResult {
    match Client::from_environment()?.cluster().await {
        Ok(cluster) => terminal::println(&config::controller_status(&cluster.hostname, "UP")),
        Err(error) => {
            if error.code() == Code::HeadUnreachable {
                terminal::println(&config::controller_status("labq", "DOWN"));
            }
            return Err(error.into());
        }
    }
    Ok(0)
}

async fn write(arguments: &Arguments, words: &[String]) -> CommandResult {
    let (id, file): (Selector, _) = match words {
        [what, id, file @ ..] if abbreviates(what, "batch_script", 5) && file.len() < 2 => {
            (id.parse()?, file.first())
        }
        _ => {
            return Err("write it as: scontrol write batch_script JOB [FILE]"
                .to_string()
                .into());
        }
    };
    let script = Session::open(arguments).await?.client.script(&id).await?;
    let path = file.cloned().unwrap_or_else(|| format!("slurm-{id}.sh"));
    if path == "-" {
        terminal::print_document(&script);
        return Ok(0);
    }
    let file = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&path);
    file.and_then(|mut file| file.write_all(&script))
        .map_err(|error| {
            Failure::from(format!(
                "cannot write {path}: {error}; name another file, or -"
            ))
        })?;
    terminal::println(&format!("batch script for job {id} written to {path}"));
    Ok(0)
}
