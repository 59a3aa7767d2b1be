//! The files of migrations/, applied in order. `PRAGMA user_version` counts those that a database has had.

use super::{Error, Result};
use crate::sys::state_dir;
use rusqlite::Connection;
use std::path::Path;

pub const ALL: &[&str] = &[
    include_str!("../../migrations/0001_initial.sql"),
    include_str!("../../migrations/0002_requests_and_stops.sql"),
    include_str!("../../migrations/0003_causes_as_data.sql"),
    include_str!("../../migrations/0004_array_failures.sql"),
    include_str!("../../migrations/0005_links_to_jobs.sql"),
    include_str!("../../migrations/0006_temporary_rules.sql"),
    include_str!("../../migrations/0007_sweeps_and_retries.sql"),
    include_str!("../../migrations/0008_capacity_and_token_names.sql"),
];

/// 0 for a database that is empty.
pub fn format(connection: &Connection) -> Result<usize> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

/// First copies a database that has data, so that the release before can be gone back to.
pub fn run(connection: &mut Connection, path: &Path, migrations: &[&str]) -> Result<()> {
    let found = format(connection)?;
    let due = migrations.get(found..).ok_or(Error::TooNew {
        found,
        known: migrations.len(),
    })?;
    if found > 0 && !due.is_empty() {
        copy(
            connection,
            &path.with_extension(format!("format-{found}.db")),
        )?;
    }
    let transaction = connection.transaction()?;
    for (version, sql) in (found + 1..).zip(due) {
        transaction.execute_batch(sql)?;
        transaction.pragma_update(None, "user_version", version)?;
    }
    Ok(transaction.commit()?)
}

/// One committed state, in a file that only its owner can read.
pub(super) fn copy(connection: &Connection, to: &Path) -> Result<()> {
    let file = state_dir::private_file(to)?;
    file.set_len(0)?;
    connection.execute("VACUUM INTO ?", [to.to_string_lossy()])?;
    Ok(file.sync_all()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_is_whole_or_not_at_all_and_leaves_a_copy() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("labq.db");
        let first = "CREATE TABLE t (n); INSERT INTO t VALUES (1)";
        let number = |file: &str| -> u32 {
            Connection::open(dir.path().join(file))
                .unwrap()
                .query_row("SELECT n FROM t", [], |row| row.get(0))
                .unwrap()
        };
        let mut connection = Connection::open(&path).unwrap();
        run(&mut connection, &path, &[first]).unwrap();
        run(
            &mut connection,
            &path,
            &[first, "UPDATE t SET n = 2", "nonsense"],
        )
        .unwrap_err();
        assert_eq!(number("labq.db"), 1);
        run(&mut connection, &path, &[first, "UPDATE t SET n = 2"]).unwrap();
        assert_eq!([number("labq.db"), number("labq.format-1.db")], [2, 1]);
        assert!(matches!(
            run(&mut connection, &path, &[first]),
            Err(Error::TooNew { found: 2, known: 1 })
        ));
    }
}
