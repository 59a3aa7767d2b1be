//! The queue's order and its reasons, fair share, reservations, and reloading the rules.

use super::{
    Answer, Shared,
    extract::{self, Path, Query},
};
use crate::{
    api::{FairShares, NewReservation, OutlineQuery, QueuePosition, Reloaded, Why},
    head::{auth::Caller, views},
    model::{IndexSet, Reason, Refusal, Reservation, Selector, hostlist},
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
    let unfinished = head
        .events
        .call(move |core| Ok(core.cluster.why(job, indices.as_ref())))
        .await?;
    let reason = task
        .end
        .as_ref()
        .map(|end| Reason::new("None", end.cause.clone()));
    Ok(Json(unfinished.unwrap_or(Why::briefly(&task, reason))))
}

/// Lists the tasks that wait only for their turn, in order, with their expected starts.
#[utoipa::path(get, path = "/api/v1/standings", responses((status = 200, description = "Up to some 10,000", body = Vec<QueuePosition>)))]
pub async fn standings(head: Shared, _: Caller) -> Answer<Vec<QueuePosition>> {
    head.events
        .call(|core| Ok(Json(core.cluster.standings())))
        .await
}

/// Lists each user's recent use, weight, limits and budget.
#[utoipa::path(get, path = "/api/v1/shares", responses((status = 200, description = "Users and accounts", body = FairShares)))]
pub async fn shares(head: Shared, _: Caller) -> Answer<FairShares> {
    head.events
        .call(|core| Ok(Json(core.cluster.shares())))
        .await
}

/// Lists the reservations that have not ended.
#[utoipa::path(get, path = "/api/v1/reservations", responses((status = 200, description = "By name", body = Vec<Reservation>)))]
pub async fn reservations(head: Shared, _: Caller) -> Answer<Vec<Reservation>> {
    head.events
        .call(|core| Ok(Json(core.cluster.reservations().cloned().collect())))
        .await
}

/// Sets nodes or cards aside. Jobs that already run there run on. For admins.
#[utoipa::path(put, path = "/api/v1/reservations/{name}", params(("name" = String, Path)), request_body = NewReservation, responses((status = 200, description = "The reservation", body = Reservation)))]
pub async fn reserve(
    head: Shared,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Answer<Reservation> {
    caller.require_admin("reserve hardware")?;
    let NewReservation {
        nodes,
        gpus,
        users,
        from,
        until,
    } = extract::json(&extract::bytes(body).await?)?;
    let nodes =
        hostlist::expand(&nodes).map_err(|why| Refusal::invalid(format!("nodes: {why}")))?;
    let made = head.events.call(move |core| {
        let from = from.unwrap_or(core.cluster.now());
        let reservation = Reservation {
            name,
            nodes,
            gpus,
            users,
            from,
            until,
            by: caller.actor.user,
        };
        core.cluster
            .reserve(reservation.clone())
            .map(|()| Json(reservation))
    });
    made.await
}

/// Ends a reservation. For admins.
#[utoipa::path(delete, path = "/api/v1/reservations/{name}", params(("name" = String, Path)), responses((status = 200, description = "The reservation as it was", body = Reservation)))]
pub async fn unreserve(
    head: Shared,
    caller: Caller,
    Path(name): Path<String>,
) -> Answer<Reservation> {
    caller.require_admin("end a reservation")?;
    head.events
        .call(move |core| core.cluster.unreserve(&name).map(Json))
        .await
}

/// Reads the configuration file again. A bad one changes nothing. For admins.
#[utoipa::path(post, path = "/api/v1/reload", responses((status = 200, description = "It is in force", body = Reloaded)))]
pub async fn reload(head: Shared, caller: Caller) -> Answer<Reloaded> {
    caller.require_admin("reload the configuration")?;
    head.reload().await.map(Json)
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
    head.events
        .call(move |core| Ok(Json(core.cluster.outline(query.user.as_deref()))))
        .await
}
