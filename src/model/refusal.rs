//! Errors that callers see: a code for programs, and a sentence for people.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Why a call was turned down. `detail` says what to change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub code: Code,
    pub detail: String,
}

/// The kinds of refusal that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Invalid,
    TooLarge,
    UnknownPartition,
    UnknownNode,
    UnknownFeature,
    BadDependency,
    TimeLimit,
    /// No known node could ever meet the request.
    Unsatisfiable,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    AlreadyEnded,
    /// The job or node is not in a state that allows this.
    Conflict,
    /// The caller is at a limit, and must let go of something first.
    TooMany,
    /// Nothing was done, and the same call may work later.
    Unavailable,
    /// A worker could not pass the call on. Nothing was done.
    HeadUnreachable,
    /// A kind that a later release added.
    #[serde(other)]
    Other,
}

impl Code {
    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal {
            code: self,
            detail: detail.into(),
        }
    }
}

impl Refusal {
    pub fn invalid(detail: impl Into<String>) -> Refusal {
        Code::Invalid.because(detail)
    }

    pub fn no_job(id: impl std::fmt::Display) -> Refusal {
        Code::NotFound.because(format!(
            "there is no job {id}; `labq queue --all` lists them"
        ))
    }

    pub fn not_owner(id: impl std::fmt::Display, owner: &str) -> Refusal {
        Code::Forbidden.because(format!(
            "job {id} belongs to {owner}; only they or an admin may do that"
        ))
    }
}
