//! `scontrol`.

mod change;
mod records;
mod show;

use super::{
    Outcome, abbreviates,
    arguments::{
        self, Arguments, NOTHING_HIDDEN, ONE_CLUSTER, OWN_JSON, Switch, moot, refused, switch,
    },
    failure::Failure,
    session::Session,
};
use crate::{
    api::ActionQuery,
    client::Client,
    model::{Code, Selector},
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
  ping
  version";

pub static SWITCHES: &[Switch] = &[
    switch("oneliner", "", "One line for each record").short('o'),
    switch(
        "details",
        "",
        "Also what a job holds on each node, and a node's GPUs in use",
    )
    .short('d'),
    switch("quiet", "", "Print no notices").short('Q'),
    arguments::CLUSTERS,
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    moot("all", NOTHING_HIDDEN).short('a'),
    moot("hide", NOTHING_HIDDEN),
    moot("future", "labq knows only the nodes that have joined").short('F'),
    moot("federation", ONE_CLUSTER),
    moot("local", ONE_CLUSTER),
    moot("sibling", ONE_CLUSTER),
    refused(
        "uid",
        "USER",
        "a command acts as the person who runs it; use sudo",
    )
    .short('u'),
    refused("json", "", OWN_JSON),
    refused("yaml", "", OWN_JSON),
];

pub async fn run(arguments: &Arguments) -> Outcome {
    let Some((verb, words)) = arguments.operands.split_first() else {
        return Err(
            "give a command, such as: scontrol show job; --help lists them"
                .to_string()
                .into(),
        );
    };
    let is = |name, least| abbreviates(verb, name, least);
    let (action, query) = match () {
        () if is("show", 3) => return show::run(arguments, words).await,
        () if is("update", 1) => return change::update(arguments, words).await,
        () if is("write", 5) => return write(arguments, words).await,
        () if is("ping", 3) => return ping().await,
        () if is("version", 4) => return super::print_version(),
        () if is("help", 2) => {
            terminal::print_help(USAGE, SWITCHES.iter().map(Switch::help_row));
            return Ok(0);
        }
        () if is("hold", 4) => ("hold", ActionQuery::default()),
        () if is("uhold", 5) => (
            "hold",
            ActionQuery {
                for_owner: Some(true),
                ..ActionQuery::default()
            },
        ),
        () if is("release", 3) => ("release", ActionQuery::default()),
        () if is("requeue", 3) => ("requeue", ActionQuery::default()),
        () if is("requeuehold", 8) => (
            "requeue",
            ActionQuery {
                hold: Some(true),
                ..ActionQuery::default()
            },
        ),
        () => {
            return Err(format!(
                "invalid keyword: {verb}; --help lists the commands that labq has"
            )
            .into());
        }
    };
    change::act(&Session::open(arguments).await?, words, action, query).await
}

async fn ping() -> Outcome {
    match Client::from_environment()?.cluster().await {
        Ok(cluster) => terminal::say(&show::head_is(&cluster.hostname, "UP")),
        Err(error) => {
            if error.code() == Code::HeadUnreachable {
                terminal::say(&show::head_is("labq", "DOWN"));
            }
            return Err(error.into());
        }
    }
    Ok(0)
}

async fn write(arguments: &Arguments, words: &[String]) -> Outcome {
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
        super::print_document(&script);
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
    terminal::say(&format!("batch script for job {id} written to {path}"));
    Ok(0)
}
