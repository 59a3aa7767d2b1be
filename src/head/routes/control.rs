//! Changing jobs.

use super::{
    Answer, Shared,
    extract::{self, Path, Query},
    jobs, submit,
};
use crate::{
    cluster::{Action, Selection},
    head::{auth::Caller, views},
    model::{Code, Refusal, Request, Selector, limits, signals},
    options::{Draft, Effect},
    protocol::api::{ActionQuery, Affected},
};
use axum::{Json, body::Body};

/// Options that only mean something at submission.
const FIXED: [&str; 9] =
    ["snapshot", "array", "hold", "wrap", "export", "get-user-env", "clusters", "test-only", "umask"];

async fn act(head: Shared, caller: Caller, selector: Selector, query: ActionQuery, action: Action) -> Answer<Affected> {
    let is_signal = matches!(action, Action::Signal { .. });
    let misplaced = [
        ("hold", query.hold.is_some() && !matches!(action, Action::Requeue { .. })),
        ("for_owner", query.for_owner.is_some() && !matches!(action, Action::Hold { .. })),
        ("signal", query.signal.is_some() && !is_signal),
        ("target", query.target.is_some() && !is_signal),
    ];
    if let Some((name, _)) = misplaced.iter().find(|(_, given)| *given) {
        return Err(Refusal::invalid(format!("{name}: it belongs to another action; remove it")));
    }
    let selection = Selection { selector, states: jobs::parse_states(query.state.as_deref())? };
    let tasks = head.events.call(move |core| {
        if let Action::Requeue { .. } = action {
            let (job, _) = views::find(&core.store, &selection.selector)?;
            if job.request.interactive {
                let detail = format!("job {} is interactive, and has no script to run again; start a new one", job.id);
                return Err(Code::Conflict.because(detail));
            }
            for digest in job.environment.iter().chain([&job.script]) {
                core.store.blob(digest)?.ok_or_else(|| jobs::expired(&selection.selector))?;
            }
        }
        core.cluster.control(&caller.actor, &selection, action, &core.store)
    });
    Ok(Json(Affected { tasks: tasks.await?, notices: Vec::new() }))
}

/// Cancels a job or some of its tasks: TERM, a grace period, then KILL.
#[utoipa::path(delete, path = "/api/v1/jobs/{id}", params(("id" = String, Path), ActionQuery),
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn cancel(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<ActionQuery>,
) -> Answer<Affected> {
    act(head, caller, id, query, Action::Cancel).await
}

/// Keeps tasks from starting. A running task runs on, and is held if it is requeued.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/hold", params(("id" = String, Path), ActionQuery),
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn hold(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<ActionQuery>,
) -> Answer<Affected> {
    let for_owner = query.for_owner == Some(true);
    act(head, caller, id, query, Action::Hold { for_owner }).await
}

/// Undoes a hold.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/release", params(("id" = String, Path), ActionQuery),
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn release(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<ActionQuery>,
) -> Answer<Affected> {
    act(head, caller, id, query, Action::Release).await
}

/// Puts running or finished tasks back into the queue.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/requeue", params(("id" = String, Path), ActionQuery),
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn requeue(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<ActionQuery>,
) -> Answer<Affected> {
    let hold = query.hold == Some(true);
    act(head, caller, id, query, Action::Requeue { hold }).await
}

/// Sends a signal to running tasks.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/signal", params(("id" = String, Path), ActionQuery),
    responses((status = 200, description = "Sent", body = Affected)))]
pub async fn signal(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<ActionQuery>,
) -> Answer<Affected> {
    let signal = signals::parse(query.signal.as_deref().unwrap_or_default())
        .map_err(|why| Refusal::invalid(format!("signal: {why}")))?;
    let target = query.target.unwrap_or_default();
    act(head, caller, id, query, Action::Signal { signal, target }).await
}

/// Changes job options, named as at submission, or an array's `throttle`.
///
/// A running task takes a new time limit, name or label, and keeps its resources.
#[utoipa::path(patch, path = "/api/v1/jobs/{id}", params(("id" = String, Path)), request_body = BTreeMap<String, Object>,
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn update(head: Shared, caller: Caller, Path(id): Path<Selector>, body: Body) -> Answer<Affected> {
    let mut fields: serde_json::Map<_, _> = extract::json(&extract::bytes(body).await?)?;
    let summary = fields.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ");
    let wrong = || Refusal::invalid("throttle: give a whole number, or 0 for none");
    let count =
        |value: serde_json::Value| value.as_u64().and_then(|n| u32::try_from(n).ok()).filter(|&n| n <= limits::COUNT);
    let throttle = fields.remove("throttle").map(|value| count(value).ok_or_else(wrong)).transpose()?;
    let settings = submit::field_settings(fields)?;
    let fixed =
        settings.iter().find(|s| FIXED.contains(&s.option.long) || matches!(s.option.effect, Effect::Command(_)));
    if let Some(setting) = fixed {
        return Err(Refusal::invalid(format!("{setting}: it is fixed at submission; submit the job again")));
    }
    let mut draft = Draft::new(crate::protocol::now(), jiff::tz::TimeZone::system);
    draft.apply_all(&settings)?;
    if settings.iter().any(|setting| setting.option.long.starts_with("mail-")) {
        let (selector, change) = (id.clone(), draft.request.clone());
        let (job, _) = head.readers.read(move |store| views::find(store, &selector)).await?;
        let request = Request { mail_user: change.mail_user.clone().or(job.request.mail_user.clone()), ..change };
        draft.notices.extend(head.current.borrow().notify.objection(&job.user, &request));
    }
    let change = move |request: &Request| {
        let mut draft = Draft::new(crate::protocol::now(), jiff::tz::TimeZone::system);
        draft.request = request.clone();
        draft.request.throttle = throttle.map_or(request.throttle, |most| Some(most).filter(|&most| most > 0));
        draft.apply_all(&settings).and_then(|()| draft.finish()).map(|()| draft.request)
    };
    let tasks = head
        .events
        .call(move |core| core.cluster.update(&caller.actor, &id, &change, &format!("{summary:.1000}"), &core.store));
    Ok(Json(Affected { tasks: tasks.await?, notices: draft.notices }))
}
