//! Posting one message to a webhook. Its URL is a secret, and is kept out of every error.

use super::{channel::Failure, settings::Webhook, webhook_body};
use crate::{
    model::{OutboxMessage, VERSION},
    wire::tokens,
};
use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{Request, StatusCode, Uri, header};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{
    client::{
        legacy::{
            Client,
            connect::{HttpConnector, proxy::Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::TokioExecutor,
};
use rustls::{ClientConfig, RootCertStore};

pub async fn send(hook: &Webhook, queued: &OutboxMessage) -> Result<(), Failure> {
    let body = webhook_body::body(hook.format(), queued);
    let posted = post(&hook.url, body.to_string()).await;
    let status = posted.map_err(|error| Failure::Outage(error.root_cause().to_string()))?;
    let answer = format!("it answered {status}");
    match status.as_u16() {
        200..300 => Ok(()),
        // Only these are about the message. The others would meet the next one too.
        400 | 413 | 422 => Err(Failure::Refused(answer)),
        _ => Err(Failure::Outage(answer)),
    }
}

async fn post(url: &Uri, body: String) -> Result<StatusCode> {
    let mut trusted = RootCertStore::empty();
    if url.scheme_str() == Some("https") {
        let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
        trusted.add_parsable_certificates(found.certs);
    }
    let tls = ClientConfig::builder_with_provider(tokens::cryptography())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(trusted)
        .with_no_client_auth();
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1();
    let client = Client::builder(TokioExecutor::new());
    let request = request_to(url, body).context("its url cannot be used")?;
    let response = match Matcher::from_env().intercept(url) {
        None => client.build(connector.build()).request(request).await?,
        Some(proxy) => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            client
                .build(connector.wrap_connector(tunnel))
                .request(request)
                .await?
        }
    };
    Ok(response.status())
}

fn request_to(url: &Uri, body: String) -> Option<Request<String>> {
    let scheme = url.scheme_str()?;
    // A tunnel takes every URL without a port for HTTPS.
    let port = url
        .port_u16()
        .unwrap_or(if scheme == "https" { 443 } else { 80 });
    let path = url.path_and_query().map_or("/", |path| path.as_str());
    let mut request = Request::post(format!("{scheme}://{}:{port}{path}", url.host()?))
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::USER_AGENT, format!("labq/{VERSION}"));
    if let Some((login, _)) = url.authority()?.as_str().rsplit_once('@') {
        let separator = if login.contains(':') { "" } else { ":" };
        let encoded = BASE64_STANDARD.encode(format!("{login}{separator}"));
        request = request.header(header::AUTHORIZATION, format!("Basic {encoded}"));
    }
    request.body(body).ok()
}
