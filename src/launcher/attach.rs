//! Joining a step that runs.

use super::{Context, Manner, allocation::Attending, input::Source, run, session, streams::Files};
use crate::{
    api::{JobView, StepDetail},
    client::{Client, Error},
    model::{Code, Refusal, Selector},
    wire::step_stream::Role,
};

/// `name` is `JOB.STEP`, or a job alone for the oldest of its steps that run.
pub async fn find_step(client: &Client, name: &str) -> Result<(JobView, StepDetail), Error> {
    let (id, number) = name
        .split_once('.')
        .map_or((name, None), |(id, number)| (id, Some(number)));
    let id: Selector = id.parse().map_err(Refusal::invalid)?;
    let wrong = |_| {
        Refusal::invalid(format!(
            "{name:?} is not a step; write 12.0, or `labq logs -f` for a script's output"
        ))
    };
    let number: Option<u32> = number.map(str::parse).transpose().map_err(wrong)?;
    let job = client.allocation(&id, None).await?.job;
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
            "job {id} has no step that runs; try `labq logs {id}` or `labq shell {id}`"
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
    manner: Manner,
) -> Result<u8, Error> {
    let takes_over = !step.state.is_final() && (step.has_terminal || !step.is_attended);
    let held = Some(step.number).filter(|_| !step.ends_job);
    let _attending = takes_over.then(|| Attending::new(&context.client, step.task, held));
    let (role, source) = if takes_over {
        (Role::TakeOver, Source::Stdin)
    } else {
        (Role::Watch, Source::Nothing)
    };
    let manner = Manner {
        source,
        label: manner.label && !step.has_terminal,
        ..manner
    };
    let end = session::attend(
        context,
        step,
        role,
        &manner,
        &Files {
            job,
            folder: ".",
            append: true,
        },
    )
    .await?;
    if step.state.is_final()
        && matches!(
            end,
            session::End::Ended {
                was_heard: false,
                ..
            }
        )
    {
        let detail = format!(
            "step {}.{} has ended, and its client had all its output",
            step.task, step.number
        );
        return Err(Code::AlreadyEnded.because(detail).into());
    }
    Ok(run::conclude(context, step, end).await)
}
