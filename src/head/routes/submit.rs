//! `POST /api/v1/jobs`.

use super::{
    extract::{self, Shared},
    submission::{self, Checked},
};
use crate::{
    api::{IDEMPOTENCY_KEY, TestSubmission},
    cluster::Submission,
    explain,
    head::{Head, auth::Caller, commands::Submit, fair_queue},
    model::{Actor, IdempotencyKey, Refusal},
    options::Draft,
    scheduler,
    store::{blob, digest},
};
use axum::{
    Json,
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
    query: RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let query = query.0.unwrap_or_default();
    // The body is kept to the end, where it counts against its sender for the copies that are made of it.
    let body = extract::bytes(body).await?;
    let parsing = fair_queue::compute({
        let head = head.0.clone();
        let caller = caller.clone();
        let body = body.clone();
        move || parse(&head, &caller, &query, &headers, &body)
    });
    let Parsed {
        mut submission,
        mut notices,
        test_only,
    } = parsing.await?;
    let actor = caller.actor;
    notices.extend(
        head.config
            .borrow()
            .notify
            .objection(&actor.user, &submission.request),
    );
    if test_only {
        return Ok(Json(test(&head, actor, submission, notices).await?).into_response());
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
        Json(submitted),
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
    query: &str,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Parsed, Refusal> {
    let key = idempotency_key(headers)?;
    let key = key.map(|key| IdempotencyKey {
        key,
        fingerprint: digest(&[query.as_bytes(), b"\n", body].concat()),
    });
    let Checked {
        draft,
        script,
        environment,
        names_time_limit,
    } = submission::check(head, &caller.actor.user, query, headers, body)?;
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
