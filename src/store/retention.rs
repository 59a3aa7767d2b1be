//! Each attempt's use over time, and forgetting old detail. The daily totals stay for ever.

use super::{
    Result, Store,
    rows::{Columns, Json},
    storage::RESULTS_KEPT_UNTIL,
};
use crate::model::{AttemptId, DAY_MS, Series, Time};
use rusqlite::params;
use std::collections::BTreeMap;

/// Rows removed in one go, so that the scheduler does not wait long.
const BATCH: usize = 2000;

impl Store {
    pub fn write_series(
        &self,
        attempt: AttemptId,
        node: &str,
        series: &Series,
        now: Time,
    ) -> Result<usize> {
        self.execute(
            "REPLACE INTO series VALUES (?, ?, ?, ?, ?)",
            params![attempt.task, attempt.number, node, now, Json(series)],
        )
    }

    /// By node.
    pub fn series(&self, attempt: AttemptId) -> Result<BTreeMap<String, Series>> {
        let sql = "SELECT series, node FROM series WHERE task = ? AND attempt = ?";
        let rows = self.all(sql, params![attempt.task, attempt.number], |row| {
            Ok((row.get(1)?, Columns::of(row).json()?))
        })?;
        Ok(rows.into_iter().collect())
    }

    /// Says whether more is left to forget.
    pub fn forget_series(&self, before: Time) -> Result<bool> {
        let sql = "DELETE FROM series WHERE rowid IN (SELECT rowid FROM series WHERE written_at < ? LIMIT ?)";
        Ok(self.execute(sql, params![before, BATCH])? == BATCH)
    }

    /// Rows are in order of age, so only the first need be read. Says whether more is left to forget.
    pub fn forget_log_ends(&self, before: Time) -> Result<bool> {
        let sql = "DELETE FROM log_ends WHERE rowid IN (SELECT rowid FROM log_ends ORDER BY rowid LIMIT ?) AND at < ?";
        Ok(self.execute(sql, params![BATCH, before])? > 0)
    }

    /// Forgets jobs that ended before the day of `before`, and the charges of those days. Says whether more is left.
    pub fn forget_jobs(&self, before: Time, now: Time) -> Result<bool> {
        let day = before.0.div_euclid(DAY_MS);
        self.execute(
            "UPDATE thinned SET charges_before = max(charges_before, ?)",
            [day],
        )?;
        let sql = "DELETE FROM charges WHERE (day, since, source) IN (SELECT day, since, source FROM charges WHERE day < ? LIMIT ?)";
        let mut removed = self.execute(sql, params![day, BATCH])?;
        // Nodes must first have had their chance to hear that its results have expired.
        let sql = format!(
            "SELECT id FROM jobs WHERE ended_at < ? AND coalesce({RESULTS_KEPT_UNTIL} <= ?, 1) LIMIT ?"
        );
        let old = self.all(
            &sql,
            params![day * DAY_MS, now.minus_seconds(86_400), BATCH],
            |row| row.get::<_, u64>(0),
        )?;
        for job in old {
            if removed >= BATCH {
                break;
            }
            self.execute("DELETE FROM jobs WHERE id = ?", [job])?;
            for table in ["log_ends", "series", "steps", "attempts"] {
                self.execute(
                    &format!(
                        "DELETE FROM {table} WHERE task IN (SELECT id FROM tasks WHERE job = ?)"
                    ),
                    [job],
                )?;
            }
            self.execute("DELETE FROM events WHERE job = ?", [job])?;
            removed += self.execute("DELETE FROM sweep_rows WHERE job = ?", [job])?;
            removed += self.execute("DELETE FROM tasks WHERE job = ?", [job])?;
        }
        Ok(removed >= BATCH)
    }
}
