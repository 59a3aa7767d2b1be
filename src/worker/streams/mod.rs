//! Byte streams between a client and this node: logs, storage requests, steps and the web servers of jobs.
//!
//! The head asks for a stream, and the worker dials back on a connection of its own. So a worker needs no open port, and
//! no transfer can delay a control message. A new kind of stream is a variant of [`StreamRequest`] and an arm in [`open`].

mod server;
mod step;

use super::attempts::NodeSetup;
use crate::{
    client::{Client, Stream},
    runner::{spool::Claim, user_helpers::log_reader},
    sys::helper::Helper,
    wire::link::{RAW_STREAM, StreamRequest},
};
use anyhow::Result;
use hyper::Method;
use tokio::io::{self, AsyncWriteExt};

/// What a stream is joined to on this node.
enum Endpoint {
    Helper(io::Result<Helper>),
    Step {
        claim: Claim,
        number: u32,
        has_ended: bool,
    },
    Server(server::JobServer),
}

/// Dials back and serves the stream in the background. A failure only closes it, and the head tells the client.
pub fn open(client: Client, setup: &NodeSetup, request: StreamRequest) {
    let id = request.stream_id().to_string();
    let endpoint = match request {
        StreamRequest::Storage { request, .. } => {
            Endpoint::Helper(setup.storage_helper().for_request(&request))
        }
        StreamRequest::Log { mut request, .. } => {
            if let Some(task) = request.copy_of {
                request.chdir = Some(setup.disk.copy(task).display().to_string());
            }
            Endpoint::Helper(log_reader::for_request(&setup.accounts, &request))
        }
        StreamRequest::Step {
            attempt,
            number,
            has_ended,
            ..
        } => Endpoint::Step {
            claim: setup.claim(attempt),
            number,
            has_ended,
        },
        StreamRequest::Server { attempt, port, .. } => Endpoint::Server(server::JobServer {
            claim: setup.claim(attempt),
            tmpdir: setup.disk.tmpdir(attempt),
            port,
        }),
    };
    tokio::spawn(async move {
        let request = client.request(Method::GET, "link/stream", &[("id", id)])?;
        let head = client.upgrade(request, RAW_STREAM).await?;
        match endpoint {
            Endpoint::Helper(helper) => join_to_helper(head, helper?).await,
            Endpoint::Step {
                claim,
                number,
                has_ended,
            } => step::serve(head, &claim, number, has_ended).await,
            Endpoint::Server(server) => server.join(head).await,
        }
    });
}

/// The stream is the helper's input and output. It ends with that output, and the helper is killed if it closes first.
async fn join_to_helper(head: Stream, helper: Helper) -> Result<()> {
    let (mut from_head, mut to_head) = io::split(head);
    let mut running = helper.start()?;
    let until_head_closes = async {
        if io::copy(&mut from_head, &mut running.input).await.is_err() {
            // A helper that takes no more input may still have output under way.
            _ = io::copy(&mut from_head, &mut io::sink()).await;
        }
    };
    tokio::select! {
        copied = io::copy(&mut running.output, &mut to_head) => {
            copied?;
        }
        () = until_head_closes => {}
    }
    Ok(to_head.shutdown().await?)
}
