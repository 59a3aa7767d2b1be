//! The head's own settings, and the stream that tells the page of changes.

use super::extract::Shared;
use crate::{
    api::ClusterView,
    head::auth::{Caller, MaybeCaller},
    model::VERSION,
    sys::{self, places},
};
use axum::{
    Json,
    response::{Sse, sse},
};
use std::{convert::Infallible, time::Duration};

/// The fastest that the page is told of changes.
const CHANGE_INTERVAL: Duration = Duration::from_millis(250);

/// The head's settings, and who it takes the caller for.
#[utoipa::path(get, path = "/api/v1/cluster", responses((status = 200, description = "The cluster", body = ClusterView)))]
pub async fn cluster(head: Shared, caller: Caller) -> Json<ClusterView> {
    Json(ClusterView {
        version: VERSION.to_string(),
        hostname: places::hostname(),
        started_at: head.started_at,
        now: sys::now(),
        urls: head.urls(),
        caller: caller.actor,
        settings: head.config.borrow().settings.clone(),
    })
}

/// Server-sent events: one at once, and one whenever a job or node has changed.
#[utoipa::path(get, path = "/api/v1/changes",
    responses((status = 200, description = "Each event's data is a number that grows", content_type = "text/event-stream")))]
pub async fn changes(head: Shared, _: MaybeCaller) -> impl axum::response::IntoResponse {
    let events = futures_util::stream::unfold(
        (head.event_loop.revision(), true),
        async |(mut revision, first)| {
            if !first {
                tokio::time::sleep(CHANGE_INTERVAL).await;
                revision.changed().await.ok()?;
            }
            let event = sse::Event::default().data(revision.borrow_and_update().to_string());
            Some((Ok::<_, Infallible>(event), (revision, false)))
        },
    );
    Sse::new(events).keep_alive(sse::KeepAlive::default())
}
