//! Starting a step, in a job that exists or in one made for it, and staying with it to its end.

use super::{
    Context, Held, Manner,
    allocation::{self, Attending},
    input::Source,
    printer::Destination,
    session::{self, End},
    streams::Files,
};
use crate::{
    api::{JobView, NewJob, StepDetail},
    client::{Error, Patience, submission},
    model::{Code, Exit, NodeCount, Refusal, ResourceRequest, Selector, StepEnding, StepRequest},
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
const ROOM_SECONDS: f64 = 30.0;

pub struct Launch {
    pub request: StepRequest,
    pub manner: Manner,
    /// Unset, the job decides.
    pub append: Option<bool>,
    /// Seconds after which to give up waiting.
    pub immediate: Option<u32>,
}

/// Returns the exit status.
pub async fn in_job(context: &Context, id: &Selector, launch: &Launch) -> Result<u8, Error> {
    let find = patiently(context, async |client| client.allocation(id, None).await);
    let job = match context.signals.unless_ended(find).await {
        Ok(found) => found?.job,
        Err(status) => return Ok(status),
    };
    let (step, end) = match run(context, &job, launch).await? {
        Ok(ran) => ran,
        Err(status) => return Ok(status),
    };
    Ok(conclude(context, &step, end).await)
}

/// Returns the exit status, and the job's id.
pub async fn in_new_job(
    context: &Context,
    job: &NewJob,
    launch: &Launch,
) -> Result<(u8, Selector), Error> {
    let held = Held::submit(context, job, launch.immediate).await?;
    loop {
        let job = match held.await_start(context).await? {
            Ok(allocation) => allocation.job,
            Err(status) => return Ok((status, held.id)),
        };
        if launch.request.plain {
            context.inform(&format!("Granted job allocation {}", job.id));
        }
        let ran = run(context, &job, launch).await;
        let never_ran = match &ran {
            Ok(Ok((_, end))) => matches!(
                end,
                End::Ended {
                    was_heard: false,
                    ..
                }
            ),
            Ok(Err(_)) => false,
            Err(error) => matches!(error.code(), Code::AlreadyEnded | Code::Conflict),
        };
        if never_ran && held.is_tried_again(context, job.starts).await? {
            continue;
        }
        let status = match ran {
            Ok(Ok((step, end))) => conclude(context, &step, end).await,
            Ok(Err(status)) => {
                held.cancel(context).await;
                status
            }
            Err(_) if never_ran => {
                return Err(Code::AlreadyEnded
                    .because(allocation::ending(&context.client.job(&held.id).await?))
                    .into());
            }
            Err(error) => {
                held.cancel(context).await;
                return Err(error);
            }
        };
        return Ok((status, held.id));
    }
}

/// A shell, or a command, that sees all that the job has on one node.
fn shell(command: Vec<String>, node: Option<String>) -> Launch {
    let is_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let one = ResourceRequest {
        nodes: Some(NodeCount { min: 1, max: 1 }),
        ranks: Some(1),
        ..ResourceRequest::default()
    };
    let own_shell = ["/bin/sh", "-c", "exec \"${SHELL:-/bin/sh}\""]
        .map(String::from)
        .to_vec();
    let request = StepRequest {
        name: if command.is_empty() {
            "shell".to_string()
        } else {
            String::new()
        },
        command: if command.is_empty() {
            own_shell
        } else {
            command
        },
        resources: ResourceRequest {
            nodelist: node.into_iter().collect(),
            ..one
        },
        overlap: true,
        launcher: true,
        plain: true,
        terminal: is_terminal.then(terminal::window),
        ..StepRequest::default()
    };
    let destinations = [Destination::Own(None), Destination::Own(None)];
    let manner = Manner {
        source: Source::Stdin,
        destinations,
        ..Manner::default()
    };
    Launch {
        request,
        manner,
        append: None,
        immediate: None,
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
    launch
        .request
        .env
        .extend(env::var("TERM").ok().map(|kind| ("TERM".to_string(), kind)));
    in_job(context, id, &launch).await
}

pub async fn shell_in_new_job(
    context: &Context,
    job: &NewJob,
    immediate: Option<u32>,
) -> Result<(u8, Selector), Error> {
    let mut launch = Launch {
        immediate,
        ..shell(Vec::new(), None)
    };
    let mut notices = Vec::new();
    launch.request.env = submission::own_environment(&mut notices);
    launch.request.ends_job = true;
    for notice in notices.iter() {
        context.inform(&format!("note: {notice}"));
    }
    in_new_job(context, job, &launch).await
}

/// Makes a call, and if the head is away says so and waits for it.
async fn patiently<T>(
    context: &Context,
    call: impl AsyncFn(&crate::client::Client) -> Result<T, Error>,
) -> Result<T, Error> {
    match call(&context.client).await {
        Err(Error::Unreachable(why)) => {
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
    launch: &Launch,
) -> Result<Result<(StepDetail, End), u8>, Error> {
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
        .unless_ended(start(context, job, &request, launch.immediate))
        .await
    {
        Ok(started) => started?,
        Err(status) => return Ok(Err(status)),
    };
    let _attending =
        (!step.ends_job).then(|| Attending::new(&context.client, step.task, Some(step.number)));
    let files = Files {
        job,
        folder: request.chdir.as_deref().unwrap_or("."),
        append,
    };
    match session::attend(context, &step, Role::Own, &launch.manner, &files).await {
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
        let seconds = left.clamp(0.0, if has_waited { ROOM_SECONDS } else { 1.0 });
        match patiently(context, async |client| {
            client.start_step(job.id, request, &key, seconds).await
        })
        .await
        {
            Err(Error::Refused(Refusal {
                code: Code::Unavailable,
                detail,
            })) if left > seconds => {
                if !std::mem::replace(&mut has_waited, true) {
                    context.inform(&format!("{detail}; waiting for them (--overlap would not)"));
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            answer => return answer,
        }
    }
}

/// Says what the exit status does not, and returns that.
pub async fn conclude(context: &Context, step: &StepDetail, end: End) -> u8 {
    let id = Selector::from(step.task);
    let client = context.client.with_patience(Patience::None);
    let name = format!("{}.{}", step.task, step.number);
    let (exit, ending) = match end {
        End::Ended { exit, ending, .. } => (exit, ending),
        End::Replaced => {
            context.complain(&format!("step {name} has been attached elsewhere"));
            return 1;
        }
        End::Left(status) => return status,
        End::Detached(status) => {
            context.inform(&format!(
                "step {name} runs on for a while; `labq attach {name}` takes it up again"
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
    let job = match step.ends_job {
        true => timeout(
            RECORD_TIMEOUT,
            client.wait(&id, RECORD_TIMEOUT.as_secs_f64(), |_| ()),
        )
        .await
        .ok(),
        false => None,
    };
    let cause = record
        .as_ref()
        .and_then(|record| record.cause.clone())
        .or(ending.as_ref().map(StepEnding::to_string));
    match (job, cause) {
        (_, None) => {}
        (Some(Ok(job)), Some(_)) => context.complain(&allocation::ending(&job)),
        (_, Some(cause)) => context.complain(&format!("step {name} was ended: {cause}")),
    }
    let exit = exit
        .or(record.and_then(|record| record.exit))
        .unwrap_or(Exit::Code(1));
    let is_lost = matches!(ending, Some(StepEnding::Lost(_)));
    u8::try_from(exit.status()).unwrap_or(1).max(is_lost.into())
}
