//! How a refusal looks over HTTP: its status code and its problem document.

use crate::model::{Code, Refusal};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An error, as in RFC 9457.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    /// What is wrong, and what to change.
    pub detail: String,
    pub code: Code,
}

impl From<Refusal> for Problem {
    fn from(Refusal { code, detail }: Refusal) -> Problem {
        let status = match code {
            Code::Invalid => 400,
            Code::Unauthenticated => 401,
            Code::Forbidden => 403,
            Code::NotFound => 404,
            Code::MethodNotAllowed => 405,
            Code::AlreadyEnded | Code::Conflict => 409,
            Code::TooLarge => 413,
            Code::TooMany => 429,
            Code::Unavailable | Code::HeadUnreachable => 503,
            Code::Other => 500,
            Code::UnknownPartition
            | Code::UnknownNode
            | Code::UnknownFeature
            | Code::BadDependency
            | Code::TimeLimit
            | Code::Unsatisfiable => 422,
        };
        let title = hyper::StatusCode::from_u16(status)
            .ok()
            .and_then(|status| status.canonical_reason());
        Problem {
            title: title.unwrap_or_default().to_string(),
            status,
            detail,
            code,
        }
    }
}

impl axum::response::IntoResponse for Refusal {
    fn into_response(self) -> axum::response::Response {
        let problem = Problem::from(self);
        let status = hyper::StatusCode::from_u16(problem.status).unwrap_or_default();
        let challenge =
            (problem.code == Code::Unauthenticated).then_some([("www-authenticate", "Bearer")]);
        (
            status,
            challenge,
            [("content-type", "application/problem+json")],
            axum::Extension(problem.clone()),
            axum::Json(problem),
        )
            .into_response()
    }
}
