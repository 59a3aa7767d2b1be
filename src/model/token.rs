//! The record of a token, a link or a browser session.

use super::{ForwardTarget, Time};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};
use utoipa::ToSchema;

/// What is known of a token, which is everything but its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: u64,
    pub kind: TokenKind,
    /// The user that it speaks for or, for a join token, that made it; for a node's credential, the node.
    pub subject: String,
    /// It speaks for an admin, whatever the configuration's `admins` say.
    pub admin: bool,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    /// The id of the token or session that it was made with. Revoking that revokes this too.
    #[serde(default)]
    pub made_with: Option<u64>,
    /// What its maker called it.
    #[serde(default)]
    pub name: Option<String>,
    /// For the kind `forward`, the server that it lets its holder into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<ForwardTarget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TokenKind {
    Personal,
    /// Buys one node's credential.
    Join,
    Node,
    /// Buys one browser session.
    Login,
    Session,
    /// A link to a server in a job, or the cookie that it has bought.
    Forward,
}

impl fmt::Display for TokenKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for TokenKind {
    type Err = String;

    fn from_str(text: &str) -> Result<TokenKind, String> {
        TokenKind::deserialize(
            serde::de::value::StrDeserializer::<serde::de::value::Error>::new(text),
        )
        .map_err(|error| error.to_string())
    }
}
