//! Changing jobs.

use super::{
    extract::{self, Answer, Path, Query, Shared},
    plain_text::Wanted,
    submission_call,
};
use crate::{
    api::{ActionQuery, Affected, FROM_ATTEMPT},
    cluster::{Action, Applied, Command},
    explain,
    head::{Head, auth::Caller, views},
    model::{Code, Refusal, Request, Selector, signals},
    options::RequestEdit,
    terminal::job_table,
};
use axum::{Json, body::Body, http::HeaderMap, response::Response};
use std::time::{Duration, Instant};

const TIME_TO_RECONNECT: Duration = Duration::from_secs(3);

async fn act(
    head: Shared,
    caller: Caller,
    selector: Selector,
    query: ActionQuery,
    action: Action,
) -> Answer<Affected> {
    let is_signal = matches!(action, Action::Signal { .. });
    let misplaced = [
        (
            "hold",
            query.hold.is_some() && !matches!(action, Action::Requeue { .. }),
        ),
        (
            "for_owner",
            query.for_owner.is_some() && !matches!(action, Action::Hold { .. }),
        ),
        ("signal", query.signal.is_some() && !is_signal),
        ("target", query.target.is_some() && !is_signal),
    ];
    if let Some((name, _)) = misplaced.iter().find(|(_, given)| *given) {
        return Err(Refusal::invalid(format!(
            "{name}: it belongs to another action; remove it"
        )));
    }
    let states = super::extract::parse_states(query.state.as_deref())?;
    let applied = once_nodes_answer(
        &head,
        Command::Control {
            actor: caller.actor,
            selector,
            states,
            action,
        },
    )
    .await?;
    Ok(Json(Affected {
        tasks: applied.tasks,
        notices: Vec::new(),
    }))
}

/// For a command that is refused while a node is away. After a restart of the head, every node is for a moment.
pub async fn once_nodes_answer(head: &Head, command: Command) -> Result<Applied, Refusal> {
    let give_up_at = Instant::now() + TIME_TO_RECONNECT;
    loop {
        match head.event_loop.send(command.clone()).await {
            Err(refusal) if refusal.code == Code::Unavailable && Instant::now() < give_up_at => {
                tokio::time::sleep(TIME_TO_RECONNECT / 16).await;
            }
            answer => return answer,
        }
    }
}

/// Cancels a job or some of its tasks: TERM, a grace period, then KILL.
#[utoipa::path(delete, path = "/api/v1/jobs/{id}", params(("id" = String, Path), ActionQuery),
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn cancel(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<ActionQuery>,
    wanted: Wanted,
) -> Result<Response, Refusal> {
    let Json(affected) = act(head, caller, id.clone(), query, Action::Cancel).await?;
    Ok(wanted.reply(&affected, |affected| {
        job_table::changed("Cancelled", &id, affected.tasks) + "\n"
    }))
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
///
/// A job that requeues itself sends the header `labq-attempt: $LABQ_JOB_ID.$LABQ_JOB_ATTEMPT`.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/requeue", params(("id" = String, Path), ActionQuery),
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn requeue(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<ActionQuery>,
    headers: HeaderMap,
) -> Answer<Affected> {
    let hold = query.hold == Some(true);
    let from = headers
        .get(FROM_ATTEMPT)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    act(head, caller, id, query, Action::Requeue { hold, from }).await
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

/// Changes job options, named as at submission.
///
/// A running task takes only a new time limit, deadline, name, label, mail option, `requeue` or `retries`.
#[utoipa::path(patch, path = "/api/v1/jobs/{id}", params(("id" = String, Path)), request_body = BTreeMap<String, Object>,
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn update(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    body: Body,
) -> Answer<Affected> {
    let fields: serde_json::Map<_, _> = extract::json(&extract::bytes(body).await?)?;
    let summary = fields
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect::<Vec<_>>()
        .join(" ");
    let settings = submission_call::field_settings(fields)?;
    let selector = id.clone();
    let (job, _) = head
        .readers
        .read(move |store| views::find(store, &selector))
        .await?;
    let edit = RequestEdit::new(
        settings,
        &job.user,
        crate::sys::now(),
        jiff::tz::TimeZone::system,
    )?;
    let mut notices = edit.notices.clone();
    if edit.changes_mail() {
        let mail_user = edit
            .named
            .mail_user
            .clone()
            .or(job.request.mail_user.clone());
        let request = Request {
            mail_user,
            ..edit.named.clone()
        };
        notices.extend(head.config.borrow().notify.objection(&job.user, &request));
    }
    let summary = format!("{summary:.1000}");
    let command = Command::Update {
        actor: caller.actor,
        selector: id,
        edit: edit.into(),
        summary,
    };
    let applied = once_nodes_answer(&head, command).await?;
    notices.extend(explain::update_notices(&applied));
    Ok(Json(Affected {
        tasks: applied.tasks,
        notices,
    }))
}
