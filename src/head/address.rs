//! The addresses that the head listens at. Tokens never travel unencrypted beyond loopback, unless an admin allows it.

use crate::sys::places;
use anyhow::{Context, Result, bail};
use hyper::Uri;
use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};
use tokio::net::TcpListener;

#[derive(Clone)]
pub struct Address {
    pub tls: bool,
    /// As it was written.
    host: String,
    bound: SocketAddr,
}

impl Address {
    pub fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    fn url(&self, host: &str) -> String {
        format!("{}://{host}:{}", self.scheme(), self.bound.port())
    }

    pub fn bound(&self) -> SocketAddr {
        self.bound
    }

    /// The host of the first URL of [`Address::reachable_at`].
    pub fn best_host(&self) -> String {
        if self.bound.ip().is_unspecified() {
            places::hostname()
        } else {
            self.host.clone()
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.bound.ip().is_loopback()
    }

    /// `HOST:PORT` for a box that may not know this one's name.
    pub fn authority_for_others(&self) -> String {
        let host = if self.bound.ip().is_unspecified() {
            places::own_address().to_string()
        } else {
            self.host.clone()
        };
        format!("{host}:{}", self.bound.port())
    }

    /// The ways in which a client may reach it, best first. For a wildcard, this box's name and then its addresses.
    pub fn reachable_at(&self) -> Vec<String> {
        if !self.bound.ip().is_unspecified() {
            return vec![self.to_string()];
        }
        let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
        let mut addresses: Vec<Ipv4Addr> = interfaces
            .filter_map(|i| Some(i.address?.as_sockaddr_in()?.ip()))
            .collect();
        addresses.sort_by_key(Ipv4Addr::is_loopback);
        let hosts =
            std::iter::once(places::hostname()).chain(addresses.iter().map(ToString::to_string));
        hosts.map(|host| self.url(&host)).collect()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url(&self.host))
    }
}

/// Whether it is HTTPS, its host, and where that is.
pub async fn resolve(url: &str, allow_plain_http: bool) -> Result<(bool, String, Vec<SocketAddr>)> {
    let uri = url.parse::<Uri>().unwrap_or_default();
    let (Some(scheme @ ("http" | "https")), Some(host), Some(port)) =
        (uri.scheme_str(), uri.host(), uri.port_u16())
    else {
        bail!(
            "cannot listen at {url:?}; write it like http://127.0.0.1:7070 or https://0.0.0.0:7443"
        );
    };
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
    let addresses: Vec<SocketAddr> = found
        .with_context(|| format!("cannot find the host of {url}"))?
        .collect();
    if scheme == "http"
        && !allow_plain_http
        && !addresses
            .iter()
            .map(SocketAddr::ip)
            .all(|ip: IpAddr| ip.is_loopback())
    {
        bail!(
            "{url} would send tokens unencrypted; use https://, or set `allow_plain_http = true` in the configuration"
        );
    }
    Ok((scheme == "https", host.to_string(), addresses))
}

pub async fn bind(urls: &[String], allow_plain_http: bool) -> Result<Vec<(Address, TcpListener)>> {
    let mut listeners = Vec::new();
    for url in urls {
        let (tls, host, addresses) = resolve(url, allow_plain_http).await?;
        let listener = TcpListener::bind(&addresses[..]).await;
        let listener = listener.map_err(|error| {
            anyhow::anyhow!(
                "cannot listen at {url}: {error}; choose another port with --listen, or `listen` in the configuration"
            )
        })?;
        listeners.push((
            Address {
                tls,
                host,
                bound: listener.local_addr()?,
            },
            listener,
        ));
    }
    Ok(listeners)
}
