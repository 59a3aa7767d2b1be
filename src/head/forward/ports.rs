//! Gives each user a port for their links: the first free one above the page's, with the same address and scheme.

use super::proxy;
use crate::{
    head::{commands::RecordForwardPort, listen, state::Head},
    model::{Code, Refusal},
    store::ForwardPort,
};
use std::sync::Arc;
use tokio::net::TcpListener;

const PORTS_TRIED: usize = 1000;

/// `listener` is the place of the page's address among those that the head listens at.
pub async fn port_of(head: &Arc<Head>, user: &str, listener: usize) -> Result<u16, Refusal> {
    let mut open = head.forward_ports.lock().await;
    let key = (user.to_string(), listener);
    if let Some(&port) = open.get(&key) {
        return Ok(port);
    }
    let page = head.listening[listener].bound();
    let given = head
        .readers
        .read(|store| Ok(store.forward_ports()?))
        .await?;
    let own = given
        .iter()
        .filter(|given| given.user == user && given.page_port == page.port());
    let unused = (page.port()..=u16::MAX)
        .skip(1)
        .filter(|&port| given.iter().all(|given| given.port != port));
    let candidates: Vec<u16> = own
        .map(|given| given.port)
        .chain(unused)
        .take(PORTS_TRIED)
        .collect();
    for port in candidates {
        let Ok(socket) = TcpListener::bind((page.ip(), port)).await else {
            continue;
        };
        let record = ForwardPort {
            user: user.to_string(),
            page_port: page.port(),
            port,
        };
        head.event_loop.send(RecordForwardPort(record)).await?;
        let tls = head.listening[listener].tls.then(|| head.tls.clone());
        let router = proxy::router(head.clone(), user.to_string());
        tokio::spawn(listen::serve_port(
            router,
            head.connections.clone(),
            socket,
            tls,
            listener,
        ));
        open.insert(key, port);
        return Ok(port);
    }
    Err(Code::Conflict.because(format!(
        "the head has no free port above {} for links; have it listen at a lower one",
        page.port()
    )))
}

/// At the head's start, so that open tabs go on working.
pub async fn reopen_ports(head: &Arc<Head>) -> Result<(), Refusal> {
    for given in head
        .readers
        .read(|store| Ok(store.forward_ports()?))
        .await?
    {
        for (listener, address) in head.listening.iter().enumerate() {
            if address.bound().port() == given.page_port
                && let Err(why) = port_of(head, &given.user, listener).await
            {
                tracing::warn!("the links of {} do not work: {why}", given.user);
            }
        }
    }
    Ok(())
}
