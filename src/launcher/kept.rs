//! The client's side of a kept job. The head starts its command, so a client only ever attaches to it.

use super::{
    Context, InteractiveJob, RelayOptions,
    relay_options::InputSource,
    run,
    session::{self, SessionEnd},
    streams::FileNames,
    waiting,
};
use crate::{
    api::NewJob,
    client::{Error, Patience},
    model::{Code, KEPT_STEP, Selector},
    wire::step_stream::Role,
};

/// Returns the exit status, and the job's id.
pub async fn in_kept_job(
    context: &Context,
    job: &NewJob,
    immediate: Option<u32>,
) -> Result<(u8, Selector), Error> {
    let submitted = InteractiveJob::submit(context, job, immediate).await?;
    let id = &submitted.id;
    context.inform(&format!(
        "job {id} keeps running when you disconnect. Press Ctrl-\\ to disconnect, and run `labq attach {id}` to reconnect"
    ));
    let status = match submitted.await_start(context).await {
        Ok(Err(status)) => status,
        Err(error) if error.code() != Code::AlreadyEnded => return Err(error),
        _ => attach_as(context, id, Role::Own).await?,
    };
    Ok((status, submitted.id))
}

/// Waits for the job if need be. Of one that has ended unattended, it prints the last output.
pub async fn attach_to_kept_job(context: &Context, id: &Selector) -> Result<u8, Error> {
    attach_as(context, id, Role::TakeOver).await
}

async fn attach_as(context: &Context, id: &Selector, role: Role) -> Result<u8, Error> {
    let client = context.client.with_patience(Patience::Endless);
    loop {
        let find = async {
            let job = match waiting::until_started(context, id, None).await {
                Err(ended) if ended.code() == Code::AlreadyEnded => Some(client.job(id).await?)
                    .filter(|job| job.starts > 0)
                    .ok_or(ended)?,
                started => started?.job,
            };
            let step = client.step(id, KEPT_STEP, Some(job.starts), None).await?;
            Ok::<_, Error>((job, step))
        };
        let (job, step) = match context.signals.unless_interrupted(find).await {
            Ok(found) => found?,
            Err(status) => return Ok(status),
        };
        let relay = RelayOptions {
            source: InputSource::Stdin,
            ..RelayOptions::default()
        };
        let files = FileNames {
            job: &job,
            folder: ".",
            append: true,
        };
        let end = session::relay_step(context, &step, role, &relay, &files).await?;
        if !matches!(
            end,
            SessionEnd::Ended {
                was_heard: false,
                ..
            }
        ) {
            return Ok(run::report_end(context, &step, end).await);
        }
        if !waiting::is_requeued(context, id, job.starts).await? {
            let why = waiting::describe_end(&client.job(id).await?);
            return Err(Code::AlreadyEnded.because(why).into());
        }
    }
}
