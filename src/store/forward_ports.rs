//! The ports at which users' links are served. A browser trusts a port as it does a site, so no port that one user has
//! had is given to another.

use super::{Result, Store};
use rusqlite::params;

pub struct ForwardPort {
    pub user: String,
    /// The port of the page that it stands beside.
    pub page_port: u16,
    pub port: u16,
}

impl Store {
    /// Oldest first.
    pub fn forward_ports(&self) -> Result<Vec<ForwardPort>> {
        self.all(
            "SELECT user, page_port, port FROM forward_ports ORDER BY rowid",
            [],
            |row| {
                Ok(ForwardPort {
                    user: row.get(0)?,
                    page_port: row.get(1)?,
                    port: row.get(2)?,
                })
            },
        )
    }

    pub fn put_forward_port(&self, given: &ForwardPort) -> Result<()> {
        let values = params![given.user, given.page_port, given.port];
        self.execute(
            "INSERT OR IGNORE INTO forward_ports VALUES (?, ?, ?)",
            values,
        )
        .map(drop)
    }
}
