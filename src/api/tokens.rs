//! The documents for making tokens and for browser sessions.

use crate::model::{Actor, Token, TokenKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// `personal`, `join`, or `login` for a link to the page.
    pub kind: TokenKind,
    /// By default the caller. Only admins may name another.
    pub user: Option<String>,
    /// Such as `2h`. By default a personal token never expires, and the others do after an hour.
    pub valid_for: Option<String>,
    /// What it is for, to tell it from others.
    pub name: Option<String>,
}

impl NewToken {
    /// The caller's own, for as long as its kind usually lasts.
    pub fn of_kind(kind: TokenKind) -> NewToken {
        NewToken {
            kind,
            user: None,
            valid_for: None,
            name: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    #[serde(flatten)]
    pub record: Token,
    /// Shown only now. For a login, the link to open.
    pub token: String,
    /// With a join token, if the head listens with HTTPS: a shell line that installs labq on a box and joins it.
    pub install: Option<String>,
    /// With a personal token, if the head listens on a port: a shell function `labq` that needs only curl.
    #[serde(default)]
    pub shell_function: Option<String>,
    pub notices: Vec<String>,
}

/// What a browser may see.
#[derive(Debug, Serialize, ToSchema)]
pub struct SessionView {
    /// Of the session whose cookie was sent, as the list of tokens has it.
    pub id: Option<u64>,
    /// Null without a login.
    pub caller: Option<Actor>,
    /// The queue and the nodes may be seen without one.
    pub public_queue: bool,
    pub cluster_name: String,
}
