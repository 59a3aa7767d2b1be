//! `sbatch`: sends what `client/submission.rs` makes of the command line, with Slurm's output and exit statuses.

use super::{
    failure::{CommandResult, Failure},
    submission::{BAD_OPTIONS, forecast, refused},
    version::print_version,
};
use crate::{
    client::{
        Client,
        submission::{self, Arguments, Dialect, Prepared, Submission},
    },
    model::Refusal,
    options::{self, Draft, Origin, Setting},
    sys, terminal,
};

const USAGE: &str = "Submit a script to labq

Usage: sbatch [OPTIONS] [SCRIPT [ARGUMENTS]...]

Without a script, it is read from standard input. The same options may stand on #SBATCH lines at its top.";

pub async fn run(words: &[String]) -> CommandResult {
    let Submission { mut job, mut draft } = match Arguments::read(words)
        .and_then(|arguments| submission::prepare(arguments, Dialect::Sbatch))
        .map_err(|why| with_exit_status(why, words))?
    {
        Prepared::Job(ready) => *ready,
        Prepared::Help => {
            terminal::print_help(USAGE, options::help_sections(options::TABLE));
            return Ok(0);
        }
        Prepared::Version => return print_version(),
    };
    let client = Client::from_environment()?;
    let attached = crate::client::snapshot::attach(&client, &mut job, &mut draft).await;
    attached.map_err(|error| refused(error, "sbatch: error: Batch job submission failed"))?;
    let command = &draft.command;
    if command.verbose {
        terminal::eprintln(&format!("sbatch: options: {}", job.options.join(" ")));
    }
    let notify = |from_head: &[String]| {
        for notice in submission::notices(&draft, from_head) {
            terminal::eprintln(&format!("sbatch: note: {notice}"));
        }
    };
    if draft.test_only {
        let test = client
            .test_submission(&job)
            .await
            .map_err(|error| refused(error, "allocation failure"))?;
        notify(&test.notices);
        terminal::eprintln(&format!("sbatch: {}", forecast(&test)));
        return Ok(0);
    }
    let cluster = if draft.clusters.is_empty() {
        None
    } else {
        Some(client.cluster().await?.settings.cluster_name)
    };
    let submitted = client
        .submit(&job)
        .await
        .map_err(|error| refused(error, "sbatch: error: Batch job submission failed"))?;
    notify(&submitted.notices);
    let id = submitted.job.id;
    let elsewhere = submitted.job.request.only_cluster().map(String::from);
    let cluster = cluster.map(|own| elsewhere.unwrap_or(own));
    match (cluster, command.parsable) {
        _ if command.json => terminal::print_json(&submitted),
        (None, true) => terminal::println(&id.to_string()),
        (Some(cluster), true) => terminal::println(&format!("{id};{cluster}")),
        _ if command.quiet => {}
        (None, false) => terminal::println(&format!("Submitted batch job {id}")),
        (Some(cluster), false) => {
            terminal::println(&format!("Submitted batch job {id} on cluster {cluster}"))
        }
    }
    if !command.wait {
        return Ok(0);
    }
    let ended = client.wait(&submitted.job.label, 30.0, |_| ()).await?;
    Ok(if ended.signal.is_some() {
        1
    } else {
        ended.exit_status()
    })
}

/// Slurm's exit status depends on whether the command line itself is at fault.
fn with_exit_status(refusal: Refusal, words: &[String]) -> Failure {
    let is_bad = |setting: &Setting| {
        setting.option.placeholder != "N"
            && Draft::new(sys::now(), jiff::tz::TimeZone::system)
                .apply_all([setting])
                .is_err()
    };
    let readable = options::from_arguments(words, &Origin::Argument)
        .is_ok_and(|(given, _)| !given.iter().any(is_bad));
    Failure::from(refusal).with_status(if readable { 1 } else { BAD_OPTIONS })
}
