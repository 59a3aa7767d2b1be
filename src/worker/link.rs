//! The worker's connection to the head, made again for as long as it takes.

use super::{Worker, areas, logs, steps};
use crate::{
    client::{Client, Error, Stream},
    model::Code,
    wire::link::{HEARTBEAT, PROTOCOL, READ_BYTES, SILENCE, StreamRequest, ToHead, ToWorker},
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
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

impl Worker {
    /// Ends only if the head disowns this node. `on_welcome` is called each time that the head has taken it in.
    pub async fn run(&mut self, mut on_welcome: impl FnMut()) -> anyhow::Error {
        let mut pause = FIRST_PAUSE;
        let mut last_complaint = String::new();
        loop {
            let mut welcomed = false;
            let Err(why) = match self.tend_during(Worker::connect(self.client.clone())).await {
                Ok(socket) => {
                    self.converse(socket, &mut || (welcomed, ()) = (true, on_welcome()))
                        .await
                }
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
                LONGEST_PAUSE.min(pause * 2)
            };
            last_complaint = complaint;
            self.tend_during(tokio::time::sleep(pause)).await;
        }
    }

    async fn tend_during<T>(&mut self, wait: impl Future<Output = T>) -> T {
        tokio::pin!(wait);
        loop {
            tokio::select! {
                result = &mut wait => return result,
                () = self.tend() => {}
            }
        }
    }

    async fn connect(shared: watch::Sender<Client>) -> Result<WebSocketStream<Stream>, Error> {
        let mut client = shared.borrow().clone();
        client.settle_on_an_address().await?;
        shared.send_replace(client.clone());
        let mut request = client.request(Method::GET, "link", &[("protocol", PROTOCOL)])?;
        request
            .headers_mut()
            .insert(header::SEC_WEBSOCKET_VERSION, 13.into());
        request.headers_mut().extend(
            generate_key()
                .parse()
                .map(|key| (header::SEC_WEBSOCKET_KEY, key)),
        );
        let config = WebSocketConfig::default().read_buffer_size(READ_BYTES);
        Ok(WebSocketStream::from_raw_socket(
            client.upgrade(request, "websocket").await?,
            Role::Client,
            Some(config),
        )
        .await)
    }

    async fn converse(
        &mut self,
        mut socket: WebSocketStream<Stream>,
        on_welcome: &mut dyn FnMut(),
    ) -> Result<Infallible> {
        let broke = "the connection to the head broke";
        // These errors quote their source, which a context would print again.
        let quoting = |error: tungstenite::Error| anyhow!("{broke}: {error}");
        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        let mut last_heard = Instant::now();
        let mut next = Some(self.hello());
        loop {
            while let Some(message) = next.take().or_else(|| self.next_news()) {
                timeout(
                    SILENCE,
                    socket.send(Message::text(serde_json::to_string(&message)?)),
                )
                .await
                .context(broke)?
                .map_err(quoting)?;
            }
            next = tokio::select! {
                received = socket.next() => {
                    last_heard = Instant::now();
                    if let Message::Text(text) = received.context(broke)?.map_err(quoting)? {
                        match serde_json::from_str(&text) {
                            Ok(message) => self.obey(message, on_welcome),
                            Err(error) => tracing::warn!("passed over a message from the head ({error}); upgrade this worker"),
                        }
                    }
                    None
                }
                () = self.tend() => None,
                _ = heartbeat.tick() => Some(ToHead::Observation(self.observation.clone())),
                () = tokio::time::sleep_until(last_heard + SILENCE) => return Err(anyhow!("the head has fallen silent")),
            };
        }
    }

    fn obey(&mut self, message: ToWorker, on_welcome: &mut dyn FnMut()) {
        match message {
            ToWorker::Welcome => on_welcome(),
            ToWorker::Launch(launch) => self.launch(*launch),
            ToWorker::Control(attempt, control) => self.control(attempt, control),
            ToWorker::ClearGpu(index) => self.cards.clear(index),
            ToWorker::Acknowledge(attempt) => self.attempts.forget(attempt),
            ToWorker::OpenStream(StreamRequest::Step {
                stream,
                attempt,
                number,
                has_ended,
            }) => {
                let client = self.client.borrow().clone();
                let claim = self.attempts.claim(attempt);
                tokio::spawn(steps::serve(client, stream, claim, number, has_ended));
            }
            ToWorker::Areas(paths) => self.areas.watch_only(paths),
            ToWorker::OpenStream(StreamRequest::Storage {
                stream,
                request: errand,
            }) => {
                tokio::spawn(areas::run_errand(
                    self.client.borrow().clone(),
                    self.areas.porter.clone(),
                    stream,
                    errand,
                ));
            }
            ToWorker::OpenStream(StreamRequest::Log {
                stream,
                mut request,
            }) => {
                let copy = request
                    .copy_of
                    .map(|task| self.attempts.site.disk.copy(task).display().to_string());
                request.chdir = copy.or(request.chdir);
                tokio::spawn(logs::send(
                    self.client.borrow().clone(),
                    self.attempts.site.accounts.clone(),
                    stream,
                    request,
                ));
            }
        }
    }
}
