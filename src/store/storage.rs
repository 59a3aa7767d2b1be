//! Who has uploaded which snapshot, the surveys of areas, and the ends of logs.

use super::{
    Result, Store,
    rows::{Columns, Json},
};
use crate::model::{AttemptId, DiskUsage, LogEnd, Survey, Time, limits};
use rusqlite::params;
use std::collections::HashSet;

/// For the job that an upload is meant for to be submitted.
pub const UNUSED_SNAPSHOT_SECONDS: u64 = 86_400;
/// In SQL on `jobs`: until when, in milliseconds, the results of a job that has ended are kept, if it has any.
pub(super) const RESULTS_KEPT_UNTIL: &str =
    "ended_at + 1000 * (request ->> '$.snapshot.keep_results')";

pub struct Upload {
    pub digest: String,
    pub archive_bytes: u64,
    /// By an unfinished job, or by the one that it was sent for and that has yet to be submitted.
    pub is_needed: bool,
}

impl Store {
    pub fn put_upload(
        &self,
        digest: &str,
        user: &str,
        content: DiskUsage,
        archive_bytes: u64,
        now: Time,
    ) -> Result<()> {
        let row = params![
            digest,
            user,
            content.files,
            content.bytes,
            now,
            archive_bytes
        ];
        self.execute("REPLACE INTO uploads VALUES (?, ?, ?, ?, ?, ?)", row)
            .map(drop)
    }

    /// The one that was used longest ago comes first.
    pub fn uploads_of(&self, user: &str) -> Result<Vec<Upload>> {
        let sql = "WITH used AS (SELECT request ->> '$.snapshot.id' AS digest, max(ifnull(ended_at, ?2)) AS ended_at \
                   FROM jobs WHERE submitted_at >= (SELECT min(at) FROM uploads WHERE user = ?1) AND user = ?1 \
                   OR ended_at IS NULL AND user = ?1 GROUP BY 1) \
                   SELECT digest, archive_bytes, ifnull(ended_at = ?2 OR ended_at < at, 1) \
                   FROM uploads LEFT JOIN used USING (digest) WHERE user = ?1 ORDER BY ended_at";
        self.all(sql, params![user, Time::MAX], |row| {
            Ok(Upload {
                digest: row.get(0)?,
                archive_bytes: row.get(1)?,
                is_needed: row.get(2)?,
            })
        })
    }

    pub fn upload_bytes_of(&self, user: &str) -> Result<u64> {
        let sql = "SELECT ifnull(sum(archive_bytes), 0) FROM uploads WHERE user = ?";
        Ok(self.all(sql, [user], |row| row.get(0))?.pop().unwrap_or(0))
    }

    /// With `None`, everyone's.
    pub fn forget_upload(&self, digest: &str, user: Option<&str>) -> Result<()> {
        self.execute(
            "DELETE FROM uploads WHERE digest = ?1 AND (?2 IS NULL OR user = ?2)",
            params![digest, user],
        )
        .map(drop)
    }

    pub fn upload_digests(&self) -> Result<HashSet<String>> {
        Ok(self
            .all("SELECT digest FROM uploads", [], |row| row.get(0))?
            .into_iter()
            .collect())
    }

    pub fn snapshots_of_unfinished_jobs(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT request ->> '$.snapshot.id' AS digest FROM jobs WHERE ended_at IS NULL AND digest IS NOT NULL";
        self.all(sql, [], |row| row.get(0))
    }

    /// Digests are public, so a snapshot is only theirs who have sent its content.
    pub fn upload(&self, digest: &str, user: &str) -> Result<Option<DiskUsage>> {
        let sql = "SELECT files, bytes FROM uploads WHERE digest = ? AND user = ?";
        Ok(self
            .all(sql, [digest, user], |row| {
                Ok(DiskUsage {
                    files: row.get(0)?,
                    bytes: row.get(1)?,
                })
            })?
            .pop())
    }

    /// Forgets the uploads that no job can need any more, and returns the digests of the rest.
    pub fn expire_uploads(&self, now: Time) -> Result<HashSet<String>> {
        let sql = format!(
            "DELETE FROM uploads WHERE at < ?1 AND digest NOT IN (SELECT request ->> '$.snapshot.id' FROM jobs \
             WHERE request ->> '$.snapshot.id' IS NOT NULL AND (ended_at IS NULL OR {RESULTS_KEPT_UNTIL} >= ?2))"
        );
        self.execute(&sql, [now.minus_seconds(UNUSED_SNAPSHOT_SECONDS), now])?;
        self.upload_digests()
    }

    pub(super) fn write_survey(&self, path: &str, survey: &Survey) -> Result<usize> {
        self.execute(
            "REPLACE INTO surveys VALUES (?, ?)",
            params![path, Json(survey)],
        )
    }

    pub(super) fn surveys(&self) -> Result<Vec<(String, Survey)>> {
        self.all("SELECT survey, path FROM surveys", [], |row| {
            Ok((row.get(1)?, Columns::of(row).json()?))
        })
    }

    pub(super) fn write_log_end(
        &self,
        attempt: AttemptId,
        end: &LogEnd,
        at: Time,
    ) -> Result<usize> {
        let row = params![
            attempt.task,
            attempt.number,
            end.path,
            end.offset,
            end.bytes,
            at
        ];
        self.execute("REPLACE INTO log_ends VALUES (?, ?, ?, ?, ?, ?)", row)?;
        self.execute(
            "DELETE FROM log_ends WHERE rowid <= last_insert_rowid() - ?",
            [limits::LOG_ENDS],
        )
    }

    pub fn log_end(&self, attempt: AttemptId, path: &str) -> Result<Option<LogEnd>> {
        let sql = "SELECT start, bytes FROM log_ends WHERE task = ? AND attempt = ? AND path = ?";
        let read = |row: &rusqlite::Row| {
            Ok(LogEnd {
                path: path.to_string(),
                offset: row.get(0)?,
                bytes: row.get(1)?,
            })
        };
        Ok(self
            .all(sql, params![attempt.task, attempt.number, path], read)?
            .pop())
    }
}
