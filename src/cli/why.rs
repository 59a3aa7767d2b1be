//! `labq why`: prints the head's explanation of why a job waits, when it may start, and what would start now.

use crate::{
    api::{Certainty, ExpectedStart, Why},
    client::{Client, CommandResult, Format, Purpose},
    model::{State, units},
    sys, terminal,
};

#[derive(clap::Args)]
pub struct Flags {
    /// A job id (12), an array task (12_3), your job's name, or `last` for your latest job
    #[arg(value_name = "JOB")]
    job: String,
    #[command(flatten)]
    format: Format,
}

pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    let id = client.find_job(&flags.job, Purpose::Look).await?;
    flags.format.print(&client.why(&id).await?, |why| {
        for line in lines(why) {
            terminal::println(&line);
        }
    })
}

fn lines(why: &Why) -> Vec<String> {
    let state = if why.state == State::Pending {
        "waits".to_string()
    } else {
        format!("is {}", why.state)
    };
    let reason = why
        .reason
        .as_ref()
        .map(|reason| format!(": {}", reason.text.trim_start_matches("waiting ")))
        .unwrap_or_default();
    let mut lines = vec![format!("Job {} {state}{reason}.", why.label).replacen(
        "waits: for ",
        "waits for ",
        1,
    )];
    for (heading, sentences) in [
        ("The nodes that could run it:", &why.nodes),
        ("Ahead of it:", &why.ahead),
    ] {
        if !sentences.is_empty() {
            lines.extend([String::new(), heading.to_string()]);
            lines.extend(sentences.iter().map(|sentence| format!("  {sentence}")));
        }
    }
    if !why.nodes.is_empty() {
        lines.push(String::new());
        lines.push(describe_start(&why.start));
    }
    if !why.would_start_with.is_empty() {
        lines.push(format!(
            "It would start now with {}.",
            why.would_start_with.join(", or with ")
        ));
    }
    lines
}

pub(super) fn describe_start(start: &ExpectedStart) -> String {
    let Some(at) = start.expected_start else {
        return match &start.without_limit {
            Some(job) => format!("Its start is unknown, because job {job} has no limit."),
            None => "Its start is unknown.".to_string(),
        };
    };
    let wait = units::duration(at.seconds_since(sys::now()).max(1).next_multiple_of(60));
    let time = terminal::local_time(at);
    match start.certainty {
        Certainty::By => {
            format!("It starts by {time}, within {wait}, unless a later job goes first.")
        }
        _ => format!("It should start at about {time}, in {wait}, to judge from earlier runs."),
    }
}
