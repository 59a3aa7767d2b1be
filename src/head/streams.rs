//! Byte streams to nodes, for logs, steps and work on files.
//!
//! Workers accept no connections. The head asks for a stream over the link, and the worker opens one back to the head.

use super::{commands::SendToWorker, event_loop::EventLoop};
use crate::{
    model::{Code, Refusal},
    wire::{
        link::{StreamRequest, ToWorker},
        storage::StorageRequest,
        tokens,
    },
};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader},
    sync::oneshot,
};

const DIAL_BACK_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: u64 = 16 << 20;
pub const BUFFER_BYTES: usize = 64 << 10;

pub type Stream = TokioIo<Upgraded>;
/// By node and the stream's id.
type Expected = HashMap<(String, String), oneshot::Sender<OnUpgrade>>;

pub struct Streams {
    event_loop: EventLoop,
    expected: Mutex<Expected>,
}

impl Streams {
    pub fn new(event_loop: EventLoop) -> Streams {
        Streams {
            event_loop,
            expected: Mutex::default(),
        }
    }

    fn expected(&self) -> MutexGuard<'_, Expected> {
        self.expected.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `request` is given the stream's id.
    pub async fn open(
        &self,
        node: &str,
        request: impl FnOnce(String) -> StreamRequest,
    ) -> Result<Stream, Refusal> {
        let (sender, dialled) = oneshot::channel();
        let id = tokens::new_secret();
        self.expected().retain(|_, sender| !sender.is_closed());
        self.expected()
            .insert((node.to_string(), id.clone()), sender);
        let message = ToWorker::OpenStream(request(id));
        let is_sent = self
            .event_loop
            .send(SendToWorker {
                node: node.to_string(),
                message,
            })
            .await?;
        let stream = async { dialled.await.ok()?.await.ok() };
        if is_sent && let Ok(Some(stream)) = tokio::time::timeout(DIAL_BACK_TIMEOUT, stream).await {
            return Ok(TokioIo::new(stream));
        }
        Err(Code::Unavailable.because(format!(
            "the output is on {node}, which is unreachable; try again later"
        )))
    }

    /// Hands a worker's new connection to whoever asked for it. Says whether anyone still waits for it.
    pub fn accept(&self, node: String, id: String, connection: OnUpgrade) -> bool {
        self.expected()
            .remove(&(node, id))
            .is_some_and(|waiting| waiting.send(connection).is_ok())
    }

    /// Returns the worker's answer, and the stream of what follows it.
    pub async fn ask_about_storage<T: DeserializeOwned>(
        &self,
        node: &str,
        request: StorageRequest,
    ) -> Result<(T, BufReader<Stream>), Refusal> {
        let silent = || {
            Code::Unavailable.because(format!("{node} is unreachable; try again once it is back"))
        };
        let stream = self
            .open(node, |stream| StreamRequest::Storage { stream, request })
            .await
            .map_err(|_| silent())?;
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, stream);
        let answer: Result<T, String> = read_header(&mut reader).await.ok_or_else(silent)?;
        let answer = answer.map_err(|why| Code::Conflict.because(format!("on {node}: {why}")))?;
        Ok((answer, reader))
    }
}

/// The line of JSON that a stream of a log or of storage begins with. `None` if the stream breaks off first.
pub async fn read_header<T: DeserializeOwned>(
    reader: &mut (impl AsyncBufRead + Unpin),
) -> Option<T> {
    let mut line = String::new();
    reader
        .take(MAX_HEADER_BYTES)
        .read_line(&mut line)
        .await
        .ok()?;
    serde_json::from_slice(line.as_bytes()).ok()
}
