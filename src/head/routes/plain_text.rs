//! Answers for people at curl: with `Accept: text/plain`, a route gives the text that `labq` prints.

use crate::{api::Problem, terminal};
use axum::{
    Json,
    extract::{FromRequestParts, Request},
    http::{HeaderMap, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use std::convert::Infallible;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Json,
    Text,
}

impl Wanted {
    /// Libraries name both kinds by default, and expect JSON.
    fn by(headers: &HeaderMap) -> Wanted {
        let accept = headers
            .get(header::ACCEPT)
            .and_then(|value| value.to_str().ok());
        match accept.unwrap_or_default().to_ascii_lowercase() {
            accept if accept.contains("text/plain") && !accept.contains("json") => Wanted::Text,
            _ => Wanted::Json,
        }
    }

    pub fn reply<T: Serialize>(self, value: &T, as_text: impl FnOnce(&T) -> String) -> Response {
        match self {
            Wanted::Json => Json(value).into_response(),
            Wanted::Text => as_text(value).into_response(),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Wanted {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Wanted, Infallible> {
        Ok(Wanted::by(&parts.headers))
    }
}

pub fn notices(notices: &[String]) -> String {
    notices
        .iter()
        .map(|notice| format!("labq: note: {}\n", terminal::sanitize(notice)))
        .collect()
}

/// Makes a problem document into a line, for any route.
pub async fn problems(request: Request, next: Next) -> Response {
    // Only a browser that opens an address asks for this.
    let accept = request
        .headers()
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok());
    let is_opened = accept.is_some_and(|accept| accept.contains("application/xhtml+xml"));
    let wanted = Wanted::by(request.headers());
    let response = next.run(request).await;
    let problem = response
        .extensions()
        .get::<Problem>()
        .filter(|_| is_opened || wanted == Wanted::Text);
    let Some(line) =
        problem.map(|problem| format!("labq: {}\n", terminal::sanitize(&problem.detail)))
    else {
        return response;
    };
    let (mut parts, _) = response.into_parts();
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    (parts, line).into_response()
}
