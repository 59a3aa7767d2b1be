//! `sbatch`.

use super::{
    Outcome,
    failure::{self, Failure},
    spell,
};
use crate::{
    api::{NewJob, TestSubmission},
    client::{
        Client, Error,
        submission::{self, Dialect, Prepared, Ready},
    },
    model::{Refusal, node_list},
    options::{self, Draft, Origin, Setting},
    sys, terminal,
};

const USAGE: &str = "Submit a script to labq

Usage: sbatch [OPTIONS] [SCRIPT [ARGUMENTS]...]

Without a script, it is read from standard input. The same options may stand on #SBATCH lines at its top.";

/// Slurm's exit status for a command line that it cannot read, unless a plain number is at fault.
pub const BAD_OPTIONS: u8 = 255;

pub async fn run(words: &[String]) -> Outcome {
    let Ready { mut job, draft } =
        match submission::prepare(words, Dialect::Sbatch).map_err(|why| unreadable(why, words))? {
            Prepared::Job(ready) => *ready,
            Prepared::Help => {
                terminal::print_help(USAGE, options::help_rows(options::TABLE));
                return Ok(0);
            }
            Prepared::Version => return super::print_version(),
        };
    let client = Client::from_environment()?;
    let command = &draft.command;
    if command.verbose {
        terminal::complain(&format!("sbatch: options: {}", job.options.join(" ")));
    }
    let notify = |from_head: &[String]| {
        let notices = draft.notices.iter().chain(
            from_head
                .iter()
                .filter(|notice| !draft.notices.contains(notice)),
        );
        for notice in notices.filter(|_| !command.quiet) {
            terminal::complain(&format!("sbatch: note: {notice}"));
        }
    };
    let frozen = crate::client::snapshot::attach(&client, &mut job, &draft).await;
    frozen.map_err(|error| refused(error, "sbatch: error: Batch job submission failed"))?;
    if draft.test_only {
        let rehearsal = client
            .rehearse(&job)
            .await
            .map_err(|error| refused(error, "allocation failure"))?;
        notify(&rehearsal.notices);
        terminal::complain(&format!("sbatch: {}", forecast(&rehearsal)));
        return Ok(0);
    }
    let cluster = match draft.clusters.is_empty() {
        true => None,
        false => Some(client.cluster().await?.settings.cluster_name),
    };
    let submitted = client
        .submit(&job)
        .await
        .map_err(|error| refused(error, "sbatch: error: Batch job submission failed"))?;
    notify(&submitted.notices);
    let id = submitted.job.id;
    match (cluster, command.parsable) {
        _ if command.json => terminal::say_json(&submitted),
        (None, true) => terminal::say(&id.to_string()),
        (Some(cluster), true) => terminal::say(&format!("{id};{cluster}")),
        _ if command.quiet => {}
        (None, false) => terminal::say(&format!("Submitted batch job {id}")),
        (Some(cluster), false) => {
            terminal::say(&format!("Submitted batch job {id} on cluster {cluster}"))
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

fn unreadable(refusal: Refusal, words: &[String]) -> Failure {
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

pub fn refused(error: Error, prefix: &str) -> Failure {
    let Some(phrase) = failure::phrase(error.code()) else {
        return error.into();
    };
    Failure::from(error).with_phrase(format!("{prefix}: {phrase}"))
}

/// `--test-only`, for the commands that stay with their job.
pub async fn rehearse(command: &str, client: &Client, job: &NewJob) -> Outcome {
    let rehearsal = client
        .rehearse(job)
        .await
        .map_err(|error| refused(error, "allocation failure"))?;
    terminal::complain(&format!("{command}: {}", forecast(&rehearsal)));
    Ok(0)
}

/// A rehearsal takes no id, so the job is number 0.
fn forecast(
    TestSubmission {
        partition,
        allocation,
        at_once,
        ..
    }: &TestSubmission,
) -> String {
    let start = if *at_once {
        spell::moment(sys::now())
    } else {
        "Unknown".to_string()
    };
    let cpus = allocation.iter().map(|share| share.cpus).sum::<u32>();
    let nodes = node_list(allocation);
    format!(
        "Job 0 to start at {start} using {cpus} processors on nodes {nodes} in partition {partition}"
    )
}
