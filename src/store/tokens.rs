//! Tokens. Only a digest of each secret is kept.

use super::{
    Result, Store, digest,
    rows::{Columns, Json},
};
use crate::model::{Time, Token, TokenKind};
use rusqlite::{Row, params};

const UNEXPIRED: &str = "SELECT id, kind, subject, admin, created_at, expires_at, made_with, target, name FROM tokens \
                         WHERE (expires_at IS NULL OR expires_at > ?)";

fn read(row: &Row) -> rusqlite::Result<Token> {
    let mut c = Columns::of(row);
    Ok(Token {
        id: c.get()?,
        kind: c.get()?,
        subject: c.get()?,
        admin: c.get()?,
        created_at: c.get()?,
        expires_at: c.get()?,
        made_with: c.get()?,
        target: c.optional_json()?,
        name: c.get()?,
    })
}

impl Store {
    /// Returns the id that the token was given.
    pub fn put_token(&self, token: &Token, secret: &str) -> Result<u64> {
        self.execute(
            "REPLACE INTO tokens VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                digest(secret.as_bytes()),
                token.kind,
                token.subject,
                token.admin,
                token.created_at,
                token.expires_at,
                token.made_with,
                token.target.as_ref().map(Json),
                token.name
            ],
        )?;
        Ok(self.connection.last_insert_rowid().unsigned_abs())
    }

    pub fn token(&self, secret: &str, now: Time) -> Result<Option<Token>> {
        Ok(self
            .all(
                &format!("{UNEXPIRED} AND digest = ?"),
                params![now, digest(secret.as_bytes())],
                read,
            )?
            .pop())
    }

    pub fn tokens(&self, now: Time) -> Result<Vec<Token>> {
        self.all(&format!("{UNEXPIRED} ORDER BY id"), [now], read)
    }

    /// Also all that was made with it, and with those. Returns their ids.
    pub fn revoke_token(&self, id: u64) -> Result<Vec<u64>> {
        let sql = "WITH RECURSIVE family (id) AS (SELECT ? UNION SELECT t.id FROM tokens t JOIN family f ON t.made_with = f.id) \
                   DELETE FROM tokens WHERE id IN family RETURNING id";
        self.all(sql, [id], |row| row.get(0))
    }

    /// For one that has served its purpose. What was made with it stays, and counts as made with its own maker.
    pub fn retire_token(&self, id: u64) -> Result<()> {
        self.execute(
            "UPDATE tokens SET made_with = (SELECT made_with FROM tokens WHERE id = ?1) WHERE made_with = ?1",
            [id],
        )?;
        self.execute("DELETE FROM tokens WHERE id = ?", [id])
            .map(drop)
    }

    /// Also the links to jobs that have ended.
    pub(super) fn retire_expired_tokens(&self, now: Time) -> Result<()> {
        let expired = self.all(
            "SELECT id FROM tokens WHERE expires_at <= ? \
             OR (SELECT ended_at FROM tasks WHERE tasks.id = target ->> 'task') IS NOT NULL",
            [now],
            |row| row.get(0),
        )?;
        expired.into_iter().try_for_each(|id| self.retire_token(id))
    }

    pub fn revoke_node(&self, name: &str) -> Result<()> {
        self.execute(
            "DELETE FROM tokens WHERE kind = ? AND subject = ?",
            params![TokenKind::Node, name],
        )
        .map(drop)
    }
}
