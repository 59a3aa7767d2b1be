//! Starts a step, in a job that exists or in one made for it, and stays with it to its end. However often the head
//! restarts meanwhile, the step starts once.

use super::{
    Context, InteractiveJob, OutputDestination, RelayOptions,
    interactive_job::Keepalive,
    relay_options::InputSource,
    session::{self, SessionEnd},
    streams::FileNames,
    waiting,
};
use crate::{
    api::{JobView, NewJob, StepDetail},
    client::{Error, Patience, local},
    model::{Code, Exit, OWN_EXECUTABLE, Refusal, SSH_SERVER, Selector, StepEnding, StepRequest},
    terminal,
    wire::{step_stream::Role, tokens},
};
use std::{
    env,
    io::{self, IsTerminal},
    time::Duration,
};
use tokio::time::{Instant, timeout};

/// For the head to record an ending, so that the next command finds it there. The exit status does not depend on it.
const RECORD_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest that one call waits for other steps to make room.
const MAX_STEP_WAIT_SECONDS: f64 = 30.0;

/// How labq exits if it is given a command word that it does not know.
const UNKNOWN_COMMAND_STATUS: u8 = 2;

/// A step to start, and how to relay it.
pub struct StepLaunch {
    pub request: StepRequest,
    pub relay: RelayOptions,
    /// Unset, the job decides.
    pub append: Option<bool>,
    /// Seconds after which to give up waiting.
    pub immediate: Option<u32>,
    /// It says when its new job has started, as salloc does.
    pub announces_job: bool,
}

/// Returns the exit status.
pub async fn in_job(context: &Context, id: &Selector, launch: &StepLaunch) -> Result<u8, Error> {
    let find = call_waiting_for_head(context, async |client| client.allocation(id, None).await);
    let job = match context.signals.unless_interrupted(find).await {
        Ok(found) => found?.job,
        Err(status) => return Ok(status),
    };
    let (step, end) = match run(context, &job, launch).await? {
        Ok(ran) => ran,
        Err(status) => return Ok(status),
    };
    Ok(report_end(context, &step, end).await)
}

/// Returns the exit status, and the job's id.
pub async fn in_new_job(
    context: &Context,
    job: &NewJob,
    launch: &StepLaunch,
) -> Result<(u8, Selector), Error> {
    let interactive = InteractiveJob::submit(context, job, launch.immediate).await?;
    loop {
        let job = match interactive.await_start(context).await? {
            Ok(allocation) => allocation.job,
            Err(status) => return Ok((status, interactive.id)),
        };
        if launch.announces_job {
            context.inform(&format!("Granted job allocation {}", job.id));
        }
        let ran = run(context, &job, launch).await;
        let never_ran = match &ran {
            Ok(Ok((_, end))) => matches!(
                end,
                SessionEnd::Ended {
                    was_heard: false,
                    ..
                }
            ),
            Ok(Err(_)) => false,
            Err(error) => matches!(error.code(), Code::AlreadyEnded | Code::Conflict),
        };
        if never_ran && waiting::is_requeued(context, &interactive.id, job.starts).await? {
            continue;
        }
        let status = match ran {
            Ok(Ok((step, end))) => report_end(context, &step, end).await,
            Ok(Err(status)) => {
                interactive.cancel(context).await;
                status
            }
            Err(_) if never_ran => {
                return Err(Code::AlreadyEnded
                    .because(waiting::describe_end(
                        &context.client.job(&interactive.id).await?,
                    ))
                    .into());
            }
            Err(error) => {
                interactive.cancel(context).await;
                return Err(error);
            }
        };
        return Ok((status, interactive.id));
    }
}

/// A shell, or a command, that sees all that the job has on one node.
fn shell(command: Vec<String>, node: Option<String>) -> StepLaunch {
    let is_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let mut request = StepRequest::like_a_shell(command, node);
    if request.command.is_empty() {
        request.name = "shell".to_string();
        request.command = ["/bin/sh", "-c", "exec \"${SHELL:-/bin/sh}\""]
            .map(String::from)
            .to_vec();
    }
    request.terminal = is_terminal.then(terminal::window);
    let destinations = [OutputDestination::Own(None), OutputDestination::Own(None)];
    let relay = RelayOptions {
        source: InputSource::Stdin,
        destinations,
        ..RelayOptions::default()
    };
    StepLaunch {
        request,
        relay,
        append: None,
        immediate: None,
        announces_job: false,
    }
}

/// With the variables and the folder that the job was submitted with.
pub async fn shell_in_job(
    context: &Context,
    id: &Selector,
    node: Option<String>,
    command: Vec<String>,
) -> Result<u8, Error> {
    let mut launch = shell(command, node);
    launch.request.env = context.client.environment(id).await?;
    if let Ok(kind) = env::var("TERM") {
        launch.request.env.insert("TERM".to_string(), kind);
    }
    in_job(context, id, &launch).await
}

/// Joins standard input and output to an ssh server in the job.
pub async fn ssh_server_in_job(
    context: &Context,
    id: &Selector,
    node: Option<String>,
) -> Result<u8, Error> {
    let mut launch = shell(
        [OWN_EXECUTABLE, SSH_SERVER].map(String::from).to_vec(),
        node,
    );
    launch.request.name = "ssh".to_string();
    launch.request.terminal = None;
    launch.request.env = context.client.environment(id).await?;
    launch.relay.ignores_hang_up = true;
    let status = in_job(context, id, &launch).await?;
    if status == UNKNOWN_COMMAND_STATUS {
        context.print_error(&format!(
            "job {id} was started by a labq that has no ssh; upgrade its node, and start a new job"
        ));
    }
    Ok(status)
}

pub async fn shell_in_new_job(
    context: &Context,
    job: &NewJob,
    immediate: Option<u32>,
) -> Result<(u8, Selector), Error> {
    let mut launch = StepLaunch {
        immediate,
        announces_job: true,
        ..shell(Vec::new(), None)
    };
    let mut notices = Vec::new();
    launch.request.env = local::own_environment(&mut notices);
    launch.request.ends_job = true;
    for notice in notices.iter() {
        context.inform(&format!("note: {notice}"));
    }
    in_new_job(context, job, &launch).await
}

/// Makes a call, and if the head is away says so and waits for it.
async fn call_waiting_for_head<T>(
    context: &Context,
    call: impl AsyncFn(&crate::client::Client) -> Result<T, Error>,
) -> Result<T, Error> {
    match call(&context.client).await {
        Err(why) if why.code() == Code::HeadUnreachable => {
            context.inform(&format!("{why}; waiting for it"));
            call(&context.client.with_patience(Patience::Endless)).await
        }
        answer => answer,
    }
}

/// The inner error is the exit status for a signal that came before the step.
async fn run(
    context: &Context,
    job: &JobView,
    launch: &StepLaunch,
) -> Result<Result<(StepDetail, SessionEnd), u8>, Error> {
    let append = launch
        .append
        .or(job.request.append)
        .unwrap_or(job.starts > 1);
    let request = StepRequest {
        append,
        ..launch.request.clone()
    };
    let step = match context
        .signals
        .unless_interrupted(start(context, job, &request, launch.immediate))
        .await
    {
        Ok(started) => started?,
        Err(status) => return Ok(Err(status)),
    };
    let _keepalive =
        (!step.ends_job).then(|| Keepalive::new(&context.client, step.task, Some(step.number)));
    let files = FileNames {
        job,
        folder: request.chdir.as_deref().unwrap_or("."),
        append,
    };
    match session::relay_step(context, &step, Role::Own, &launch.relay, &files).await {
        Ok(end) => Ok(Ok((step, end))),
        Err(refusal) => {
            _ = context
                .client
                .signal_step(&step.task.into(), step.number, None)
                .await;
            Err(refusal.into())
        }
    }
}

async fn start(
    context: &Context,
    job: &JobView,
    request: &StepRequest,
    immediate: Option<u32>,
) -> Result<StepDetail, Error> {
    let key = tokens::new_secret();
    let began = Instant::now();
    let mut has_waited = false;
    loop {
        let left = immediate.map_or(f64::MAX, |seconds| {
            f64::from(seconds) - began.elapsed().as_secs_f64()
        });
        let seconds = left.clamp(
            0.0,
            if has_waited {
                MAX_STEP_WAIT_SECONDS
            } else {
                1.0
            },
        );
        match call_waiting_for_head(context, async |client| {
            client.start_step(job.id, request, &key, seconds).await
        })
        .await
        {
            Err(Error::Refused(Refusal {
                code: Code::Unavailable,
                detail,
            })) if left > seconds => {
                if !has_waited {
                    has_waited = true;
                    context.inform(&format!(
                        "{detail}; waiting for them (use --overlap to share the resources and \
                        start now)"
                    ));
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            answer => return answer,
        }
    }
}

/// Prints why the step ended, if something other than its ranks ended it, and returns the exit status.
pub async fn report_end(context: &Context, step: &StepDetail, end: SessionEnd) -> u8 {
    let id = Selector::from(step.task);
    let client = context.client.with_patience(Patience::None);
    let name = format!("{}.{}", step.task, step.number);
    let (exit, ending) = match end {
        SessionEnd::Ended { exit, ending, .. } => (exit, ending),
        SessionEnd::Replaced => {
            context.print_error(&format!("step {name} has been attached elsewhere"));
            return 1;
        }
        SessionEnd::Left(status) => return status,
        SessionEnd::Detached(status) if step.is_kept => {
            context.inform(&format!(
                "job {id} runs on in the background; reconnect with `labq attach {id}`"
            ));
            return status;
        }
        SessionEnd::Detached(status) => {
            context.inform(&format!(
                "step {name} keeps running for a while; reconnect with `labq attach {name}`"
            ));
            return status;
        }
    };
    let record = client.step(
        &id,
        step.number,
        Some(step.attempt),
        Some(RECORD_TIMEOUT.as_secs_f64()),
    );
    let record = timeout(RECORD_TIMEOUT, record)
        .await
        .ok()
        .and_then(Result::ok);
    let job = if step.ends_job {
        let ended = client.wait(&id, RECORD_TIMEOUT.as_secs_f64(), |_| ());
        timeout(RECORD_TIMEOUT, ended).await.ok()
    } else {
        None
    };
    let cause = record
        .as_ref()
        .and_then(|record| record.cause.clone())
        .or(ending.as_ref().map(StepEnding::to_string));
    match (job, cause) {
        (_, None) => {}
        (Some(Ok(job)), Some(_)) => context.print_error(&waiting::describe_end(&job)),
        (_, Some(cause)) => context.print_error(&format!("step {name} was ended: {cause}")),
    }
    let exit = exit
        .or(record.and_then(|record| record.exit))
        .unwrap_or(Exit::Code(1));
    let is_lost = matches!(ending, Some(StepEnding::Lost(_)));
    u8::try_from(exit.status()).unwrap_or(1).max(is_lost.into())
}
