//! `sbcast`: copies a file to each node of a job, through a step that has one task on each.

use super::{
    arguments::{self, Arguments},
    failure::CommandResult,
};
use crate::{
    launcher::{self, CommandLine, Context},
    options::{
        Launcher, OptionSpec,
        spec::{no_effect, plain, refused},
    },
    runner::job::environment::CHOSEN_TMPDIR,
};
use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::{self, Path},
};

pub const USAGE: &str =
    "Copy a file to each node of a job\n\nUsage: sbcast [OPTIONS] SOURCE DESTINATION";

const PLAIN_COPY: &str = "the file travels as a step's input does";

pub static OPTIONS: &[OptionSpec] = &[
    plain("force", "", "Replace a file that is there")
        .short('f')
        .env(&["SBCAST_FORCE"]),
    plain("preserve", "", "Keep its time of last change")
        .short('p')
        .env(&["SBCAST_PRESERVE"]),
    plain(
        "jobid",
        "JOB",
        "The job whose nodes get the file; by default the job that sbcast runs in",
    )
    .short('j'),
    arguments::HELP,
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect("compress", "TYPE", PLAIN_COPY)
        .short('C')
        .optional(),
    no_effect("size", "SIZE", PLAIN_COPY).short('s'),
    no_effect("timeout", "SECONDS", PLAIN_COPY).short('t'),
    no_effect("treewidth", "N", PLAIN_COPY)
        .short('F')
        .alias(&["fanout"]),
    no_effect("exclude", "PATHS", "it sends no libraries"),
    refused(
        "send-libs",
        "yes|no",
        "sbcast copies one file; use --container-image for a program with its libraries",
    )
    .optional(),
];

/// Its arguments are the destination, the length, the mode, the time if it is kept, and `-f` or nothing.
///
/// The file takes its name only when it is whole. Nodes may share the folder, so one that is the same may be there.
const RECEIVE: &str = r#"to=$1; case $to in /*) ;; *) to=$LABQ_JOB_TMPDIR/$to ;; esac
draft=$(mktemp "$to.XXXXXX") || exit; trap 'rm -f "$draft"' EXIT
cat >"$draft" && [ "$(wc -c <"$draft")" -eq "$2" ] && chmod "$3" "$draft" || exit
[ -z "$4" ] || touch -d "@$4" "$draft"
if [ -z "$5" ] && [ -e "$to" ] && ! cmp -s "$draft" "$to"; then echo "sbcast: error: $to exists on $SLURMD_NODENAME; add --force" >&2; exit 1; fi
mv -fT "$draft" "$to""#;

pub async fn run(arguments: &Arguments) -> CommandResult {
    let [source, destination] = &arguments.operands[..] else {
        return Err("write it as: sbcast SOURCE DESTINATION".to_string().into());
    };
    let found = fs::metadata(source).map_err(|error| format!("cannot read {source}: {error}"))?;
    let (true, Some(name)) = (found.is_file(), Path::new(source).file_name()) else {
        return Err(format!("{source} is not a file; pack a folder with tar first").into());
    };
    let mut to =
        path::absolute(destination).map_err(|error| format!("{destination:?}: {error}"))?;
    if destination.ends_with('/') {
        to.push(name);
    }
    // Each node has a $TMPDIR of its own.
    let to = env::var(CHOSEN_TMPDIR)
        .ok()
        .and_then(|own| to.strip_prefix(own).ok())
        .unwrap_or(&to);
    let job = arguments
        .value("jobid")
        .map(String::from)
        .or(env::var("SLURM_JOB_ID").ok());
    let job =
        job.ok_or_else(|| "no job is named; run sbcast inside a job, or give --jobid".to_string())?;
    let context = Context::new("sbcast", false)?;
    let nodes = context
        .client
        .job(&job.parse()?)
        .await?
        .allocation
        .len()
        .max(1);
    let words = [
        format!("--jobid={job}"),
        format!("--nodes={nodes}"),
        format!("--ntasks={nodes}"),
        // A % in a file's name would be a pattern.
        format!(
            "--input={}",
            path::absolute(source).unwrap_or(source.into()).display()
        )
        .replace('%', "%%"),
    ];
    let fixed = [
        "--job-name=sbcast",
        "--ntasks-per-node=1",
        "--external-launcher",
        "--chdir=/",
        "/bin/sh",
        "-c",
        RECEIVE,
        "sbcast",
    ];
    let values = [
        to.display().to_string(),
        found.len().to_string(),
        format!("{:o}", found.mode() & 0o777),
        if arguments.has("preserve") {
            found.mtime().to_string()
        } else {
            String::new()
        },
        if arguments.has("force") { "-f" } else { "" }.to_string(),
    ];
    let words = [&words[..], &fixed.map(String::from), &values].concat();
    let launch = CommandLine::read(Launcher::Srun, &words, true)?.launch()?;
    Ok(launcher::in_job(&context, &job.parse()?, &launch).await?)
}
