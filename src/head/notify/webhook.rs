//! Posting one letter to a webhook. Its URL is a secret, and is kept out of every error.

use super::{
    courier::{Failure, PATIENCE, message_id},
    settings::{Format, Webhook},
};
use crate::{
    model::{Notice, OutboxMessage, VERSION},
    wire::tokens,
};
use serde_json::json;
use ureq::{
    Agent, Error,
    http::{StatusCode, Uri},
    tls::{Certificate, RootCerts, TlsConfig},
};

pub async fn send(hook: &Webhook, letter: &OutboxMessage) -> Result<(), Failure> {
    let body = match hook.format {
        Format::Slack => json!({ "text": for_chat(&letter.notice) }),
        Format::Json => {
            let mut body = json!(letter.notice);
            body["id"] = message_id(letter).into();
            body
        }
    };
    let url = hook.url.clone();
    let posted = tokio::task::spawn_blocking(move || post(url, &body.to_string())).await;
    let status = posted
        .map_err(|error| Failure::Outage(error.to_string()))?
        .map_err(|error| match error {
            Error::BadUri(_) => Failure::Outage("its url cannot be used".into()),
            error => Failure::Outage(error.to_string()),
        })?;
    let answer = format!("it answered {status}");
    match status.as_u16() {
        200..300 => Ok(()),
        // Only these are about the message. The others would meet the next one too.
        400 | 413 | 422 => Err(Failure::Refused(answer)),
        _ => Err(Failure::Outage(answer)),
    }
}

fn post(url: Uri, body: &str) -> Result<StatusCode, Error> {
    let trusted = if url.scheme_str() == Some("https") {
        rustls_native_certs::load_native_certs().certs
    } else {
        vec![]
    };
    let trusted: Vec<_> = trusted
        .iter()
        .map(|root| Certificate::from_der(root).to_owned())
        .collect();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&trusted))
        .unversioned_rustls_crypto_provider(tokens::cryptography());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(PATIENCE))
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(format!("labq/{}", VERSION));
    Ok(config
        .build()
        .new_agent()
        .post(url)
        .content_type("application/json")
        .send(body)?
        .status())
}

/// A job's name must not be able to page a channel or disguise a link.
fn for_chat(notice: &Notice) -> String {
    let text = format!(
        "[{}] {}\n{}",
        notice.cluster,
        notice.summary,
        notice.details.join("\n")
    );
    let escaped = text
        .trim_end()
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    // Mattermost and Discord act on a bare @channel and on [text](url), unless a space of no width is in the way.
    escaped
        .replace('@', "@\u{200b}")
        .replace("](", "]\u{200b}(")
}
