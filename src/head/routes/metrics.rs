//! `GET /metrics`.

use super::extract::Shared;
use crate::head::fair_queue;
use crate::{
    head::{auth::Caller, metrics, views},
    model::{Code, Refusal, VERSION},
};
use axum::{http::header, response::IntoResponse};
use prometheus_client::{encoding::text, registry::Registry};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The queue, the nodes, the cards and the head, for Prometheus.
#[utoipa::path(get, path = "/metrics",
    responses((status = 200, description = "In the OpenMetrics text format", content_type = "application/openmetrics-text")))]
pub async fn metrics(head: Shared, _: Caller) -> Result<impl IntoResponse, Refusal> {
    let mut registry = Registry::with_prefix("labq");
    head.activity.register(&mut registry);
    let cluster = head.event_loop.cluster().await?;
    let (unfinished, mut backlogs) = head
        .readers
        .read(|store| Ok((store.queue_counts()?, store.backlogs()?)))
        .await?;
    metrics::add_queue(&mut registry, &unfinished);
    metrics::add_nodes(&mut registry, &views::all_nodes(&cluster));
    let gpus = fair_queue::forecast(move || views::all_gpus(&cluster)).await?;
    metrics::add_gpus(&mut registry, &gpus);

    for (name, _) in head.config.borrow().notify.channels() {
        head.senders.delivered_by(&name);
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
        head.senders.delivered.clone(),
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
