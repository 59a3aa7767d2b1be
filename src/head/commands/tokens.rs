//! Commands that make and end tokens, sessions and nodes' credentials.
//!
//! A token lasts no longer than any personal token that it stems from, and a single-use one is used once.

use crate::{
    head::event_loop::{Command, Core},
    model::{Code, Refusal, Token, TokenKind, limits},
    wire::tokens,
};

pub const SESSION_SECONDS: u64 = 90 * 86_400;
/// For join tokens and links.
pub const SINGLE_USE_SECONDS: u64 = 3600;

/// The reply has the token's id, and its real expiry.
pub struct CreateToken {
    pub token: Token,
    pub secret: String,
}

impl Command for CreateToken {
    type Reply = Token;

    fn apply(self, core: &mut Core) -> Result<Token, Refusal> {
        let CreateToken { mut token, secret } = self;
        let all = core.store().tokens(core.cluster().now())?;
        if all
            .iter()
            .filter(|other| other.subject == token.subject)
            .count()
            >= limits::TOKENS
        {
            return Err(Code::TooMany.because(format!(
                "{} has {} tokens and sessions, which is the most; end some with `labq token revoke`",
                token.subject,
                limits::TOKENS
            )));
        }
        let find = |id: Option<u64>| all.iter().find(|other| Some(other.id) == id);
        if token.made_with.is_some() && find(token.made_with).is_none() {
            return Err(Code::Unauthenticated
                .because("the token has just been revoked, or has expired; get another"));
        }
        let makers = std::iter::successors(find(token.made_with), |maker| find(maker.made_with));
        let expiries = makers
            .filter(|maker| maker.kind == TokenKind::Personal)
            .filter_map(|maker| maker.expires_at);
        token.expires_at = expiries.chain(token.expires_at).min();
        token.id = core.write(|store, _| store.put_token(&token, &secret))?;
        Ok(token)
    }
}

/// Also ends all that was made with it. The reply has their ids, and its own.
pub struct RevokeToken(pub u64);

impl Command for RevokeToken {
    type Reply = Vec<u64>;

    fn apply(self, core: &mut Core) -> Result<Vec<u64>, Refusal> {
        core.write(|store, _| store.revoke_token(self.0))
    }
}

/// What was made with it stays.
pub struct RetireToken(pub u64);

impl Command for RetireToken {
    type Reply = ();

    fn apply(self, core: &mut Core) -> Result<(), Refusal> {
        core.write(|store, _| store.retire_token(self.0))
    }
}

/// The two halves of a browser session's secret.
pub struct Session {
    pub cookie: String,
    pub page_key: String,
}

pub fn session_secret(cookie: &str, page_key: &str) -> String {
    format!("{cookie}.{page_key}")
}

/// Opens one that speaks for the same user as this token, and has the same maker.
pub struct OpenSession(pub Token);

impl Command for OpenSession {
    type Reply = Session;

    fn apply(self, core: &mut Core) -> Result<Session, Refusal> {
        let now = core.cluster().now();
        let session = Session {
            cookie: tokens::new_secret(),
            page_key: tokens::new_secret(),
        };
        let expires_at = Some(now.plus_seconds(SESSION_SECONDS));
        let token = Token {
            kind: TokenKind::Session,
            created_at: now,
            expires_at,
            ..self.0
        };
        CreateToken {
            token,
            secret: session_secret(&session.cookie, &session.page_key),
        }
        .apply(core)?;
        Ok(session)
    }
}

/// The reply is `None` if the link is used or expired.
pub struct RedeemLoginLink {
    pub code: String,
}

impl Command for RedeemLoginLink {
    type Reply = Option<Session>;

    fn apply(self, core: &mut Core) -> Result<Option<Session>, Refusal> {
        let Some(login) = find(core, &self.code, TokenKind::Login)? else {
            return Ok(None);
        };
        RetireToken(login.id).apply(core)?;
        OpenSession(login).apply(core).map(Some)
    }
}

/// Gives a node a credential, in place of any that it had.
pub struct EnrolNode {
    pub name: String,
    pub secret: String,
}

impl Command for EnrolNode {
    type Reply = ();

    fn apply(self, core: &mut Core) -> Result<(), Refusal> {
        let token = Token {
            name: None,
            id: 0,
            kind: TokenKind::Node,
            subject: self.name,
            admin: false,
            created_at: core.cluster().now(),
            expires_at: None,
            made_with: None,
            target: None,
        };
        core.write(|store, _| store.revoke_node(&token.subject))?;
        core.write(|store, _| store.put_token(&token, &self.secret))?;
        Ok(())
    }
}

/// Exchanges a join token for a new node's credential.
pub struct JoinNode {
    pub join_secret: String,
    pub node: EnrolNode,
}

impl Command for JoinNode {
    type Reply = ();

    fn apply(self, core: &mut Core) -> Result<(), Refusal> {
        let token = find(core, &self.join_secret, TokenKind::Join)?.ok_or_else(spent_join_token)?;
        let name = &self.node.name;
        if core.cluster().node(name).is_ok() {
            let mend =
                format!("choose another with --name, or free it with `labq node remove {name}`");
            return Err(
                Code::Conflict.because(format!("the lab has a node named {name} already; {mend}"))
            );
        }
        RetireToken(token.id).apply(core)?;
        self.node.apply(core)
    }
}

pub fn spent_join_token() -> Refusal {
    Code::Unauthenticated.because(
        "the join token is used or expired; make another with `labq token create --worker`",
    )
}

pub(super) fn find(core: &Core, secret: &str, kind: TokenKind) -> Result<Option<Token>, Refusal> {
    Ok(core
        .store()
        .token(secret, core.cluster().now())?
        .filter(|token| token.kind == kind))
}
