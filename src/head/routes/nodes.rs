//! Looking at nodes and their cards, and taking them out of service.

use super::{
    Answer, Shared,
    extract::{Path, Query},
};
use crate::{
    api::{GpuList, GpuView, NodeQuery, NodeView, Nodes},
    head::{
        auth::{Caller, Onlooker},
        node_views,
    },
    model::{Code, Refusal, Withdrawal, hostlist, limits},
    wire::link::ToWorker,
};
use axum::Json;

/// Lists the nodes.
#[utoipa::path(get, path = "/api/v1/nodes", responses((status = 200, description = "All nodes", body = Nodes)))]
pub async fn list_nodes(head: Shared, _: Onlooker) -> Answer<Nodes> {
    let views = head.events.call(|core| {
        Ok(core
            .cluster
            .nodes()
            .map(|state| node_views::node(&core.cluster, state))
            .collect())
    });
    let mut nodes: Vec<NodeView> = views.await?;
    nodes.sort_by(|a, b| hostlist::natural_order(&a.name).cmp(&hostlist::natural_order(&b.name)));
    Ok(Json(Nodes { nodes }))
}

/// Lists every card, with what it is doing and for whom.
#[utoipa::path(get, path = "/api/v1/gpus", responses((status = 200, description = "All cards", body = GpuList)))]
pub async fn list_gpus(head: Shared, _: Onlooker) -> Answer<GpuList> {
    let views = head.events.call(|core| {
        let cards = core.cluster.nodes().flat_map(|state| {
            state
                .node
                .inventory
                .gpus
                .iter()
                .map(move |gpu| (state, gpu))
        });
        Ok(cards
            .map(|(state, gpu)| node_views::gpu(&core.cluster, state, gpu))
            .collect())
    });
    let mut gpus: Vec<GpuView> = views.await?;
    gpus.sort_by(|a, b| hostlist::natural_order(&a.node).cmp(&hostlist::natural_order(&b.node)));
    Ok(Json(GpuList { gpus }))
}

/// Shows a node.
#[utoipa::path(get, path = "/api/v1/nodes/{name}", params(("name" = String, Path)),
    responses((status = 200, description = "The node", body = NodeView)))]
pub async fn show_node(head: Shared, _: Caller, Path(name): Path<String>) -> Answer<NodeView> {
    head.events
        .call(move |core| {
            Ok(Json(node_views::node(
                &core.cluster,
                core.cluster.node(&name)?,
            )))
        })
        .await
}

/// `down` is `None` to put the node back.
async fn withdraw(
    head: Shared,
    caller: Caller,
    name: String,
    query: NodeQuery,
    down: Option<bool>,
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
    let changed = head.events.call(move |core| {
        let withdrawal = down.map(|down| Withdrawal {
            down,
            reason,
            by: Some(user),
            at: core.cluster.now(),
        });
        match (query.gpu, down) {
            (None, _) => core.cluster.withdraw_node(&name, withdrawal)?,
            (Some(_), Some(true)) => {
                return Err(Refusal::invalid(
                    "gpu: only a whole node can be downed; drain the card",
                ));
            }
            (Some(index), Some(false)) => core.cluster.withdraw_gpu(&name, index, withdrawal)?,
            (Some(index), None) => {
                // The worker keeps the card's record of faults.
                if core.cluster.gpu(&name, index)?.fatal_fault().is_some() {
                    let sent = core
                        .links
                        .get(&name)
                        .and_then(|link| link.send(ToWorker::ClearGpu(index)).ok());
                    sent.ok_or_else(|| {
                        Code::Unavailable.because(format!(
                            "{name} is not connected; start its worker, then clear the card"
                        ))
                    })?;
                }
                core.cluster.withdraw_gpu(&name, index, None)?;
            }
        }
        Ok(Json(node_views::node(
            &core.cluster,
            core.cluster.node(&name)?,
        )))
    });
    changed.await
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
    withdraw(head, caller, name, query, Some(false)).await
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
    withdraw(head, caller, name, query, Some(true)).await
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
    withdraw(head, caller, name, query, None).await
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
    let removed = head.events.call(move |core| {
        let view = node_views::node(&core.cluster, core.cluster.node(&name)?);
        core.cluster.remove_node(&name)?;
        core.links.remove(&name);
        core.write(|store, _| store.revoke_node(&name))
            .map(|()| Json(view))
    });
    removed
        .await
        .inspect(|node| head.seats.close_by_node(&node.name))
}
