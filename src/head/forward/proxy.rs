//! Answers the requests at one user's port: it exchanges a link for a cookie, and passes what comes with that cookie on
//! to the job's server.

use super::{headers, server};
use crate::{
    api::Problem,
    head::{
        commands::{RedeemForwardLink, SESSION_SECONDS, link_code_secret, link_cookie_secret},
        fair_queue::CONNECTION,
        listen::Peer,
        state::Head,
    },
    model::{Code, FORWARD_PATH_START, ForwardTarget, Refusal, TokenKind},
    sys::connections::Holder,
    wire::tokens,
};
use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{StatusCode, Version, header},
    response::{IntoResponse, Redirect, Response},
};
use hyper_util::rt::TokioIo;
use std::sync::Arc;

pub const CODE_PARAMETER: &str = "labq_code";
const COOKIE: &str = "labq_link";

pub fn new_path() -> String {
    format!("{FORWARD_PATH_START}{}", tokens::new_secret())
}

/// Splits a link's secret path off the start of a URL's path.
fn split_path(whole: &str) -> Option<(&str, &str)> {
    let length = whole.strip_prefix(FORWARD_PATH_START)?.find('/')? + FORWARD_PATH_START.len();
    let (path, rest) = whole.split_at(length);
    let is_plain = path[1..]
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_plain.then_some((path, rest))
}

/// The port of one user.
#[derive(Clone)]
struct Site {
    head: Arc<Head>,
    user: String,
}

pub fn router(head: Arc<Head>, user: String) -> Router {
    Router::new()
        .fallback(answer)
        .with_state(Site { head, user })
}

async fn answer(State(site): State<Site>, request: Request) -> Response {
    let mut response = route(&site, request).await.unwrap_or_else(|refusal| {
        let Problem { status, detail, .. } = refusal.into();
        // A person reads it in a browser.
        let status = StatusCode::from_u16(status).unwrap_or_default();
        (
            status,
            [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")],
            format!("labq: {detail}\n"),
        )
            .into_response()
    });
    headers::keep_path_secret(response.headers_mut());
    response
}

fn needs_a_link() -> Refusal {
    Code::Unauthenticated.because(
        "this needs a link, and each works once; get a new one with `labq forward JOB [PORT]`, or with Open on the job's page",
    )
}

async fn route(site: &Site, mut request: Request) -> Result<Response, Refusal> {
    let whole = request
        .uri()
        .path_and_query()
        .map(ToString::to_string)
        .unwrap_or_default();
    let Some((path, rest)) = split_path(&whole) else {
        // A page that knows nothing of the secret path asks for `/style.css`. Where it came from tells the path.
        let referrer = headers::own_referrer(request.headers()).ok_or_else(needs_a_link)?;
        let (path, _) = split_path(referrer).ok_or_else(needs_a_link)?;
        return Ok(Redirect::temporary(&format!("{path}{whole}")).into_response());
    };
    if !headers::comes_from_own_origin(request.headers()) {
        return Err(Code::Forbidden.because("another site's page may not call a job's server"));
    }
    let is_secure = matches!(
        request.extensions().get(),
        Some(Peer::Network { tls: true, .. })
    );
    let code = rest.strip_prefix(&format!("/?{CODE_PARAMETER}="));
    if let Some(code) = code
        && let Some(cookie) = redeem(site, path, code).await?
    {
        let secure = if is_secure { "; Secure" } else { "" };
        let cookie = format!(
            "{COOKIE}={cookie}; Path={path}/; Max-Age={SESSION_SECONDS}; HttpOnly; SameSite=Lax{secure}"
        );
        return Ok((
            [(header::SET_COOKIE, cookie)],
            Redirect::to(&format!("{path}/")),
        )
            .into_response());
    }

    let secret = |cookie: &str| link_cookie_secret(path, cookie);
    let token = site
        .head
        .token_in_cookie(request.headers(), COOKIE, secret, TokenKind::Forward)
        .await?;
    let token = token
        .filter(|token| token.subject == site.user)
        .ok_or_else(needs_a_link)?;
    let target = token.target.ok_or_else(needs_a_link)?;
    CONNECTION
        .get()
        .claim(Holder::User(site.user.clone()), Some(&token))?;
    if code.is_some() {
        return Ok(Redirect::to(&format!("{path}/")).into_response());
    }

    let host = headers::host(request.headers()).to_string();
    // Only a notebook has been told its path.
    let hidden_path = target.port.map(|_| path);
    let uri = hidden_path.map_or(&whole[..], |_| rest).parse();
    *request.uri_mut() = uri.map_err(|_| Refusal::invalid("the URL is not valid"))?;
    headers::prepare_request(request.headers_mut(), hidden_path, is_secure);
    let mut response = pass_on(site, target, request).await?;
    headers::confine_response(response.headers_mut(), &host, path);
    Ok(response)
}

/// Returns the cookie that the code buys.
async fn redeem(site: &Site, path: &str, code: &str) -> Result<Option<String>, Refusal> {
    // Anyone can call this, so only a good code gets to the loop.
    let link = site
        .head
        .token(&link_code_secret(path, code), TokenKind::Forward)
        .await?;
    if link.is_none_or(|link| link.subject != site.user) {
        return Ok(None);
    }
    let command = RedeemForwardLink {
        path: path.to_string(),
        code: code.to_string(),
    };
    site.head.event_loop.send(command).await
}

async fn pass_on(
    site: &Site,
    target: ForwardTarget,
    mut request: Request,
) -> Result<Response, Refusal> {
    let job = target.task;
    let absent = || {
        Code::Unavailable.because(match target.port {
            Some(port) => format!(
                "no process of job {job} listens on port {port}; start the server, and reload"
            ),
            None => {
                format!("JupyterLab does not answer in job {job}; `labq logs {job}` may say why")
            }
        })
    };
    let broken = |error: hyper::Error| {
        Code::Unavailable.because(format!(
            "the server in job {job} gave no HTTP answer: {error}"
        ))
    };
    let stream = server::connect(&site.head, &site.user, target)
        .await?
        .ok_or_else(absent)?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
        .await
        .map_err(broken)?;
    tokio::spawn(connection.with_upgrades());
    let from_browser = hyper::upgrade::on(&mut request);
    let mut response = sender.send_request(request).await.map_err(broken)?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let from_server = hyper::upgrade::on(&mut response);
        let connection = CONNECTION.get();
        tokio::spawn(async move {
            let mut browser = TokioIo::new(from_browser.await.ok()?);
            let mut server = TokioIo::new(from_server.await.ok()?);
            connection
                .hold(tokio::io::copy_bidirectional(&mut browser, &mut server))
                .await
        });
    } else {
        // The browser's connection stays open, whatever becomes of the one to the server.
        *response.version_mut() = Version::HTTP_11;
        response.headers_mut().remove(header::CONNECTION);
    }
    Ok(response.map(Body::new))
}
