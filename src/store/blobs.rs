//! Scripts and environments, the keys that make a repeated submission harmless, and their expiry.

use super::{Result, Store, rows::Json};
use crate::model::{Blob, Time};
use rusqlite::params;
use sha2::{Digest, Sha256};

const KEY_LIFETIME_SECONDS: u64 = 7 * 86_400;

const IN_USE: &str = "WITH kept AS (SELECT script, environment FROM jobs WHERE ended_at IS NULL OR ended_at >= ?1), \
    in_use AS (SELECT script FROM kept UNION SELECT environment FROM kept WHERE environment IS NOT NULL)";

/// SHA-256, in hexadecimal.
pub fn digest(content: &[u8]) -> String {
    Sha256::digest(content)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn blob(content: Vec<u8>) -> Blob {
    Blob {
        digest: digest(&content),
        content,
    }
}

impl Store {
    pub fn put_blob(&self, blob: &Blob) -> Result<usize> {
        self.execute(
            "INSERT OR IGNORE INTO blobs VALUES (?, ?)",
            params![blob.digest, blob.content],
        )
    }

    pub fn blob(&self, digest: &str) -> Result<Option<Vec<u8>>> {
        Ok(self
            .all(
                "SELECT content FROM blobs WHERE digest = ?",
                [digest],
                |row| row.get(0),
            )?
            .pop())
    }

    /// Those that no job uses which is unfinished, or has ended since then.
    pub fn unused_blobs(&self, since: Time) -> Result<Vec<String>> {
        let sql = format!("{IN_USE} SELECT digest FROM blobs WHERE digest NOT IN in_use");
        self.all(&sql, [since], |row| row.get(0))
    }

    /// Spares those that a job has taken up since they were `found_at`.
    pub fn forget_blobs(&self, digests: &[String], found_at: Time) -> Result<()> {
        let sql = format!(
            "{IN_USE} DELETE FROM blobs WHERE digest IN (SELECT value FROM json_each(?2)) AND digest NOT IN in_use"
        );
        self.execute(&sql, params![found_at, Json(digests)])
            .map(drop)
    }

    /// Of submissions, and tokens.
    pub fn expire_keys(&self, now: Time) -> Result<()> {
        self.execute(
            "DELETE FROM submission_keys WHERE at < ?",
            [now.minus_seconds(KEY_LIFETIME_SECONDS)],
        )?;
        self.retire_expired_tokens(now)
    }
}
