//! Notifications that wait for delivery, and the record of what people have been told already.

use super::{
    Result, Store,
    rows::{Columns, Json},
};
use crate::model::{JobId, Notice, OutboxMessage, Time};
use rusqlite::{Row, params};
use std::collections::BTreeMap;

const MESSAGE: &str = "SELECT id, channel, recipient, notice, tries, due_at, error FROM outbox";

#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub waiting: u64,
    pub refused: u64,
}

fn read(row: &Row) -> rusqlite::Result<OutboxMessage> {
    let mut c = Columns::of(row);
    Ok(OutboxMessage {
        id: c.get()?,
        channel: c.get()?,
        recipient: c.get()?,
        notice: c.json()?,
        tries: c.get()?,
        due_at: c.get()?,
        error: c.get()?,
    })
}

impl Store {
    /// A new message is due since 1970, so that it goes out whatever is done to the clock.
    pub fn put_message(
        &self,
        channel: &str,
        recipient: Option<&str>,
        notice: &Notice,
    ) -> Result<()> {
        let sql = "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, 0, 0, NULL)";
        self.execute(sql, params![channel, recipient, Json(notice), notice.at])
            .map(drop)
    }

    /// The one that is due first, and of equals the oldest.
    pub fn next_message(&self, channel: &str) -> Result<Option<OutboxMessage>> {
        let sql = format!(
            "{MESSAGE} WHERE channel = ? AND due_at IS NOT NULL ORDER BY due_at, id LIMIT 1"
        );
        Ok(self.all(&sql, [channel], read)?.pop())
    }

    pub fn oldest_messages(&self, channel: &str, limit: u32) -> Result<Vec<OutboxMessage>> {
        self.all(
            &format!("{MESSAGE} WHERE channel = ? ORDER BY id LIMIT ?"),
            params![channel, limit],
            read,
        )
    }

    /// By channel.
    pub fn backlogs(&self) -> Result<BTreeMap<String, Backlog>> {
        let sql =
            "SELECT channel, count(due_at), count(*) - count(due_at) FROM outbox GROUP BY channel";
        let rows = self.all(sql, [], |row| {
            Ok((
                row.get(0)?,
                Backlog {
                    waiting: row.get(1)?,
                    refused: row.get(2)?,
                },
            ))
        });
        Ok(rows?.into_iter().collect())
    }

    pub fn remove_message(&self, id: u64) -> Result<usize> {
        self.execute("DELETE FROM outbox WHERE id = ?", [id])
    }

    pub fn note_failed_try(&self, id: u64, due_at: Option<Time>, error: &str) -> Result<usize> {
        let sql = "UPDATE outbox SET tries = tries + 1, due_at = ?, error = ? WHERE id = ?";
        self.execute(sql, params![due_at, error, id])
    }

    /// Makes the messages of one channel or all due, refused ones too. Returns how many they are.
    pub fn retry_messages(&self, channel: Option<&str>) -> Result<usize> {
        self.execute(
            "UPDATE outbox SET due_at = 0 WHERE ?1 IS NULL OR channel = ?1",
            [channel],
        )
    }

    pub fn discard_messages(&self, channel: Option<&str>, queued_before: Time) -> Result<usize> {
        let sql = "DELETE FROM outbox WHERE (?1 IS NULL OR channel = ?1) AND queued_at < ?2";
        self.execute(sql, params![channel, queued_before])
    }

    /// Notes that `topic` is raised now, unless it has been since `since`. Returns whether it is news.
    pub fn note_told(&self, job: JobId, topic: &str, now: Time, since: Time) -> Result<bool> {
        let sql = "INSERT INTO told_of_jobs VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET at = ?3 WHERE at < ?4";
        Ok(self.execute(sql, params![job, topic, now, since])? > 0)
    }

    pub fn forget_told(&self, job: JobId) -> Result<()> {
        self.execute("DELETE FROM told_of_jobs WHERE job = ?", [job])
            .map(drop)
    }

    /// Pairs of a node and its ailing part.
    pub fn told_troubles(&self) -> Result<Vec<(String, String)>> {
        self.all("SELECT node, part FROM told_of_nodes", [], |row| {
            row.try_into()
        })
    }

    pub fn put_trouble(&self, node: &str, part: &str) -> Result<()> {
        self.execute("REPLACE INTO told_of_nodes VALUES (?, ?)", [node, part])
            .map(drop)
    }

    pub fn remove_trouble(&self, node: &str, part: &str) -> Result<()> {
        self.execute(
            "DELETE FROM told_of_nodes WHERE node = ? AND part = ?",
            [node, part],
        )
        .map(drop)
    }
}
