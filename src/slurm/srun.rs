//! `srun`: reads its options, has `launcher/` run the step, and words refusals as Slurm does.

use super::{
    failure::{CommandResult, Failure},
    open_mpi, submission,
    version::print_version,
};
use crate::{
    client::Error,
    launcher::{self, Commands, Context},
    model::Code,
    options::{self, Launcher},
    terminal,
};

const USAGE: &str = "Run a command's tasks across a job's nodes

Usage: srun [OPTIONS] COMMAND [ARGUMENTS]... [: [OPTIONS] COMMAND [ARGUMENTS]...]...

Inside a job, the options choose among what that job has. Outside one, they make a job that ends with the command.";

pub async fn run(words: &[String]) -> CommandResult {
    let mut commands = Commands::read(words)
        .map_err(|why| Failure::from(why).with_status(submission::BAD_OPTIONS))?;
    let command = commands.first().draft.command.clone();
    if command.help {
        terminal::print_help(USAGE, options::help_sections(Launcher::Srun.options()));
        return Ok(0);
    } else if command.version {
        return print_version();
    } else if command.launch.list_mpi {
        terminal::println("MPI plugin types are...\n\tnone\n\tpmi2");
        return Ok(0);
    }
    let name = commands
        .first()
        .program()
        .ok_or("No command given to execute; put one after the options".to_string())?
        .to_string();
    let context = Context::new("srun", command.quiet)?;
    let launch = commands.launch()?;
    let line = commands.first();
    let about_mpi = open_mpi::notice(line, &launch.request);
    for notice in commands.notices().chain(&about_mpi) {
        context.inform(&format!("note: {notice}"));
    }
    let (status, id) = match line.job.clone() {
        Some(id) => {
            let ran = launcher::in_job(&context, &id, &launch).await;
            (
                ran.map_err(|error| refused_step(error, &id.to_string()))?,
                id,
            )
        }
        None => {
            let job = commands.new_job(&name)?;
            if command.verbose {
                terminal::eprintln(&format!("srun: options: {}", job.options.join(" ")));
            }
            if line.draft.test_only {
                return submission::test_submission("srun", &context.client, &job).await;
            }
            let ran = launcher::in_new_job(&context, &job, &launch).await;
            ran.map_err(|error| {
                submission::refused(error, "srun: error: Unable to allocate resources")
            })?
        }
    };
    if command.json {
        terminal::print_json(&context.client.job(&id).await?);
    }
    Ok(status)
}

fn refused_step(error: Error, id: &str) -> Failure {
    let phrase = match error.code() {
        Code::Unsatisfiable => "More processors requested than permitted",
        Code::Unavailable => "Requested nodes are busy",
        Code::AlreadyEnded => "Job/step already completing or completed",
        Code::NotFound => super::failure::NO_SUCH_JOB,
        Code::Forbidden => super::failure::DENIED,
        _ => return error.into(),
    };
    Failure::from(error).with_phrase(format!(
        "srun: error: Unable to create step for job {id}: {phrase}"
    ))
}
