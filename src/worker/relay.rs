//! The socket on a worker's box. Each caller's connection is passed to the head, under the name that the kernel gives.

use crate::{
    client::{Client, Error},
    model::{Code, Refusal},
    sys::{
        connections::{Connection, ConnectionLimits, Holder},
        places,
    },
    wire::link::RAW_STREAM,
};
use axum::{response::IntoResponse, serve::Listener};
use http_body_util::BodyExt;
use hyper::{Method, Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use nix::unistd::Uid;
use std::convert::Infallible;
use tokio::{
    net::{UnixListener, UnixStream},
    sync::watch,
};

pub async fn serve(mut socket: UnixListener, client: watch::Receiver<Client>) {
    let limits = ConnectionLimits::new();
    loop {
        let (caller, _) = Listener::accept(&mut socket).await;
        let Ok(uid) = caller
            .peer_cred()
            .map(|credentials| Uid::from_raw(credentials.uid()))
        else {
            continue;
        };
        let connection = limits.admit(format!("uid {uid}"));
        let client = client.borrow().clone();
        tokio::spawn(async move {
            connection
                .hold(relay(caller, uid, &connection, client))
                .await
        });
        // An evicted connection keeps its descriptor until its task has run.
        tokio::task::yield_now().await;
    }
}

async fn relay(
    mut caller: UnixStream,
    uid: Uid,
    connection: &Connection,
    client: Client,
) -> anyhow::Result<()> {
    let user = tokio::task::spawn_blocking(move || places::user_name(uid)).await?;
    if let Err(refusal) = connection.claim(Holder::User(user.clone()), None) {
        return refuse(caller, refusal).await;
    }
    // The head holds a worker that is not root to its own user.
    let request = client.request(Method::GET, "link/relay", &[("user", user)])?;
    let refusal = match client.upgrade(request, RAW_STREAM).await {
        Ok(mut head) => {
            tokio::io::copy_bidirectional(&mut caller, &mut head).await?;
            return Ok(());
        }
        Err(Error::Refused(refusal)) => refusal,
        Err(Error::Unreachable(why)) => {
            Code::HeadUnreachable.because(format!("this box's worker {why}"))
        }
    };
    refuse(caller, refusal).await
}

async fn refuse(caller: UnixStream, refusal: Refusal) -> anyhow::Result<()> {
    let answer = service_fn(|request: Request<Incoming>| {
        let refusal = refusal.clone();
        async move {
            // Closing on a caller that is still sending would hide the answer from it.
            let mut body = request.into_body();
            while let Some(Ok(_)) = body.frame().await {}
            Ok::<_, Infallible>(refusal.into_response())
        }
    });
    Ok(http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(caller), answer)
        .await?)
}
