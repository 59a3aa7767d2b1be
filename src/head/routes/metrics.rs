//! `GET /metrics`.

use super::Shared;
use crate::{
    head::{auth::Caller, metrics, node_views},
    model::{Code, Refusal, VERSION},
};
use axum::{http::header, response::IntoResponse};
use prometheus_client::{encoding::text, registry::Registry};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The queue, the nodes, the cards and the head, for Prometheus.
#[utoipa::path(get, path = "/metrics",
    responses((status = 200, description = "In the OpenMetrics text format", content_type = "application/openmetrics-text")))]
pub async fn metrics(head: Shared, _: Caller) -> Result<impl IntoResponse, Refusal> {
    let looked = head.events.call(|core| {
        let cluster = &core.cluster;
        let mut registry = Registry::with_prefix("labq");
        core.activity.register(&mut registry);
        let nodes: Vec<_> = cluster
            .nodes()
            .map(|state| node_views::node(cluster, state))
            .collect();
        let cards = cluster.nodes().flat_map(|state| {
            state
                .node
                .inventory
                .gpus
                .iter()
                .map(move |gpu| (state, gpu))
        });
        let cards: Vec<_> = cards
            .map(|(state, gpu)| node_views::gpu(cluster, state, gpu))
            .collect();
        Ok((registry, nodes, cards))
    });
    let (mut registry, nodes, cards) = looked.await?;
    let (unfinished, mut backlogs) = head
        .readers
        .read(|store| Ok((store.queue_counts()?, store.backlogs()?)))
        .await?;
    metrics::add_queue(&mut registry, &unfinished);
    metrics::add_nodes(&mut registry, &nodes);
    metrics::add_gpus(&mut registry, &cards);

    for (name, _) in head.current.borrow().notify.channels() {
        head.couriers.delivered_by(&name);
        backlogs.entry(name).or_default();
    }
    let undelivered = backlogs.iter().flat_map(|(channel, backlog)| {
        let labels = |state: &str| vec![("channel", channel.clone()), ("state", state.to_string())];
        [
            (labels("waiting"), backlog.waiting as f64),
            (labels("refused"), backlog.refused as f64),
        ]
    });
    metrics::add_gauge(
        &mut registry,
        "notifications",
        "Messages that are not delivered yet",
        undelivered,
    );
    registry.register(
        "notifications_delivered",
        "Messages that were accepted",
        head.couriers.delivered.clone(),
    );
    let started = (
        vec![("version", VERSION.to_string())],
        head.started_at.epoch_seconds() as f64,
    );
    metrics::add_gauge(
        &mut registry,
        "start_time_seconds",
        "When the head started, since 1970",
        [started],
    );

    let mut body = String::new();
    text::encode(&mut body, &registry)
        .map_err(|error| Code::Unavailable.because(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], body))
}
