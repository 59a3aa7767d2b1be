//! Finds a running step and joins it, for `sattach` and `labq attach`. A client that only watches takes nothing from
//! the step's own client.

use super::{
    Context, RelayOptions, interactive_job::Keepalive, relay_options::InputSource, run, session,
    streams::FileNames,
};
use crate::{
    api::{JobView, StepDetail},
    client::{Client, Error},
    model::{Code, Selector},
    wire::step_stream::Role,
};

/// Without a number, it finds the oldest of the job's steps that run.
pub async fn find_step(
    client: &Client,
    id: &Selector,
    number: Option<u32>,
) -> Result<(JobView, StepDetail), Error> {
    let job = client.allocation(id, None).await?.job;
    let steps = job
        .attempts
        .last()
        .into_iter()
        .flat_map(|attempt| &attempt.steps);
    let oldest = steps
        .filter(|step| !step.run.state.is_final())
        .find_map(|step| step.number);
    let none = || {
        Code::Conflict.because(format!(
            "job {id} has no running step; try `labq logs {id}` or `labq shell {id}`"
        ))
    };
    let step = client
        .step(
            &job.id.into(),
            number.or(oldest).ok_or_else(none)?,
            None,
            None,
        )
        .await?;
    Ok((job, step))
}

/// Takes over a step that has a terminal or has lost its client, and watches any other. Returns the exit status.
pub async fn attach(
    context: &Context,
    job: &JobView,
    step: &StepDetail,
    relay: RelayOptions,
) -> Result<u8, Error> {
    let takes_over = !step.state.is_final() && (step.has_terminal || !step.is_attended);
    let step_number = (!step.ends_job).then_some(step.number);
    let _keepalive = takes_over.then(|| Keepalive::new(&context.client, step.task, step_number));
    let (role, source) = if takes_over {
        (Role::TakeOver, InputSource::Stdin)
    } else {
        (Role::Watch, InputSource::Nothing)
    };
    let relay = RelayOptions {
        source,
        label: relay.label && !step.has_terminal,
        ..relay
    };
    let end = session::relay_step(
        context,
        step,
        role,
        &relay,
        &FileNames {
            job,
            folder: ".",
            append: true,
        },
    )
    .await?;
    if step.state.is_final()
        && matches!(
            end,
            session::SessionEnd::Ended {
                was_heard: false,
                ..
            }
        )
    {
        let detail = format!(
            "step {}.{} has ended, and its output went to the command that started it",
            step.task, step.number
        );
        return Err(Code::AlreadyEnded.because(detail).into());
    }
    Ok(run::report_end(context, step, end).await)
}
