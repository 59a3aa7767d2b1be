//! Making, listing and revoking tokens.

use super::extract::{self, Answer, Path, Shared};
use crate::{
    api::{CreatedToken, NewToken},
    head::{
        Head,
        auth::Caller,
        commands::{CreateToken, RevokeToken, SINGLE_USE_SECONDS},
    },
    model::{Code, Refusal, Token, TokenKind, check_name, units},
    sys,
    wire::tokens::{self, Ticket},
};
use axum::{Json, body::Body, http::StatusCode};

const NAME_CHARS: usize = 80;

pub async fn create_token(
    head: &Head,
    caller: &Caller,
    wanted: NewToken,
) -> Result<CreatedToken, Refusal> {
    let subject = wanted.user.unwrap_or_else(|| caller.actor.user.clone());
    check_name("user", &subject).map_err(Refusal::invalid)?;
    let for_self = subject == caller.actor.user;
    if !for_self {
        caller.require_admin("make a token for someone else")?;
    }
    let name = wanted.name.as_deref().unwrap_or_default().trim();
    if name.chars().count() > NAME_CHARS || name.contains(char::is_control) {
        return Err(Refusal::invalid(format!(
            "name: use one line of at most {NAME_CHARS} characters"
        )));
    }
    let name = (!name.is_empty()).then(|| name.to_string());
    let secret = tokens::new_secret();
    let mut notices = Vec::new();
    let mut listening = head.listening.clone();
    listening.sort_by_key(|address| address.is_loopback());
    let token = match wanted.kind {
        TokenKind::Personal => tokens::personal(&secret, &head.pin),
        TokenKind::Login => {
            let address = &head.listening[head.best_listener()?];
            format!("{}/login?code={secret}", address.reachable_at()[0])
        }
        TokenKind::Join => {
            caller.require_admin("let a node join")?;
            listening.retain(|address| address.tls);
            let mut urls: Vec<String> = listening
                .iter()
                .flat_map(|address| address.reachable_at())
                .collect();
            if listening.iter().all(|address| address.is_loopback()) {
                notices.push(
                    "the token works only on this box; for others, start the head with --listen https://0.0.0.0:7443"
                        .into(),
                );
            }
            urls.extend(
                listening
                    .is_empty()
                    .then(|| format!("unix:{}", head.socket.display())),
            );
            Ticket {
                urls,
                pin: head.pin.clone(),
                secret: secret.clone(),
            }
            .encode()
        }
        TokenKind::Node | TokenKind::Session | TokenKind::Forward => {
            return Err(Refusal::invalid("kind: ask for personal, join or login"));
        }
    };
    let valid_for = wanted
        .valid_for
        .as_deref()
        .map(units::parse_duration)
        .transpose();
    let valid_for = valid_for.map_err(|why| Refusal::invalid(format!("valid_for: {why}")))?;
    let valid_for =
        valid_for.or((wanted.kind != TokenKind::Personal).then_some(SINGLE_USE_SECONDS));
    let now = sys::now();
    let admin = for_self && caller.by_right;
    let expires_at = valid_for.map(|seconds| now.plus_seconds(seconds));
    let made_with = caller.token;
    let record = Token {
        id: 0,
        kind: wanted.kind,
        subject,
        admin,
        created_at: now,
        expires_at,
        made_with,
        name,
        target: None,
    };
    let record = head
        .event_loop
        .send(CreateToken {
            token: record,
            secret,
        })
        .await?;
    if let Some(end) = record
        .expires_at
        .filter(|_| record.expires_at != expires_at)
    {
        notices.push(format!(
            "it expires at {end}, as the token that it was made with does"
        ));
    }
    let joinable = listening.first().filter(|_| wanted.kind == TokenKind::Join);
    let install = joinable.map(|address| super::download::install_line(head, address, &token));
    let shell_function = Some(&token)
        .filter(|_| wanted.kind == TokenKind::Personal)
        .and_then(|token| super::shell_function::for_token(head, record.id, token));
    Ok(CreatedToken {
        shell_function,
        record,
        token,
        install,
        notices,
    })
}

/// Makes a personal token, a join token, or a link that logs a browser in.
#[utoipa::path(post, path = "/api/v1/tokens", request_body = NewToken,
    responses((status = 201, description = "The token, shown only this once", body = CreatedToken)))]
pub async fn new_token(
    head: Shared,
    caller: Caller,
    body: Body,
) -> Result<(StatusCode, Json<CreatedToken>), Refusal> {
    let created =
        create_token(&head, &caller, extract::json(&extract::bytes(body).await?)?).await?;
    Ok((StatusCode::CREATED, Json(created)))
}

async fn visible(head: &Head, caller: &Caller) -> Result<Vec<Token>, Refusal> {
    let mut tokens = head
        .readers
        .read(|store| Ok(store.tokens(sys::now())?))
        .await?;
    tokens.retain(|token| {
        token.kind != TokenKind::Node
            && caller.actor.may_control(&token.subject)
            && (caller.actor.admin || !token.admin)
    });
    Ok(tokens)
}

/// Lists one's own tokens and browser sessions; for an admin, everyone's.
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = 200, description = "The tokens", body = Vec<Token>)))]
pub async fn list_tokens(head: Shared, caller: Caller) -> Answer<Vec<Token>> {
    visible(&head, &caller).await.map(Json)
}

/// Revokes a token or a session, and all tokens, login links and sessions that were made with it.
#[utoipa::path(delete, path = "/api/v1/tokens/{id}", params(("id" = u64, Path)),
    responses((status = 200, description = "The token as it was", body = Token)))]
pub async fn revoke_token(head: Shared, caller: Caller, Path(id): Path<u64>) -> Answer<Token> {
    let unknown = || {
        Code::NotFound.because(format!(
            "you have no token {id}; `labq token list` shows them"
        ))
    };
    let token = visible(&head, &caller)
        .await?
        .into_iter()
        .find(|token| token.id == id)
        .ok_or_else(unknown)?;
    for revoked in head.event_loop.send(RevokeToken(id)).await? {
        head.connections.close_by_token(revoked);
    }
    Ok(Json(token))
}
