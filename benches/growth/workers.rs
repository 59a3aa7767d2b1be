//! Workers that speak the real protocol over TLS, and only pretend to run what they are given.

use anyhow::{Result, anyhow};
use futures_util::{SinkExt, StreamExt, stream::FuturesUnordered};
use hyper::{Method, header};
use labq::{
    client::Client,
    model::*,
    wire::{
        link::{StreamRequest, *},
        tokens::Ticket,
    },
};
use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::client::generate_key, protocol::Role},
};

/// While this is off, jobs do not end.
pub static ARE_JOBS_ENDING: AtomicBool = AtomicBool::new(false);
pub static LAUNCHES: AtomicU64 = AtomicU64::new(0);

/// For up to 20 seconds.
async fn pretend(attempt: AttemptId) -> ToHead {
    while !ARE_JOBS_ENDING.load(Relaxed) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    tokio::time::sleep(Duration::from_millis(attempt.task * 7919 % 20_000)).await;
    ToHead::Ended(Outcome {
        exit: Some(Exit::Code(0)),
        ..Outcome::unmeasured(attempt, Ending::Exited)
    })
}

/// The only errand is the question whether a job's folder is there.
async fn affirm(client: Client, id: String) -> Result<()> {
    let mut stream = client
        .upgrade(
            client.request(Method::GET, "link/stream", &[("id", id)])?,
            RAW_STREAM,
        )
        .await?;
    stream.write_all(b"{\"Ok\":true}\n").await?;
    Ok(stream.shutdown().await?)
}

/// Returns when the head goes away.
pub async fn run(name: String, join_token: String) -> Result<()> {
    let ticket = Ticket::decode(&join_token).map_err(|why| anyhow!(why))?;
    let client = |secret: &str| Client::new(&ticket.urls, Some(secret), Some(&ticket.pin));
    let joining = JoinRequest {
        secret: format!("{name:x>64}"),
        name,
    };
    let _: Joined = client(&ticket.secret)?
        .send_json(Method::POST, "link/join", &joining, true)
        .await?;
    let client = client(&joining.secret)?;
    let mut request = client.request(Method::GET, "link", &[("protocol", PROTOCOL)])?;
    request
        .headers_mut()
        .insert(header::SEC_WEBSOCKET_VERSION, 13.into());
    request
        .headers_mut()
        .insert(header::SEC_WEBSOCKET_KEY, generate_key().parse()?);
    let mut socket = WebSocketStream::from_raw_socket(
        client.upgrade(request, "websocket").await?,
        Role::Client,
        None,
    )
    .await;

    let gpus = (0..8)
        .map(|index| Gpu {
            index,
            kind: "a100".into(),
            memory_mib: Some(81_920),
            ..Gpu::default()
        })
        .collect();
    let inventory = Inventory {
        cpus: 64,
        memory_mib: 512 << 10,
        gpus,
        accounts: Accounts::All,
        ..Inventory::default()
    };
    let mut next = Some(ToHead::Hello(
        NodeReport {
            inventory,
            observation: Default::default(),
            incarnation: String::new(),
            live: Vec::new(),
            ended: Vec::new(),
            capabilities: Capability::ALL.into(),
        }
        .into(),
        Vec::new(),
    ));
    let mut running = FuturesUnordered::new();
    let mut heartbeat = tokio::time::interval(HEARTBEAT);
    loop {
        if let Some(message) = next {
            socket
                .send(Message::text(serde_json::to_string(&message)?))
                .await?;
        }
        next = tokio::select! {
            Some(ended) = running.next() => Some(ended),
            _ = heartbeat.tick() => Some(ToHead::Observation(Observation::default())),
            received = socket.next() => {
                let Some(Ok(message)) = received else { return Ok(()) };
                match ToWorker::from_json(message.to_text()?) {
                    Ok(ToWorker::Launch(launch)) => {
                        LAUNCHES.fetch_add(1, Relaxed);
                        running.push(pretend(launch.attempt));
                    }
                    Ok(ToWorker::OpenStream(StreamRequest::Storage { stream, .. })) => _ = tokio::spawn(affirm(client.clone(), stream)),
                    _ => {}
                }
                None
            }
        };
    }
}
