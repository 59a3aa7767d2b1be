//! The queue's order and its reasons, fair share, reservations, temporary rules, and reloading the rules.

use super::extract::{self, Answer, Path, Query, Shared};
use crate::{
    api::{
        FairShares, MadeReservation, MadeRule, NewReservation, NewRule, OutlineQuery,
        QueuePosition, Reloaded, Why,
    },
    cluster::Command,
    explain,
    head::{auth::Caller, fair_queue, reload, unknown_users, views},
    model::{IndexSet, Reason, Refusal, Reservation, RuleKind, Selector, TemporaryRule, hostlist},
    options, scheduler, sys,
};
use axum::{Json, body::Body};

/// Says why a job waits: what is short on each node, who is ahead, when it may start, and what would start now.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/why", params(("id" = String, Path)), responses((status = 200, description = "The reasons", body = Why)))]
pub async fn why(head: Shared, _: Caller, Path(id): Path<Selector>) -> Answer<Why> {
    let found = head.readers.read(move |store| {
        let (job, tasks) = views::find(store, &id)?;
        let indices: Option<IndexSet> = tasks.as_ref().map(|tasks| {
            tasks
                .iter()
                .flat_map(|task| &task.indices)
                .flat_map(IndexSet::iter)
                .collect()
        });
        let task = tasks
            .and_then(|tasks| tasks.into_iter().next())
            .or(store.typical_task(&job)?)
            .ok_or_else(|| Refusal::no_job(&id))?;
        Ok((
            id.indices.or(indices).filter(|indices| !indices.is_empty()),
            task,
        ))
    });
    let (indices, task) = found.await?;
    let job = task.job;
    let cluster = head.event_loop.cluster().await?;
    let unfinished =
        fair_queue::forecast(move || explain::why(&cluster, job, indices.as_ref())).await?;
    let reason = task
        .end
        .as_ref()
        .map(|end| Reason::new("None", end.cause.to_string()));
    Ok(Json(unfinished.unwrap_or(Why::briefly(&task, reason))))
}

/// Lists the tasks that wait only for their turn, in order, with their expected starts.
#[utoipa::path(get, path = "/api/v1/standings", responses((status = 200, description = "Up to some 10,000", body = Vec<QueuePosition>)))]
pub async fn standings(head: Shared, _: Caller) -> Answer<Vec<QueuePosition>> {
    let cluster = head.event_loop.cluster().await?;
    fair_queue::forecast(move || Json(scheduler::queue_positions(cluster.view()))).await
}

/// Lists each user's recent use, weight, limits and budget.
#[utoipa::path(get, path = "/api/v1/shares", responses((status = 200, description = "Users and accounts", body = FairShares)))]
pub async fn shares(head: Shared, _: Caller) -> Answer<FairShares> {
    let cluster = head.event_loop.cluster().await?;
    fair_queue::compute(move || Ok(Json(scheduler::fair_shares(cluster.view())))).await
}

/// Lists the reservations that have not ended.
#[utoipa::path(get, path = "/api/v1/reservations", responses((status = 200, description = "By name", body = Vec<Reservation>)))]
pub async fn reservations(head: Shared, _: Caller) -> Answer<Vec<Reservation>> {
    let cluster = head.event_loop.cluster().await?;
    Ok(Json(cluster.reservations().cloned().collect()))
}

/// Sets nodes or cards aside. Jobs that already run there run on. For admins.
#[utoipa::path(put, path = "/api/v1/reservations/{name}", params(("name" = String, Path)), request_body = NewReservation, responses((status = 200, description = "The reservation", body = MadeReservation)))]
pub async fn reserve(
    head: Shared,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Answer<MadeReservation> {
    caller.require_admin("reserve hardware")?;
    let NewReservation {
        nodes,
        gpu_count,
        gpus,
        users,
        from,
        until,
    } = extract::json(&extract::bytes(body).await?)?;
    let nodes =
        hostlist::expand(&nodes).map_err(|why| Refusal::invalid(format!("nodes: {why}")))?;
    let count_text = gpu_count.map(|count| count.as_str().map_or(count.to_string(), String::from));
    let gpu_count =
        count_text.map(|text| options::parse_gpus(&text)?.ok_or("give 1 or more".to_string()));
    let gpu_count = gpu_count
        .transpose()
        .map_err(|why| Refusal::invalid(format!("gpu_count: {why}")))?;
    let from = from.unwrap_or_else(sys::now);
    let reservation = Reservation {
        name,
        nodes,
        gpu_count,
        gpus,
        users,
        from,
        until,
        by: caller.actor.user,
    };
    head.event_loop
        .send(Command::Reserve(reservation.clone()))
        .await?;
    let notices = unknown_users::notices(&head, &reservation.users).await;
    Ok(Json(MadeReservation {
        reservation,
        notices,
    }))
}

/// Ends a reservation. For admins.
#[utoipa::path(delete, path = "/api/v1/reservations/{name}", params(("name" = String, Path)), responses((status = 200, description = "The reservation as it was", body = Reservation)))]
pub async fn unreserve(
    head: Shared,
    caller: Caller,
    Path(name): Path<String>,
) -> Answer<Option<Reservation>> {
    caller.require_admin("end a reservation")?;
    Ok(Json(
        head.event_loop
            .send(Command::Unreserve(name))
            .await?
            .reservation,
    ))
}

/// Boosts all of a user's jobs, or gives the user other limits, until a time. It replaces their earlier rule of that kind.
/// For admins.
#[utoipa::path(put, path = "/api/v1/rules/{user}/{kind}", params(("user" = String, Path), ("kind" = RuleKind, Path)),
    request_body = NewRule, responses((status = 200, description = "The rule", body = MadeRule)))]
pub async fn set_rule(
    head: Shared,
    caller: Caller,
    Path((user, kind)): Path<(String, RuleKind)>,
    body: Body,
) -> Answer<MadeRule> {
    caller.require_admin("boost or limit a user")?;
    let NewRule { max, until } = extract::json(&extract::bytes(body).await?)?;
    let rule = TemporaryRule {
        user,
        kind,
        max,
        until,
        by: caller.actor.user,
    };
    head.event_loop
        .send(Command::SetTemporaryRule(rule.clone()))
        .await?;
    let notices = unknown_users::notices(&head, [&rule.user]).await;
    Ok(Json(MadeRule { rule, notices }))
}

/// Ends a user's boost or temporary limit. For admins.
#[utoipa::path(delete, path = "/api/v1/rules/{user}/{kind}", params(("user" = String, Path), ("kind" = RuleKind, Path)),
    responses((status = 200, description = "The rule as it was", body = TemporaryRule)))]
pub async fn end_rule(
    head: Shared,
    caller: Caller,
    Path((user, kind)): Path<(String, RuleKind)>,
) -> Answer<Option<TemporaryRule>> {
    caller.require_admin("end a user's boost or limit")?;
    let applied = head
        .event_loop
        .send(Command::EndTemporaryRule { user, kind });
    Ok(Json(applied.await?.rule))
}

/// Reads the configuration file again. A bad one changes nothing. For admins.
#[utoipa::path(post, path = "/api/v1/reload", responses((status = 200, description = "It is in force", body = Reloaded)))]
pub async fn reload(head: Shared, caller: Caller) -> Answer<Reloaded> {
    caller.require_admin("reload the configuration")?;
    reload::reload(&head).await.map(Json)
}

/// Lists the id and name of each unfinished job. Those in one group are one user's, and wait for the same resources and
/// the same reason, so a client need look up only one of each group.
#[utoipa::path(get, path = "/api/v1/outline", params(OutlineQuery),
    responses((status = 200, description = "The groups, in no order, of pairs such as [12, \"train\"]",
        body = Vec<Vec<Vec<serde_json::Value>>>)))]
pub async fn outline(
    head: Shared,
    _: Caller,
    Query(query): Query<OutlineQuery>,
) -> Answer<Vec<Vec<(u64, String)>>> {
    let cluster = head.event_loop.cluster().await?;
    fair_queue::compute(move || {
        Ok(Json(scheduler::outline(
            cluster.view(),
            query.user.as_deref(),
        )))
    })
    .await
}
