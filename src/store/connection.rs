//! Opening the database, and its transactions. A commit is on disk when it returns.

use super::{Result, migrate};
use rusqlite::{Connection, OpenFlags};
use std::{path::Path, time::Duration};

pub struct Store {
    pub(super) connection: Connection,
}

impl Store {
    /// Opens the file for the one writer, and brings it to the current format.
    pub fn open(path: &Path) -> Result<Store> {
        let mut store = Store::over(Connection::open(path)?)?;
        store
            .connection
            .pragma_update(None, "journal_mode", "WAL")?;
        store
            .connection
            .pragma_update(None, "synchronous", "FULL")?;
        // In pages. Each submission writes two at random places, so a flood fills the default in a few commits.
        store
            .connection
            .pragma_update(None, "wal_autocheckpoint", 4000)?;
        migrate::run(&mut store.connection, path, migrate::ALL)?;
        Ok(store)
    }

    /// Whether the file has a lab's data. It changes nothing.
    pub fn has_data(path: &Path) -> Result<bool> {
        // SQLite would delete the log of a file that has no bytes, and the log may be all that is left.
        if !path.exists() || path.metadata().is_ok_and(|file| file.len() == 0) {
            return Ok(false);
        }
        Ok(migrate::format(&Store::open_read_only(path)?.connection)? > 0)
    }

    pub fn open_read_only(path: &Path) -> Result<Store> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let store = Store::over(Connection::open_with_flags(path, flags)?)?;
        // In pages. Each commit empties a reader's cache anyway.
        store.connection.pragma_update(None, "cache_size", 100)?;
        Ok(store)
    }

    fn over(connection: Connection) -> Result<Store> {
        connection.busy_timeout(Duration::from_secs(2))?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Store { connection })
    }

    pub fn begin(&self) -> Result<()> {
        self.execute("BEGIN", []).map(drop)
    }

    pub fn commit(&self) -> Result<()> {
        self.execute("COMMIT", []).map(drop)
    }

    /// SQLite has often rolled back by itself after an error, which is as good.
    pub fn roll_back(&self) -> Result<()> {
        if self.connection.is_autocommit() {
            Ok(())
        } else {
            self.execute("ROLLBACK", []).map(drop)
        }
    }

    pub(super) fn exists(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(parameters)?)
    }

    pub(super) fn execute(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_map(parameters, read)?
            .collect::<rusqlite::Result<_>>()?)
    }
}
