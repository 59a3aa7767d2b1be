//! Commands for links to the web servers in jobs.

use super::tokens::{CreateToken, RetireToken, SESSION_SECONDS, find};
use crate::{
    head::event_loop::{Command, Core},
    model::{Refusal, Token, TokenKind},
    store::ForwardPort,
    wire::tokens,
};

/// A link's code and its cookie each count only below its own path, and neither in place of the other.
pub fn link_code_secret(path: &str, code: &str) -> String {
    format!("code {path} {code}")
}

pub fn link_cookie_secret(path: &str, cookie: &str) -> String {
    format!("cookie {path} {cookie}")
}

/// Exchanges a link's code for a cookie. The reply is `None` if the link is used or expired.
pub struct RedeemForwardLink {
    pub path: String,
    pub code: String,
}

impl Command for RedeemForwardLink {
    type Reply = Option<String>;

    fn apply(self, core: &mut Core) -> Result<Option<String>, Refusal> {
        let Some(link) = find(
            core,
            &link_code_secret(&self.path, &self.code),
            TokenKind::Forward,
        )?
        else {
            return Ok(None);
        };
        RetireToken(link.id).apply(core)?;
        let cookie = tokens::new_secret();
        let token = Token {
            expires_at: Some(core.cluster().now().plus_seconds(SESSION_SECONDS)),
            ..link
        };
        let secret = link_cookie_secret(&self.path, &cookie);
        CreateToken { token, secret }.apply(core)?;
        Ok(Some(cookie))
    }
}

pub struct RecordForwardPort(pub ForwardPort);

impl Command for RecordForwardPort {
    type Reply = ();

    fn apply(self, core: &mut Core) -> Result<(), Refusal> {
        core.write(|store, _| store.put_forward_port(&self.0))
    }
}
