//! Logging a browser in and out.
//!
//! A session's secret has two halves. Browsers send the cookie to every port of the head's host, where anyone may run a
//! server, so it is only one of them. The other is the page key, which the page keeps where only its own origin can read.

use super::extract::{Answer, Query, Shared};
use crate::{
    api::SessionView,
    head::{
        Head,
        auth::{self, Caller},
        commands::{OpenSession, RedeemLoginLink, RetireToken, SESSION_SECONDS},
        listen::Peer,
    },
    model::{Code, Refusal, Token, TokenKind},
};
use axum::{
    Extension, Json,
    http::{HeaderMap, HeaderName, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect},
};

fn cookie(head: &Head, peer: &Peer, secret: &str, seconds: u64) -> [(HeaderName, String); 1] {
    let name = head.cookie_name();
    let secure = if matches!(peer, Peer::Network { tls: true, .. }) {
        "; Secure"
    } else {
        ""
    };
    [(
        header::SET_COOKIE,
        format!("{name}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"),
    )]
}

#[derive(serde::Deserialize)]
pub struct Login {
    code: String,
}

/// Exchanges a link's code for a session. A used or expired link leads to the page too, which says how to get another.
pub async fn follow_link(
    head: Shared,
    Extension(peer): Extension<Peer>,
    Query(Login { code }): Query<Login>,
) -> Result<impl IntoResponse, Refusal> {
    // Anyone can call this, so only a good code gets to the loop.
    let is_good = head.log_in(&code, TokenKind::Login).await?.is_some();
    let opened = if is_good {
        head.event_loop.send(RedeemLoginLink { code }).await?
    } else {
        None
    };
    let cookie = opened
        .as_ref()
        .map(|opened| cookie(&head, &peer, &opened.cookie, SESSION_SECONDS));
    // A browser sends what follows the `#` to no server.
    let target = opened.map_or("/?link=spent".to_string(), |opened| {
        format!("/#key={}", opened.page_key)
    });
    Ok((cookie, Redirect::to(&target)))
}

/// Says who is calling, if anyone. It needs no token.
#[utoipa::path(get, path = "/api/v1/session",
    responses((status = 200, description = "What the caller may see", body = SessionView)))]
pub async fn show_session(
    head: Shared,
    caller: Result<Caller, Refusal>,
    parts: Parts,
) -> Answer<SessionView> {
    let caller = match caller {
        Err(refusal) if refusal.code == Code::Unauthenticated => None,
        known => Some(known?.actor),
    };
    let id = head.session(&parts).await?.map(|session| session.id);
    let public_queue = head.config.borrow().public_queue;
    Ok(Json(SessionView {
        id,
        caller,
        public_queue,
        cluster_name: head.cluster_name().to_string(),
    }))
}

/// Exchanges the personal token in `Authorization` for a session, which ends no later than the token.
///
/// The answer has a cookie and a `labq-page` header. Each later call must send both.
#[utoipa::path(post, path = "/api/v1/session", responses((status = 204, description = "The cookie is set")))]
pub async fn log_in(
    head: Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let unknown = "the token is unknown, expired or revoked; `labq token create` on a lab box prints a new one";
    let token = head
        .log_in(
            auth::bearer(&headers).unwrap_or_default(),
            TokenKind::Personal,
        )
        .await?;
    let token = token.ok_or_else(|| Code::Unauthenticated.because(unknown))?;
    let opened = head
        .event_loop
        .send(OpenSession(Token {
            made_with: Some(token.id),
            ..token
        }))
        .await?;
    let cookie = cookie(&head, &peer, &opened.cookie, SESSION_SECONDS);
    Ok((
        StatusCode::NO_CONTENT,
        cookie,
        [(auth::PAGE_HEADER, opened.page_key)],
    ))
}

/// Ends the session whose cookie is sent. Tokens that were made in it stay.
#[utoipa::path(delete, path = "/api/v1/session", responses((status = 204, description = "It has ended")))]
pub async fn log_out(
    head: Shared,
    Extension(peer): Extension<Peer>,
    parts: Parts,
) -> Result<impl IntoResponse, Refusal> {
    let none = || Code::Unauthenticated.because("this browser is not logged in; reload the page");
    let session = head.session(&parts).await?.ok_or_else(none)?;
    head.event_loop.send(RetireToken(session.id)).await?;
    head.connections.close_by_token(session.id);
    Ok((StatusCode::NO_CONTENT, cookie(&head, &peer, "", 0)))
}
