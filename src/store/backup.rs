//! Copying the database while it is in use, and making an old copy safe to go on from.

use super::{Result, Store, migrate, rows::Json};
use crate::model::{Hold, State, TaskId, Time};
use rusqlite::params;
use std::path::Path;

/// More ids than a lab uses between two backups. Files such as slurm-12.out must not be written over.
const IDS_SKIPPED: TaskId = 10_000_000;

pub struct Restored {
    pub held: usize,
    pub next_id: TaskId,
}

impl Store {
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        migrate::copy(&self.connection, path)
    }

    /// Every waiting job is held, because it may have run since the copy was taken.
    pub fn mark_restored(
        &self,
        now: Time,
        has_snapshot: impl Fn(&str) -> bool,
    ) -> Result<Restored> {
        self.begin()?;
        // Otherwise the next job with the same code would be told that it need not be sent.
        for digest in self
            .upload_digests()?
            .iter()
            .filter(|digest| !has_snapshot(digest))
        {
            self.forget_upload(digest, None)?;
        }

        let last_id = (self.stored_state()?.last_id / IDS_SKIPPED + 2) * IDS_SKIPPED;
        self.execute("DELETE FROM sqlite_sequence WHERE name = 'tasks'", [])?;
        self.execute("INSERT INTO sqlite_sequence VALUES ('tasks', ?)", [last_id])?;
        let hold = Hold {
            by: "the restore from a backup, since it may have run meanwhile".to_string(),
            by_admin: false,
        };
        let held = self.execute(
            "UPDATE tasks SET hold = ? WHERE state = ? AND hold IS NULL",
            params![Json(hold), State::Pending],
        )?;
        // The new box's clock may be behind the old one's.
        self.execute(
            "INSERT INTO restores SELECT max(?, ifnull(max(started_at), 0) + 1) FROM attempts",
            [now],
        )?;
        self.commit()?;
        Ok(Restored {
            held,
            next_id: last_id + 1,
        })
    }
}
