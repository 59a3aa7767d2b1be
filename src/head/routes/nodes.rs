//! Looking at nodes and their cards, and taking them out of service.

use super::extract::{Answer, Path, Query, Shared};
use crate::{
    api::{GpuList, NodeQuery, NodeView, Nodes},
    cluster::{Command, Service},
    head::{
        auth::{Caller, MaybeCaller},
        commands::RemoveNode,
        fair_queue, views,
    },
    model::{Refusal, limits},
};
use axum::Json;

/// Lists the nodes.
#[utoipa::path(get, path = "/api/v1/nodes", responses((status = 200, description = "All nodes", body = Nodes)))]
pub async fn list_nodes(head: Shared, _: MaybeCaller) -> Answer<Nodes> {
    Ok(Json(Nodes {
        nodes: views::all_nodes(&head.event_loop.cluster().await?),
    }))
}

/// Lists every card, with what it is doing and for whom.
#[utoipa::path(get, path = "/api/v1/gpus", responses((status = 200, description = "All cards", body = GpuList)))]
pub async fn list_gpus(head: Shared, _: MaybeCaller) -> Answer<GpuList> {
    let cluster = head.event_loop.cluster().await?;
    let gpus = fair_queue::forecast(move || views::all_gpus(&cluster)).await?;
    Ok(Json(GpuList { gpus }))
}

/// Shows a node.
#[utoipa::path(get, path = "/api/v1/nodes/{name}", params(("name" = String, Path)),
    responses((status = 200, description = "The node", body = NodeView)))]
pub async fn show_node(head: Shared, _: Caller, Path(name): Path<String>) -> Answer<NodeView> {
    view_of(&head, &name).await
}

async fn view_of(head: &Shared, name: &str) -> Answer<NodeView> {
    let cluster = head.event_loop.cluster().await?;
    Ok(Json(views::node(&cluster, cluster.node(name)?)))
}

async fn set_service(
    head: Shared,
    caller: Caller,
    name: String,
    query: NodeQuery,
    service: Service,
) -> Answer<NodeView> {
    caller.require_admin_of(&name)?;
    let user = caller.actor.user;
    let reason = query.reason.unwrap_or_else(|| format!("by {user}"));
    if reason.len() > limits::LABEL_BYTES || reason.contains(char::is_control) {
        return Err(Refusal::invalid(format!(
            "reason: give one line of at most {} bytes",
            limits::LABEL_BYTES
        )));
    }
    let command = Command::SetService {
        node: name.clone(),
        gpu: query.gpu,
        service,
        by: user,
        reason,
    };
    head.event_loop.send(command).await?;
    view_of(&head, &name).await
}

/// Gives a node or one card no new work, and lets its jobs finish. For admins, and for root on that node.
#[utoipa::path(post, path = "/api/v1/nodes/{name}/drain", params(("name" = String, Path), NodeQuery),
    responses((status = 200, description = "The node", body = NodeView)))]
pub async fn drain(
    head: Shared,
    caller: Caller,
    Path(name): Path<String>,
    Query(query): Query<NodeQuery>,
) -> Answer<NodeView> {
    set_service(head, caller, name, query, Service::Drain).await
}

/// Gives up on a node: its jobs end as NODE_FAIL and are requeued.
#[utoipa::path(post, path = "/api/v1/nodes/{name}/down", params(("name" = String, Path), NodeQuery),
    responses((status = 200, description = "The node", body = NodeView)))]
pub async fn down(
    head: Shared,
    caller: Caller,
    Path(name): Path<String>,
    Query(query): Query<NodeQuery>,
) -> Answer<NodeView> {
    set_service(head, caller, name, query, Service::Down).await
}

/// Puts a node or one card back into service. A sick card is cleared, and a missing one forgotten.
#[utoipa::path(post, path = "/api/v1/nodes/{name}/resume", params(("name" = String, Path), NodeQuery),
    responses((status = 200, description = "The node", body = NodeView)))]
pub async fn resume(
    head: Shared,
    caller: Caller,
    Path(name): Path<String>,
    Query(query): Query<NodeQuery>,
) -> Answer<NodeView> {
    set_service(head, caller, name, query, Service::Resume).await
}

/// Forgets a node that runs nothing, and revokes its credential.
#[utoipa::path(delete, path = "/api/v1/nodes/{name}", params(("name" = String, Path)),
    responses((status = 200, description = "The node as it was", body = NodeView)))]
pub async fn remove_node(
    head: Shared,
    caller: Caller,
    Path(name): Path<String>,
) -> Answer<NodeView> {
    caller.require_admin_of(&name)?;
    let removed = head.event_loop.send(RemoveNode(name)).await?;
    head.connections.close_by_node(&removed.name);
    Ok(Json(removed))
}
