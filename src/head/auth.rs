//! Finds out who is calling: from the kernel over the Unix socket, from the worker that relays the call, or from a token.

use super::{Head, commands::session_secret, fair_queue::CONNECTION, listen::Peer};
use crate::{
    model::{Actor, Code, Refusal, Token, TokenKind},
    sys::{self, connections::Holder, places},
    wire::tokens,
};
use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};
use nix::unistd::Uid;
use std::sync::Arc;

/// Has the session's page key.
pub const PAGE_HEADER: &str = "labq-page";

/// The names of all of labq's cookies begin with this.
pub const COOKIE_START: &str = "labq_";
const COOKIES_TRIED: usize = 8;

/// Each as `NAME=VALUE`.
pub fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    lines
        .filter_map(|value| str::from_utf8(value.as_bytes()).ok())
        .flat_map(|line| line.split(';'))
        .map(str::trim)
}

/// A browser sets no header when it downloads a file, so for reading the key may be in the query.
fn page_key(parts: &Parts) -> Option<&str> {
    let in_query = || {
        parts
            .uri
            .query()?
            .split('&')
            .find_map(|pair| pair.strip_prefix("page_key="))
    };
    match parts.headers.get(PAGE_HEADER) {
        Some(value) => value.to_str().ok(),
        None => in_query().filter(|_| parts.method.is_safe()),
    }
}

#[derive(Clone)]
pub struct Caller {
    pub actor: Actor,
    /// An admin by being root or the head's user, and not by the configuration's list.
    pub by_right: bool,
    /// The node whose root this is.
    root_of: Option<String>,
    /// The node whose worker relays the call.
    pub relay: Option<String>,
    /// The id of the token or session that was shown.
    pub token: Option<u64>,
}

impl Caller {
    pub fn admin_by_right(actor: Actor) -> Caller {
        Caller {
            actor,
            by_right: true,
            root_of: None,
            relay: None,
            token: None,
        }
    }

    pub fn require_admin(&self, what: &str) -> Result<(), Refusal> {
        let detail = || {
            format!(
                "only an admin may {what}: root or labq's user on the head's box, or someone in `admins`"
            )
        };
        if self.actor.admin {
            Ok(())
        } else {
            Err(Code::Forbidden.because(detail()))
        }
    }

    pub fn require_admin_of(&self, node: &str) -> Result<(), Refusal> {
        if self.root_of.as_deref() == Some(node) {
            Ok(())
        } else {
            self.require_admin("change a node")
        }
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then(|| tokens::split(token.trim()).0)
}

impl Head {
    /// Cookies ignore ports, so two heads on one box need different names.
    pub(super) fn cookie_name(&self) -> String {
        format!("{COOKIE_START}{}", &self.pin[..8])
    }

    pub(super) async fn token(
        &self,
        secret: &str,
        kind: TokenKind,
    ) -> Result<Option<Token>, Refusal> {
        let secret = secret.to_string();
        let token = self
            .readers
            .read(move |store| Ok(store.token(&secret, sys::now())?))
            .await?;
        Ok(token.filter(|token| token.kind == kind))
    }

    /// As [`Head::token`], and a wrong one counts as a failed login.
    pub(super) async fn log_in(
        &self,
        secret: &str,
        kind: TokenKind,
    ) -> Result<Option<Token>, Refusal> {
        let token = self.token(secret, kind).await?;
        if token.is_none() && !secret.is_empty() {
            self.failed_logins.count(&CONNECTION.get().origin)?;
        }
        Ok(token)
    }

    fn caller(&self, user: String, by_right: bool) -> Caller {
        let admin = by_right || self.config.borrow().admins.contains(&user);
        Caller {
            actor: Actor { user, admin },
            by_right,
            root_of: None,
            relay: None,
            token: None,
        }
    }

    pub(super) async fn session(&self, parts: &Parts) -> Result<Option<Token>, Refusal> {
        let Some(page_key) = page_key(parts) else {
            return Ok(None);
        };
        let secret = |cookie: &str| session_secret(cookie, page_key);
        self.token_in_cookie(
            &parts.headers,
            &self.cookie_name(),
            secret,
            TokenKind::Session,
        )
        .await
    }

    /// A browser sends a stale cookie by itself, so that is no failed login.
    pub(super) async fn token_in_cookie(
        &self,
        headers: &HeaderMap,
        name: &str,
        secret: impl Fn(&str) -> String,
        kind: TokenKind,
    ) -> Result<Option<Token>, Refusal> {
        // Any server on this host can set a cookie of the same name, which must not hide the real one.
        let named = cookies(headers).filter_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        for cookie in Vec::from_iter(named.take(COOKIES_TRIED)) {
            if let Some(token) = self.token(&secret(cookie), kind).await? {
                return Ok(Some(token));
            }
        }
        Ok(None)
    }
}

impl FromRequestParts<Arc<Head>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, head: &Arc<Head>) -> Result<Caller, Refusal> {
        let (caller, token) = Caller::identify(parts, head).await?;
        CONNECTION
            .get()
            .claim(Holder::User(caller.actor.user.clone()), token.as_ref())
            .map(|()| caller)
    }
}

impl Caller {
    /// With the token that was shown.
    async fn identify(parts: &Parts, head: &Head) -> Result<(Caller, Option<Token>), Refusal> {
        let mend = "get one with `labq token create` on a lab box, and give it to `labq login`, or send it as \
                    `Authorization: Bearer TOKEN`";
        let token = match (
            bearer(&parts.headers),
            parts.extensions.get::<Peer>().cloned(),
        ) {
            (Some(secret), _) => (head.log_in(secret, TokenKind::Personal).await?)
                .ok_or_else(|| format!("the token is unknown, expired or revoked; {mend}")),
            (None, Some(Peer::Local(uid))) => {
                // A directory service can be slow to answer.
                let name = tokio::task::spawn_blocking(move || places::user_name(uid)).await;
                let name = name.map_err(|error| Code::Unavailable.because(error.to_string()))?;
                return Ok((
                    head.caller(name, uid.is_root() || uid == Uid::effective()),
                    None,
                ));
            }
            (None, Some(Peer::Relayed { node, user })) => {
                let root_of = (user == "root").then(|| node.clone());
                return Ok((
                    Caller {
                        root_of,
                        relay: Some(node),
                        ..head.caller(user, false)
                    },
                    None,
                ));
            }
            (None, _) => head
                .session(parts)
                .await?
                .ok_or_else(|| format!("this needs a token; {mend}")),
        };
        let token = token.map_err(|why| Code::Unauthenticated.because(why))?;
        Ok((
            Caller {
                token: Some(token.id),
                ..head.caller(token.subject.clone(), token.admin)
            },
            Some(token),
        ))
    }
}

/// A caller or, where the configuration has `public_queue`, anybody.
pub struct MaybeCaller(pub Option<Caller>);

impl MaybeCaller {
    /// No user has an empty name, so a stranger owns nothing.
    pub fn into_actor(self) -> Actor {
        self.0.map_or(
            Actor {
                user: String::new(),
                admin: false,
            },
            |caller| caller.actor,
        )
    }
}

impl FromRequestParts<Arc<Head>> for MaybeCaller {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        head: &Arc<Head>,
    ) -> Result<MaybeCaller, Refusal> {
        let is_public = head.config.borrow().public_queue && bearer(&parts.headers).is_none();
        match Caller::from_request_parts(parts, head).await {
            Err(refusal) if is_public && refusal.code == Code::Unauthenticated => {
                Ok(MaybeCaller(None))
            }
            caller => caller.map(|caller| MaybeCaller(Some(caller))),
        }
    }
}

/// A worker, by the name that its credential was given.
pub struct Worker(pub String);

impl FromRequestParts<Arc<Head>> for Worker {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, head: &Arc<Head>) -> Result<Worker, Refusal> {
        let token = head
            .token(bearer(&parts.headers).unwrap_or_default(), TokenKind::Node)
            .await?;
        let unknown = "the head does not know this node, or has removed it; join again with --join and a new token";
        let name = token
            .ok_or_else(|| Code::Unauthenticated.because(unknown))?
            .subject;
        CONNECTION
            .get()
            .claim(Holder::Node(name.clone()), None)
            .map(|()| Worker(name))
    }
}
