//! The routes that workers use: joining, the control link, bulk streams, and relayed callers.

use super::{
    Answer, Shared,
    extract::{self, Query},
};
use crate::{
    head::{
        Head,
        auth::{self, Peer, Worker},
        event_loop::Core,
        listen,
        turns::SEAT,
    },
    model::{Accounts, Code, Refusal, Token, TokenKind, VERSION, check_name},
    wire::{
        link::{
            HEARTBEAT, JoinRequest, Joined, RAW_STREAM, READ_BYTES, SILENCE, ToHead, ToWorker,
            protocol_version,
        },
        tokens,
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
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

const DIAL_BACK_TIMEOUT: Duration = Duration::from_secs(10);
/// Anyone can send one.
const JOIN_BODY_BYTES: usize = 1024;

pub fn put_node_credential(core: &mut Core, name: &str, secret: &str) -> Result<(), Refusal> {
    core.write(|store, now| {
        store.revoke_node(name)?;
        let token = Token {
            id: 0,
            kind: TokenKind::Node,
            subject: name.into(),
            admin: false,
            created_at: now,
            expires_at: None,
            made_with: None,
        };
        store.put_token(&token, secret).map(drop)
    })
}

pub async fn join(head: Shared, headers: HeaderMap, body: Body) -> Answer<Joined> {
    let spent = || {
        Code::Unauthenticated.because(
            "the join token is used or expired; make another with `labq token create --worker`",
        )
    };
    let ticket = auth::bearer(&headers).ok_or_else(spent)?.to_string();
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
            .count(&SEAT.get().origin)
            .and(Err(spent()));
    }
    let joined = head.events.call(move |core| {
        let now = core.cluster.now();
        let token = core
            .store
            .token(&ticket, now)?
            .filter(|token| token.kind == TokenKind::Join)
            .ok_or_else(spent)?;
        if core.cluster.node(&name).is_ok() {
            let mend =
                format!("choose another with --name, or free it with `labq node remove {name}`");
            return Err(
                Code::Conflict.because(format!("the lab has a node named {name} already; {mend}"))
            );
        }
        core.write(|store, _| store.retire_token(token.id))?;
        put_node_credential(core, &name, &secret)
    });
    joined.await.map(|()| welcome)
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
    if version.protocol.abs_diff(protocol_version()) > 1 {
        let mend = match version.protocol < protocol_version() {
            true => {
                "upgrade this worker, with the line that `sudo labq node add` prints on the head"
            }
            false => {
                "upgrade the head, by running `sudo labq install` there with the newer executable"
            }
        };
        let release = VERSION;
        return Err(Code::Conflict.because(format!(
            "the head is labq {release}, more than one release apart; {mend}"
        )));
    }
    Ok(upgrade
        .read_buffer_size(READ_BYTES)
        .on_upgrade(async move |socket| {
            let why = converse(&head.0, &name, socket)
                .await
                .unwrap_or("its connection closed");
            tracing::warn!("node {name} is silent: {why}");
        }))
}

async fn converse(head: &Arc<Head>, name: &str, socket: WebSocket) -> Option<&'static str> {
    let (mut sink, mut source) = socket.split();
    let mut receive = async || loop {
        if let Message::Text(text) = timeout(SILENCE, source.next()).await.ok()??.ok()? {
            match serde_json::from_str::<ToHead>(&text) {
                Ok(message) => return Some(message),
                Err(error) => tracing::warn!(
                    "passed over a message from node {name} ({error}); upgrade the head"
                ),
            }
        }
    };
    let ToHead::Hello(report, steps) = receive().await? else {
        return Some("it did not introduce itself");
    };
    let (link, mut outbox) = mpsc::unbounded_channel();
    let node = name.to_string();
    let own = link.downgrade();
    let reconciled = head.events.call(move |core| {
        // It may have been removed since its credential was checked.
        let now = core.cluster.now();
        if core
            .store
            .tokens(now)?
            .iter()
            .any(|token| token.kind == TokenKind::Node && token.subject == node)
        {
            // First, since the end of an attempt gives up on the steps that it has left.
            for outcome in steps.iter() {
                core.cluster.record_step_outcome(&node, outcome);
            }
            core.cluster.reconcile(&node, *report, |attempt| {
                core.store.has_attempt(attempt).unwrap_or(false)
            });
            _ = link.send(crate::head::storage::areas_for(&core.cluster, &node));
            core.links.insert(node, link);
        }
        Ok(())
    });
    reconciled.await.ok()?;
    tracing::info!("node {name} is connected");
    let speak = async {
        let mut message = Some(ToWorker::Welcome);
        loop {
            let text = message.map(|message| serde_json::to_string(&message).unwrap_or_default());
            sink.send(text.map_or(Message::Ping(Default::default()), Message::text))
                .await
                .ok()?;
            message = timeout(HEARTBEAT, outbox.recv())
                .await
                .map_or(Some(None), |next| next.map(Some))?;
        }
    };
    let listen = async {
        loop {
            let message = receive().await?;
            let node = name.to_string();
            head.events.post(move |core| match message {
                ToHead::Ended(outcome) => core.cluster.record_outcome(&node, &outcome),
                ToHead::Ending(outcome) => core.cluster.record_ending(&node, &outcome),
                ToHead::StepEnded(outcome) => core.cluster.record_step_outcome(&node, &outcome),
                ToHead::Inventory(inventory) => core.cluster.record_inventory(&node, inventory),
                ToHead::Observation(observation) => {
                    core.cluster.record_observation(&node, observation);
                    core.announce_change();
                }
                ToHead::Hello(..) => {}
            });
        }
    };
    let _: Option<()> = tokio::select! { ended = speak => ended, ended = listen => ended };
    let node = name.to_string();
    head.events.post(move |core| {
        // Only the loop holds a link's sender, so this one lives exactly as long as no newer connection has replaced it.
        if own.upgrade().is_some() {
            core.links.remove(&node);
            core.cluster.node_fell_silent(&node);
            core.announce_change();
        }
    });
    None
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
    let name = node.clone();
    let accounts = head.events.call(move |core| {
        Ok(core
            .cluster
            .node(&name)
            .ok()
            .map(|state| state.node.inventory.accounts.clone()))
    });
    match accounts.await? {
        None => {
            return Err(Code::HeadUnreachable
                .because(format!("{node} has not finished joining; try again")));
        }
        Some(Accounts::Only(only)) if only != user => {
            return Err(Code::Forbidden.because(format!(
                "the worker on {node} is not root, so it speaks only for {only}; use a token"
            )));
        }
        Some(_) => {}
    }
    let (upgrade, response) = switch_protocols(&mut request);
    let seat = SEAT.get();
    tokio::spawn(async move {
        if let Ok(io) = upgrade.await {
            let guest = seat.admit_relayed(format!("{user:.64?} on {node}"));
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

/// Streams that a worker has been asked to dial back for, by node and id.
#[derive(Default)]
pub struct Streams(Mutex<HashMap<(String, String), oneshot::Sender<OnUpgrade>>>);

impl Streams {
    fn expected(&self) -> MutexGuard<'_, HashMap<(String, String), oneshot::Sender<OnUpgrade>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn open(
        &self,
        head: &Head,
        node: &str,
        ask: impl FnOnce(String) -> ToWorker,
    ) -> Result<TokioIo<Upgraded>, Refusal> {
        let (sender, dialled) = oneshot::channel();
        let id = tokens::new_secret();
        let name = node.to_string();
        self.expected().retain(|_, sender| !sender.is_closed());
        self.expected().insert((name.clone(), id.clone()), sender);
        let message = ask(id);
        let asked = head
            .events
            .call(move |core| {
                Ok(core
                    .links
                    .get(&name)
                    .and_then(|link| link.send(message).ok()))
            })
            .await?;
        let stream = async {
            asked?;
            dialled.await.ok()?.await.ok()
        };
        let unreachable = || {
            Code::Unavailable.because(format!(
                "the output is on {node}, which is unreachable; try again later"
            ))
        };
        timeout(DIAL_BACK_TIMEOUT, stream)
            .await
            .ok()
            .flatten()
            .map(TokioIo::new)
            .ok_or_else(unreachable)
    }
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
    let taken = head
        .streams
        .expected()
        .remove(&(node, id))
        .and_then(|waiting| waiting.send(upgrade).ok());
    taken
        .map(|()| response)
        .ok_or_else(|| Code::NotFound.because("nobody waits for that stream any more"))
}
