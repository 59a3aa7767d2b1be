//! Accepting connections, and telling the routes where each came from.

use super::{address::Address, fair_queue::CONNECTION};
use crate::{
    model::limits,
    sys::connections::{Connection, ConnectionLimits},
};
use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use nix::unistd::Uid;
use std::{sync::Arc, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, UnixListener},
};
use tokio_rustls::TlsAcceptor;

/// Where a connection comes from.
#[derive(Clone)]
pub enum Peer {
    Local(Uid),
    Relayed {
        node: String,
        user: String,
    },
    /// `listener` is the place of the address among those that the head listens at.
    Network {
        tls: bool,
        listener: usize,
    },
}

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub fn serve_all(
    router: Router,
    connections: Arc<ConnectionLimits>,
    mut socket: UnixListener,
    listeners: Vec<(Address, TcpListener)>,
    tls: TlsAcceptor,
) {
    for (index, (address, listener)) in listeners.into_iter().enumerate() {
        let tls = address.tls.then(|| tls.clone());
        tokio::spawn(serve_port(
            router.clone(),
            connections.clone(),
            listener,
            tls,
            index,
        ));
    }
    tokio::spawn(async move {
        loop {
            let (stream, _) = Listener::accept(&mut socket).await;
            if let Ok(credentials) = stream.peer_cred() {
                let uid = Uid::from_raw(credentials.uid());
                tokio::spawn(serve(
                    stream,
                    router.clone(),
                    Peer::Local(uid),
                    connections.admit(format!("uid {uid}")),
                ));
            }
            tokio::task::yield_now().await;
        }
    });
}

pub async fn serve_port(
    router: Router,
    connections: Arc<ConnectionLimits>,
    mut listener: TcpListener,
    tls: Option<TlsAcceptor>,
    index: usize,
) {
    let peer = Peer::Network {
        tls: tls.is_some(),
        listener: index,
    };
    loop {
        let (stream, from) = Listener::accept(&mut listener).await;
        let router = router.clone();
        let peer = peer.clone();
        let tls = tls.clone();
        _ = stream.set_nodelay(true);
        let connection = connections.admit(from.ip().to_string());
        tokio::spawn(async move {
            let Some(tls) = tls else {
                return serve(stream, router, peer, connection).await;
            };
            let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream));
            if let Some(Ok(Ok(stream))) = connection.hold(handshake).await {
                serve(stream, router, peer, connection).await;
            }
        });
        // An evicted connection keeps its descriptor until its task has run.
        tokio::task::yield_now().await;
    }
}

pub async fn serve(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    peer: Peer,
    connection: Arc<Connection>,
) {
    let routes = TowerToHyperService::new(router.clone());
    let service =
        hyper::service::service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(peer.clone());
            // A relayed connection is served by the same routes.
            request.extensions_mut().insert(router.clone());
            hyper::service::Service::call(&routes, request)
        });
    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .max_buf_size(limits::HEADER_BYTES)
        .serve_connection(TokioIo::new(io), service)
        .with_upgrades();
    connection
        .hold(CONNECTION.scope(connection.clone(), serving))
        .await;
}
