//! The worker's connection to the head, made again for as long as it takes. Each connection begins with a full report,
//! so nothing is lost when one breaks, and the node goes on handling its events while there is none.

use super::{node::Node, streams};
use crate::{
    client::{Client, Error, Stream},
    model::Code,
    wire::link::{HEARTBEAT, PROTOCOL, READ_BYTES, SILENCE, ToHead, ToWorker},
};
use anyhow::{Context, Result, anyhow};
use futures_util::{SinkExt, StreamExt};
use hyper::{Method, header};
use std::{convert::Infallible, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self, Message,
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(2);
const BROKE: &str = "the connection to the head broke";

type Socket = WebSocketStream<Stream>;

/// Ends only if the head disowns this node.
pub async fn run(
    node: &mut Node,
    client: &watch::Sender<Client>,
    on_welcome: &mut dyn FnMut(),
) -> anyhow::Error {
    let mut pause = FIRST_PAUSE;
    let mut last_complaint = String::new();
    loop {
        let mut welcomed = false;
        let mut note_welcome = || {
            welcomed = true;
            on_welcome();
        };
        let Err(why) = match node.handle_events_during(connect(client)).await {
            Ok(socket) => exchange_messages(socket, node, client, &mut note_welcome).await,
            Err(error) if error.code() == Code::Unauthenticated => return error.into(),
            Err(error) => Err(error.into()),
        };
        let complaint = format!("{why:#}");
        if welcomed || complaint != last_complaint {
            tracing::warn!("{complaint}; jobs run on, and this worker keeps trying");
        }
        pause = if welcomed {
            FIRST_PAUSE
        } else {
            MAX_PAUSE.min(pause * 2)
        };
        last_complaint = complaint;
        node.handle_events_during(tokio::time::sleep(pause)).await;
    }
}

async fn connect(shared: &watch::Sender<Client>) -> Result<Socket, Error> {
    let mut client = shared.borrow().clone();
    client.settle_on_an_address().await?;
    shared.send_replace(client.clone());
    let mut request = client.request(Method::GET, "link", &[("protocol", PROTOCOL)])?;
    let headers = request.headers_mut();
    headers.insert(header::SEC_WEBSOCKET_VERSION, 13.into());
    if let Ok(key) = generate_key().parse() {
        headers.insert(header::SEC_WEBSOCKET_KEY, key);
    }
    let stream = client.upgrade(request, "websocket").await?;
    let config = WebSocketConfig::default().read_buffer_size(READ_BYTES);
    Ok(Socket::from_raw_socket(stream, Role::Client, Some(config)).await)
}

/// These errors quote their source, which a context would print again.
fn broken(error: tungstenite::Error) -> anyhow::Error {
    anyhow!("{BROKE}: {error}")
}

async fn send(socket: &mut Socket, message: ToHead) -> Result<()> {
    let sending = socket.send(Message::text(serde_json::to_string(&message)?));
    timeout(SILENCE, sending)
        .await
        .context(BROKE)?
        .map_err(broken)
}

async fn exchange_messages(
    mut socket: Socket,
    node: &mut Node,
    client: &watch::Sender<Client>,
    on_welcome: &mut dyn FnMut(),
) -> Result<Infallible> {
    let mut heartbeat = tokio::time::interval(HEARTBEAT);
    let mut last_heard = Instant::now();
    send(&mut socket, node.hello()).await?;
    loop {
        while let Some(message) = node.next_message() {
            send(&mut socket, message).await?;
        }
        tokio::select! {
            received = socket.next() => {
                last_heard = Instant::now();
                if let Message::Text(text) = received.context(BROKE)?.map_err(broken)? {
                    on_message(&text, node, client, on_welcome);
                }
            }
            () = node.handle_next_event() => {}
            _ = heartbeat.tick() => send(&mut socket, node.heartbeat()).await?,
            () = tokio::time::sleep_until(last_heard + SILENCE) => {
                return Err(anyhow!("the head has fallen silent"));
            }
        }
    }
}

fn on_message(
    text: &str,
    node: &mut Node,
    client: &watch::Sender<Client>,
    on_welcome: &mut dyn FnMut(),
) {
    match ToWorker::from_json(text) {
        Ok(ToWorker::Welcome) => on_welcome(),
        Ok(ToWorker::Launch(launch)) => node.launch(*launch),
        Ok(ToWorker::Control(attempt, control)) => node.control(attempt, control),
        Ok(ToWorker::Acknowledge(attempt)) => node.acknowledge(attempt),
        Ok(ToWorker::ClearGpu(index)) => node.clear_gpu_fault(index),
        Ok(ToWorker::Areas(paths)) => node.watch_areas(paths),
        Ok(ToWorker::OpenStream(request)) => {
            streams::open(client.borrow().clone(), node.setup(), request)
        }
        Err(error) => {
            tracing::warn!("passed over a message from the head ({error}); upgrade this worker");
        }
    }
}
