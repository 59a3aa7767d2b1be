//! The text of tokens. Both kinds carry the fingerprint of the head's certificate, so nothing else needs setting up.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Asked for in the TLS handshake, this name gets the head's own certificate even where an admin has installed another.
pub const PINNED_NAME: &str = "head.labq.invalid";

pub const PERSONAL: &str = "labq_";
const JOIN: &str = "labqjoin_";

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange; the provider that has it is eight times as large"
)]
pub fn cryptography() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // Every command on a worker's box shakes hands, and this exchange takes a tenth of the time of P-384.
    provider
        .kx_groups
        .sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    provider.into()
}

pub fn new_secret() -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("Linux always has random bytes to give");
    BASE64.encode(bytes)
}

pub fn pin_of(certificate: &[u8]) -> String {
    BASE64.encode(Sha256::digest(certificate))
}

pub fn personal(secret: &str, pin: &str) -> String {
    format!("{PERSONAL}{secret}.{pin}")
}

/// The secret, and the pin if the token has one.
pub fn split(token: &str) -> (&str, Option<&str>) {
    let personal = token
        .strip_prefix(PERSONAL)
        .and_then(|rest| rest.split_once('.'));
    personal.map_or((token, None), |(secret, pin)| (secret, Some(pin)))
}

/// Without its whole pin, a token would fail as if the head's certificate were at fault.
pub fn check_personal(token: &str) -> Result<(), String> {
    let advice = "make one with `labq token create` on a lab box";
    if token.starts_with(JOIN) {
        return Err(format!(
            "that token is for a worker to join with, and not for a person; {advice}"
        ));
    }
    match split(token).1 {
        Some(pin) if pin.len() == pin_of(b"").len() => Ok(()),
        _ => Err(format!(
            "the token is cut short or damaged; paste all of it, from {PERSONAL} on, or {advice}"
        )),
    }
}

/// How to reach a head, and what to show it: a join token's content, and then a node's credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub urls: Vec<String>,
    pub pin: String,
    pub secret: String,
}

impl Ticket {
    pub fn encode(&self) -> String {
        let fields = [&self.secret, &self.pin]
            .into_iter()
            .chain(&self.urls)
            .map(String::as_str);
        // The closing line break shows that a pasted token is whole.
        format!(
            "{JOIN}{}",
            BASE64.encode(fields.map(|field| format!("{field}\n")).collect::<String>() + "\n")
        )
    }

    pub fn decode(token: &str) -> Result<Ticket, String> {
        let token: String = token.split_whitespace().collect();
        let advice = "make one on the head with `labq token create --worker`";
        let body = token.strip_prefix(JOIN).ok_or(format!(
            "that is not a join token (they begin {JOIN}); {advice}"
        ))?;
        let text = BASE64
            .decode(body)
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .unwrap_or_default();
        let mut fields = text
            .strip_suffix("\n\n")
            .unwrap_or_default()
            .lines()
            .map(str::to_string);
        match (fields.next(), fields.next()) {
            (Some(secret), Some(pin)) => Ok(Ticket {
                secret,
                pin,
                urls: fields.collect(),
            }),
            _ => Err(format!(
                "the join token is cut short or damaged; paste all of it, or {advice}"
            )),
        }
    }
}
