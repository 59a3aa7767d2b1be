//! `salloc`: gets an allocation, holds it while a shell or a command runs, and releases it with that command's exit
//! status.

use super::{
    failure::{CommandResult, Failure},
    submission,
    version::print_version,
};
use crate::{
    api::Allocation,
    client::{Error, Patience, local},
    launcher::{self, CommandLine, Context, InteractiveJob},
    model::{Code, Exit},
    options::{self, Launcher},
    terminal,
};
use nix::sys::signal::SigSet;
use std::{env, os::unix::process::ExitStatusExt, time::Duration};

const USAGE: &str = "Get an allocation, and hold it while a shell or a command runs

Usage: salloc [OPTIONS] [COMMAND [ARGUMENTS]...]

Without a command, it opens a shell on the job's first node. A command runs here, and reaches the nodes through srun.";

/// For the job's nodes to let go, so that the next command finds them free.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn run(words: &[String]) -> CommandResult {
    let line = CommandLine::read(Launcher::Salloc, words, false)
        .map_err(|why| Failure::from(why).with_status(submission::BAD_OPTIONS))?;
    let command = &line.draft.command;
    let own = &line.draft.command.launch;
    if command.help {
        terminal::print_help(USAGE, options::help_sections(Launcher::Salloc.options()));
        return Ok(0);
    } else if command.version {
        return print_version();
    } else if own.no_shell && !line.command.is_empty() {
        return Err(
            "--no-shell runs no command; remove the option or the command"
                .to_string()
                .into(),
        );
    }
    let context = Context::new("salloc", command.quiet)?;
    let job = line.new_job("interactive", true)?;
    for notice in line.draft.notices.iter() {
        context.inform(&format!("note: {notice}"));
    }
    if command.verbose {
        terminal::eprintln(&format!("salloc: options: {}", job.options.join(" ")));
    }
    if line.draft.test_only {
        return submission::test_submission("salloc", &context.client, &job).await;
    }
    let refused = |error| submission::refused(error, "salloc: error: Job submit/allocate failed");
    if line.command.is_empty() && !own.no_shell {
        let (status, _) = launcher::shell_in_new_job(&context, &job, own.immediate)
            .await
            .map_err(refused)?;
        return Ok(status);
    }
    let interactive = InteractiveJob::submit(&context, &job, own.immediate)
        .await
        .map_err(refused)?;
    let allocation = match interactive.await_start(&context).await.map_err(refused)? {
        Ok(allocation) => allocation,
        Err(status) => return Ok(status),
    };
    context.inform(&format!("Granted job allocation {}", interactive.id));
    if own.no_shell {
        return Ok(0);
    }
    let ran = run_here(&context, &line, &interactive, &allocation).await;
    context.inform(&format!("Relinquishing job allocation {}", interactive.id));
    _ = context
        .signals
        .unless_interrupted(release(
            &context,
            &interactive,
            *ran.as_ref().unwrap_or(&Exit::Code(1)),
        ))
        .await;
    Ok(match ran? {
        Exit::Code(code) => u8::try_from(code).unwrap_or(1),
        Exit::Signal(_) => 1,
    })
}

async fn release(context: &Context, interactive: &InteractiveJob, exit: Exit) {
    let client = context.client.with_patience(Patience::Endless);
    match client.finish(&interactive.id, exit).await {
        Err(error) if error.code() != Code::AlreadyEnded => context.print_error(&error.to_string()),
        _ => {
            _ = tokio::time::timeout(RELEASE_TIMEOUT, client.wait(&interactive.id, 30.0, |_| ()))
                .await
        }
    }
}

async fn run_here(
    context: &Context,
    line: &CommandLine,
    interactive: &InteractiveJob,
    allocation: &Allocation,
) -> Result<Exit, Failure> {
    let program = &line.command[0];
    let mut command = tokio::process::Command::new(program);
    command
        .args(&line.command[1..])
        .current_dir(local::working_folder(&line.draft)?);
    let is_set_by_hand = |name: &str| {
        name.starts_with("MASTER_")
            && env::var_os(name).is_some()
            && env::var_os("LABQ_JOB_MASTER").is_none()
    };
    for (name, value) in allocation
        .variables
        .iter()
        .filter(|(name, _)| !is_set_by_hand(name))
    {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    let mut child = command
        .spawn()
        .map_err(|error| format!("cannot run {program}: {error}; check its path"))?;
    let pid = child
        .id()
        .map(|pid| nix::unistd::Pid::from_raw(pid.cast_signed()));
    let signal = |number| {
        if let Some(pid) = pid {
            crate::sys::signals::send(pid, number);
        }
    };
    let revoked = async {
        let ended: Result<_, Error> = context.client.wait(&interactive.id, 30.0, |_| ()).await;
        if let Ok(job) = ended {
            context.print_error(&format!(
                "Job allocation {} has been revoked: {}",
                interactive.id,
                launcher::describe_end(&job)
            ));
            signal(
                line.draft
                    .command
                    .launch
                    .kill_signal
                    .unwrap_or(libc::SIGTERM),
            );
        }
    };
    let pass_on = async {
        loop {
            let caught = context.signals.next().await;
            if !caught.is_job_wide && (!caught.is_from_terminal || caught.number == libc::SIGHUP) {
                signal(caught.number);
            }
        }
    };
    let status = tokio::select! {
        status = child.wait() => status.map_err(|error| format!("cannot wait for {program}: {error}"))?,
        ((), status) = futures_util::future::join(revoked, pass_on) => status,
    };
    Ok(status
        .signal()
        .map_or(Exit::Code(status.code().unwrap_or(1)), Exit::Signal))
}
