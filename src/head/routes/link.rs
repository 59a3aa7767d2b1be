//! The routes that workers use: joining, the control link, bulk streams, and relayed callers.

use super::extract::{self, Answer, Query, Shared};
use crate::{
    cluster::NodeEvent,
    head::{
        Head,
        auth::{self, Worker},
        commands::{
            ConnectWorker, DisconnectWorker, EnrolNode, HearWorker, JoinNode, spent_join_token,
        },
        fair_queue::CONNECTION,
        listen::{self, Peer},
    },
    model::{Accounts, Code, Refusal, TokenKind, VERSION, check_name},
    wire::link::{
        HEARTBEAT, JoinRequest, Joined, PROTOCOL, RAW_STREAM, READ_BYTES, SILENCE, ToHead, ToWorker,
    },
};
use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{
        Request, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::{sync::mpsc, time::timeout};

/// Anyone can send one.
const JOIN_BODY_BYTES: usize = 1024;

pub async fn join(head: Shared, headers: HeaderMap, body: Body) -> Answer<Joined> {
    let ticket = auth::bearer(&headers)
        .ok_or_else(spent_join_token)?
        .to_string();
    let body = timeout(
        extract::BODY_TIMEOUT,
        axum::body::to_bytes(body, JOIN_BODY_BYTES),
    )
    .await;
    let body = body.map_err(|_| extract::stalled())?;
    let body = body.map_err(|_| {
        Code::TooLarge.because("that is too long for a request to join; use labq --worker")
    })?;
    let JoinRequest { name, secret } = extract::json(&body)?;
    check_name("node", &name).map_err(Refusal::invalid)?;
    let welcome = Json(Joined {
        cluster_name: head.cluster_name().to_string(),
    });
    // In this order, so that a try which is committed in between cannot slip past both.
    let is_valid = head.token(&ticket, TokenKind::Join).await?.is_some();
    // The worker may have missed the answer to an earlier try.
    if head
        .token(&secret, TokenKind::Node)
        .await?
        .is_some_and(|token| token.subject == name)
    {
        return Ok(welcome);
    }
    if !is_valid {
        return head
            .failed_logins
            .count(&CONNECTION.get().origin)
            .and(Err(spent_join_token()));
    }
    head.event_loop
        .send(JoinNode {
            join_secret: ticket,
            node: EnrolNode { name, secret },
        })
        .await?;
    Ok(welcome)
}

#[derive(Deserialize)]
pub struct Version {
    protocol: u32,
}

pub async fn connect(
    head: Shared,
    Worker(name): Worker,
    Query(version): Query<Version>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    if version.protocol.abs_diff(PROTOCOL) > 1 {
        let mend = if version.protocol < PROTOCOL {
            "upgrade this worker, with the line that `sudo labq node add` prints on the head"
        } else {
            "upgrade the head, by running `sudo labq install` there with the newer executable"
        };
        let release = VERSION;
        return Err(Code::Conflict.because(format!(
            "the head is labq {release}, more than one release apart; {mend}"
        )));
    }
    Ok(upgrade
        .read_buffer_size(READ_BYTES)
        .on_upgrade(async move |socket| {
            let why = serve_link(&head.0, &name, socket)
                .await
                .unwrap_or("its connection closed");
            tracing::warn!("node {name} is silent: {why}");
        }))
}

/// Returns once the link is lost, with why if that is not simply that its connection closed.
async fn serve_link(head: &Head, name: &str, socket: WebSocket) -> Option<&'static str> {
    let (sink, mut source) = socket.split();
    let ToHead::Hello(report, step_outcomes) = receive(&mut source, name).await? else {
        return Some("it did not introduce itself");
    };
    let (link, outbox) = mpsc::unbounded_channel();
    let disconnect = DisconnectWorker {
        name: name.to_string(),
        link: link.downgrade(),
    };
    head.event_loop
        .send(ConnectWorker {
            name: name.to_string(),
            report,
            step_outcomes,
            link,
        })
        .await
        .ok()?;
    tracing::info!("node {name} is connected");
    tokio::select! {
        () = send_all(sink, outbox) => {}
        () = receive_all(head, source, name) => {}
    }
    head.event_loop.post(disconnect);
    None
}

/// `None` once the connection has closed, or has been silent for too long.
async fn receive(source: &mut SplitStream<WebSocket>, name: &str) -> Option<ToHead> {
    loop {
        if let Message::Text(text) = timeout(SILENCE, source.next()).await.ok()??.ok()? {
            match serde_json::from_slice(text.as_bytes()) {
                Ok(message) => return Some(message),
                Err(error) => tracing::warn!(
                    "passed over a message from node {name} ({error}); upgrade the head"
                ),
            }
        }
    }
}

async fn receive_all(head: &Head, mut source: SplitStream<WebSocket>, name: &str) {
    while let Some(message) = receive(&mut source, name).await {
        let event = match message {
            ToHead::Ended(outcome) => NodeEvent::Ended(outcome),
            ToHead::Ending(outcome) => NodeEvent::Ending(outcome),
            ToHead::StepEnded(outcome) => NodeEvent::StepEnded(outcome),
            ToHead::Inventory(inventory) => NodeEvent::Inventory(inventory),
            ToHead::Observation(observation) => NodeEvent::Observation(observation),
            ToHead::Hello(..) => continue,
        };
        head.event_loop.post(HearWorker {
            name: name.to_string(),
            event,
        });
    }
}

async fn send_all(
    mut sink: SplitSink<WebSocket, Message>,
    mut outbox: mpsc::UnboundedReceiver<ToWorker>,
) {
    let as_frame = |message: ToWorker| Message::text(message.to_json().unwrap_or_default());
    let mut frame = as_frame(ToWorker::Welcome);
    // Orders that are waiting, such as one task's acknowledgement and the next one's launch, go in one write.
    while sink.feed(frame).await.is_ok() {
        if outbox.is_empty() && sink.flush().await.is_err() {
            return;
        }
        frame = match timeout(HEARTBEAT, outbox.recv()).await {
            Ok(Some(message)) => as_frame(message),
            Ok(None) => return,
            Err(_) => Message::Ping(Default::default()),
        };
    }
}

pub fn switch_protocols(request: &mut Request) -> (OnUpgrade, Response) {
    let headers = [
        (header::CONNECTION, "upgrade"),
        (header::UPGRADE, RAW_STREAM),
    ];
    (
        hyper::upgrade::on(request),
        (StatusCode::SWITCHING_PROTOCOLS, headers).into_response(),
    )
}

#[derive(Deserialize)]
pub struct Relayed {
    user: String,
}

/// The rest of the connection is that of someone on the worker's box.
pub async fn relay(
    head: Shared,
    Worker(node): Worker,
    Query(Relayed { user }): Query<Relayed>,
    Extension(router): Extension<Router>,
    mut request: Request,
) -> Result<Response, Refusal> {
    let cluster = head.event_loop.cluster().await?;
    match cluster
        .node(&node)
        .ok()
        .map(|state| &state.node.inventory.accounts)
    {
        None => {
            return Err(Code::HeadUnreachable
                .because(format!("{node} has not finished joining; try again")));
        }
        Some(Accounts::Only(only)) if *only != user => {
            return Err(Code::Forbidden.because(format!(
                "the worker on {node} is not root, so it speaks only for {only}; use a token"
            )));
        }
        Some(_) => {}
    }
    let (upgrade, response) = switch_protocols(&mut request);
    let connection = CONNECTION.get();
    tokio::spawn(async move {
        if let Ok(io) = upgrade.await {
            let guest = connection.admit_relayed(format!("{user:.64?} on {node}"));
            listen::serve(
                TokioIo::new(io),
                router,
                Peer::Relayed { node, user },
                guest,
            )
            .await;
        }
    });
    Ok(response)
}

#[derive(Deserialize)]
pub struct StreamId {
    id: String,
}

pub async fn stream(
    head: Shared,
    Worker(node): Worker,
    Query(StreamId { id }): Query<StreamId>,
    mut request: Request,
) -> Result<Response, Refusal> {
    let (upgrade, response) = switch_protocols(&mut request);
    if !head.streams.accept(node, id, upgrade) {
        return Err(Code::NotFound.because("nobody waits for that stream any more"));
    }
    Ok(response)
}
