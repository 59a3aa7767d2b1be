//! The lab's capacity over time, and the waits of single attempts.

use super::{Result, Store};
use crate::model::{CapacitySpell, Charge, DAY_MS, REMOTE_MARK, Sums, Time};
use rusqlite::params;

/// So that a report's cost has a bound, percentiles are those of the latest so many starts.
const MAX_WAITS: usize = 100_000;

impl Store {
    pub(super) fn write_capacity(&self, spell: &CapacitySpell) -> Result<usize> {
        self.execute(
            "INSERT INTO capacity VALUES (?, ?, ?, ?, ?)",
            params![
                spell.until,
                spell.since,
                spell.cards_in_service,
                spell.cards_waited_for,
                spell.all_taken
            ],
        )
    }

    /// Those that overlap the period.
    pub fn capacity(&self, from: Time, to: Time) -> Result<Vec<CapacitySpell>> {
        // The second bound lets the index end the search.
        let sql = "SELECT since, until, cards_in_service, cards_waited_for, all_taken FROM capacity \
                   WHERE until > ?1 AND since < ?2 \
                   AND until <= coalesce((SELECT min(until) FROM capacity WHERE until >= ?2), ?2)";
        self.all(sql, [from, to], |row| {
            Ok(CapacitySpell {
                since: row.get(0)?,
                until: row.get(1)?,
                cards_in_service: row.get(2)?,
                cards_waited_for: row.get(3)?,
                all_taken: row.get(4)?,
            })
        })
    }

    /// When the record begins.
    pub fn capacity_since(&self) -> Result<Option<Time>> {
        let sql = "SELECT since FROM capacity ORDER BY until LIMIT 1";
        Ok(self.all(sql, [], |row| row.get(0))?.pop())
    }

    /// For each attempt that began in the lab in the period, a charge without sums, and its wait in milliseconds.
    pub fn waits(&self, user: Option<&str>, from: Time, to: Time) -> Result<Vec<(Charge, u64)>> {
        let sql = format!(
            "SELECT user, account, partition, node, gpu_type, source, since, waited FROM charges \
             WHERE day BETWEEN ?1 AND ?2 AND since >= ?3 AND since < ?4 AND started > 0 \
             AND (?5 IS NULL OR user = ?5) AND node NOT GLOB '{REMOTE_MARK}*' ORDER BY day DESC, since DESC LIMIT {MAX_WAITS}"
        );
        let [first, last] = [from, to].map(|time| time.0.div_euclid(DAY_MS));
        self.all(&sql, params![first, last, from, to, user], |row| {
            let charge = Charge {
                keys: [
                    row.get(0)?,
                    row.get(1)?,
                    row.get(2)?,
                    row.get(3)?,
                    row.get(4)?,
                ],
                source: row.get(5)?,
                since: row.get(6)?,
                until: row.get(6)?,
                sums: Sums::default(),
            };
            Ok((charge, row.get(7)?))
        })
    }
}
