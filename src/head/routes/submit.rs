//! Submitting and resubmitting jobs.

use super::{
    extract::{self, Path, Shared},
    plain_text::{self, Wanted},
    resubmission,
    submission::{self, Checked},
    submission_call,
};
use crate::{
    api::{IDEMPOTENCY_KEY, TestSubmission},
    cluster::Submission,
    explain,
    head::{Head, auth::Caller, commands::Submit, fair_queue},
    model::{Actor, IdempotencyKey, Refusal, Selector},
    options::Draft,
    scheduler,
    store::{Store, blob, digest},
    terminal::job_table,
};
use axum::{
    body::Body,
    extract::RawQuery,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};

/// Submits a job.
///
/// The body is JSON or the script itself. Any job option may be a query parameter, such as `?gpus=1&chdir=/data`.
#[utoipa::path(post, path = "/api/v1/jobs",
    params(("Idempotency-Key" = Option<String>, Header, description = "Repeating a call with the same key submits once")),
    request_body(content((crate::api::NewJob = "application/json"), (String = "text/plain"))),
    responses(
        (status = 201, description = "The job is on disk", body = crate::api::Submitted),
        (status = 200, description = "With `test_only`: where it would run", body = TestSubmission)))]
pub async fn submit(
    head: Shared,
    caller: Caller,
    wanted: Wanted,
    query: RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    take_in(head, caller, wanted, None, query, headers, body).await
}

/// Submits a job again, with its stored script, arguments, folder and environment. For its owner alone.
///
/// Job options, as query parameters or JSON fields, override the job's. `failed=true` takes only the tasks that failed.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/resubmit", params(("id" = String, Path), ("failed" = Option<bool>, Query)),
    request_body(content = Option<crate::api::NewJob>),
    responses((status = 201, description = "The new job is on disk", body = crate::api::Submitted)))]
pub async fn resubmit(
    head: Shared,
    caller: Caller,
    wanted: Wanted,
    Path(id): Path<Selector>,
    query: RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    take_in(head, caller, wanted, Some(id), query, headers, body).await
}

async fn take_in(
    head: Shared,
    caller: Caller,
    wanted: Wanted,
    earlier: Option<Selector>,
    query: RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let query = query.0.unwrap_or_default();
    // The body is kept to the end, where it counts against its sender for the copies that are made of it.
    let body = extract::bytes(body).await?;
    let (shared, sender, bytes) = (head.0.clone(), caller.clone(), body.clone());
    let parsed = match earlier {
        None => {
            fair_queue::compute(move || parse(&shared, &sender, None, &query, &headers, &bytes))
                .await
        }
        Some(id) => {
            head.readers
                .read(move |store| {
                    parse(
                        &shared,
                        &sender,
                        Some((store, &id)),
                        &query,
                        &headers,
                        &bytes,
                    )
                })
                .await
        }
    };
    let Parsed {
        mut submission,
        mut notices,
        test_only,
    } = parsed?;
    let actor = caller.actor;
    notices.extend(
        head.config
            .borrow()
            .notify
            .objection(&actor.user, &submission.request),
    );
    if test_only {
        let test = test(&head, actor, submission, notices).await?;
        return Ok(wanted.reply(&test, |test| {
            plain_text::notices(&test.notices) + "The job is valid. Nothing was submitted.\n"
        }));
    }
    submission.unfit_nodes = head
        .preflight
        .unfit_nodes(
            &head.event_loop,
            &head.streams,
            &actor.user,
            &submission.request,
        )
        .await;
    let mut submitted = head.event_loop.send(Submit { actor, submission }).await?;
    submitted.notices.splice(..0, notices);
    let location = format!("/api/v1/jobs/{}", submitted.job.id);
    Ok((
        StatusCode::CREATED,
        [(header::LOCATION, location)],
        wanted.reply(&submitted, |new| {
            format!(
                "{}{}\n",
                plain_text::notices(&new.notices),
                job_table::submitted(&new.job)
            )
        }),
    )
        .into_response())
}

struct Parsed {
    submission: Box<Submission>,
    notices: Vec<String>,
    test_only: bool,
}

fn parse(
    head: &Head,
    caller: &Caller,
    earlier: Option<(&Store, &Selector)>,
    query: &str,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Parsed, Refusal> {
    let key = idempotency_key(headers)?;
    let target = earlier.map(|(_, id)| format!("{id}\n")).unwrap_or_default();
    let key = key.map(|key| IdempotencyKey {
        key,
        fingerprint: digest(&[target.as_bytes(), query.as_bytes(), b"\n", body].concat()),
    });
    let user = &caller.actor.user;
    let call = submission_call::read(query, headers, body)?;
    let earlier = earlier.map(|(store, id)| resubmission::find(store, user, id, call.only_failed));
    let Checked {
        sweep,
        draft,
        script,
        environment,
        names_time_limit,
    } = submission::check(head, user, call, earlier.transpose()?)?;
    let Draft {
        mut request,
        notices,
        test_only,
        ..
    } = draft;
    if request.interactive {
        request.relay = caller.relay.clone();
    }
    let submission = Submission {
        request,
        script: blob(script),
        environment: environment.map(blob),
        sweep,
        key,
        unfit_nodes: Vec::new(),
        names_time_limit,
    };
    Ok(Parsed {
        submission: submission.into(),
        notices,
        test_only,
    })
}

/// Says where and when the job would run, and changes nothing.
async fn test(
    head: &Head,
    actor: Actor,
    submission: Box<Submission>,
    mut notices: Vec<String>,
) -> Result<TestSubmission, Refusal> {
    let cluster = head.event_loop.cluster().await?;
    let copy = cluster.clone();
    let job = head
        .readers
        .read(move |store| Ok(copy.check_submission(&actor, &submission, store)?))
        .await?;
    notices.extend(explain::split_notice(&job.request.resources));
    let forecast =
        fair_queue::forecast(move || scheduler::test_forecast(cluster.view(), job)).await?;
    Ok(TestSubmission {
        partition: forecast.placement.partition,
        allocation: forecast.placement.allocation,
        at_once: forecast.at_once,
        start: forecast.start,
        notices,
    })
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, Refusal> {
    let key = |value: &header::HeaderValue| {
        value
            .to_str()
            .ok()
            .filter(|key| (1..=255).contains(&key.len()))
            .map(str::to_string)
    };
    let wrong =
        || Refusal::invalid("Idempotency-Key: use 1 to 255 ASCII characters, such as a UUID");
    headers
        .get(IDEMPOTENCY_KEY)
        .map(|value| key(value).ok_or_else(wrong))
        .transpose()
}
