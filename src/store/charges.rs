//! Charges, cut at midnights, and each day's totals. A report reads the totals, and the charges only of the two days at
//! its edges, so its cost does not grow with the number of jobs.

use super::{Result, Store};
use crate::model::{Charge, DAY_MS, Grouping, MEASURES, REMOTE_MARK, Site, Sums, Time};
use rusqlite::{Row, ToSql, params, params_from_iter};
use std::{collections::BTreeMap, sync::LazyLock};

const KEYS: [&str; 5] = ["user", "account", "partition", "node", "gpu_type"];
const SUMS: [&str; MEASURES] = [
    "cpu_held",
    "cpu_measured",
    "cpu_used",
    "gpu_held",
    "gpu_measured",
    "gpu_used",
    "energy_measured",
    "millijoules",
    "gpu_outside",
    "started",
    "waited",
    "ended",
    "failed",
];

static ADD_CHARGE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "INSERT INTO charges VALUES (?, ?, ?, ?{})",
        ", ?".repeat(KEYS.len() + MEASURES)
    )
});
static ADD_TO_TOTAL: LazyLock<String> = LazyLock::new(|| {
    let additions = SUMS
        .map(|sum| format!("{sum} = {sum} + excluded.{sum}"))
        .join(", ");
    format!(
        "INSERT INTO daily_totals VALUES (?{}) ON CONFLICT DO UPDATE SET {additions}",
        ", ?".repeat(KEYS.len() + MEASURES)
    )
});

pub struct Totals {
    /// Wider than was asked where only whole days are still known.
    pub from: Time,
    pub to: Time,
    pub rows: BTreeMap<String, Sums>,
}

fn day_of(time: Time) -> i64 {
    time.0.div_euclid(DAY_MS)
}

fn sums_from(row: &Row, first: usize) -> rusqlite::Result<Sums> {
    let mut sums = Sums::default();
    for (at, sum) in sums.0.iter_mut().enumerate() {
        *sum = row.get(first + at)?;
    }
    Ok(sums)
}

impl Store {
    pub(super) fn write_charge(&self, charge: &Charge) -> Result<usize> {
        for (day, part) in charge.by_day() {
            let keys = part.keys.iter().map(|key| key as &dyn ToSql);
            let rest = keys.chain(part.sums.0.iter().map(|sum| sum as &dyn ToSql));
            let own: [&dyn ToSql; 4] = [&day, &part.since, &part.source, &part.until];
            self.execute(
                &ADD_CHARGE,
                params_from_iter(own.into_iter().chain(rest.clone())),
            )?;
            self.execute(
                &ADD_TO_TOTAL,
                params_from_iter([&day as &dyn ToSql].into_iter().chain(rest)),
            )?;
        }
        Ok(1)
    }

    /// `open` are the charges that were still growing a moment ago. `user` keeps only what is theirs.
    pub fn totals(
        &self,
        by: Grouping,
        (user, site): (Option<&str>, Site),
        from: Time,
        to: Time,
        open: &[Charge],
    ) -> Result<Totals> {
        let first_day = day_of(from);
        let last_day = day_of(Time(to.0 - 1));
        let from = if self.is_thinned(first_day)? {
            Time(first_day * DAY_MS)
        } else {
            from
        };
        let to = if self.is_thinned(last_day)? {
            Time((last_day + 1) * DAY_MS)
        } else {
            to
        };
        let mut rows: BTreeMap<String, Sums> = BTreeMap::new();
        let mut add = |key: Option<&str>, sums: Sums| {
            if let Some(key) = key.filter(|_| sums != Sums::default()) {
                rows.entry(key.to_string()).or_default().add(&sums);
            }
        };
        let keys = KEYS.join(", ");
        let sums = SUMS.join(", ");
        let is_theirs = "(?3 IS NULL OR user = ?3) AND node GLOB ?4";
        let nodes = match site {
            Site::Lab => format!("[^{REMOTE_MARK}]*"),
            Site::Cluster(name) => format!("{REMOTE_MARK}{name}"),
            Site::AllClusters => format!("{REMOTE_MARK}*"),
        };

        let mut in_detail = vec![(first_day, last_day)];
        let whole_days = day_of(Time(from.0 + DAY_MS - 1))..day_of(to);
        if let Some(key) = KEYS.get(by as usize).filter(|_| !whole_days.is_empty()) {
            in_detail = vec![
                (first_day, whole_days.start - 1),
                (whole_days.end, last_day),
            ];
            let sql = format!(
                "SELECT {key}, {sums} FROM daily_totals WHERE day >= ?1 AND day < ?2 AND {is_theirs}"
            );
            self.all(
                &sql,
                params![whole_days.start, whole_days.end, user, nodes],
                |row| {
                    add(Some(row.get_ref(0)?.as_str()?), sums_from(row, 1)?);
                    Ok(())
                },
            )?;
        }
        let sql = format!(
            "SELECT {keys}, source, since, until, {sums} FROM charges WHERE day BETWEEN ?1 AND ?2 AND {is_theirs}"
        );
        for (first, last) in in_detail {
            self.all(&sql, params![first, last, user, nodes], |row| {
                let keys = [
                    row.get(0)?,
                    row.get(1)?,
                    row.get(2)?,
                    row.get(3)?,
                    row.get(4)?,
                ];
                let part = Charge {
                    keys,
                    source: row.get(5)?,
                    since: row.get(6)?,
                    until: row.get(7)?,
                    sums: sums_from(row, 8)?,
                };
                add(part.key(by), part.between(from, to));
                Ok(())
            })?;
        }
        for charge in open
            .iter()
            .filter(|charge| user.is_none_or(|user| charge.keys[0] == user))
            .filter(|charge| site.has(&charge.keys[Grouping::Node as usize]))
        {
            let sql = "SELECT 1 FROM charges WHERE day = ? AND since = ? AND source = ?";
            if self
                .all(
                    sql,
                    params![day_of(charge.since), charge.since, charge.source],
                    |_| Ok(()),
                )?
                .is_empty()
            {
                add(charge.key(by), charge.between(from, to));
            }
        }
        Ok(Totals { from, to, rows })
    }

    /// On the days that the period touches.
    pub fn count_started(&self, user: Option<&str>, from: Time, to: Time) -> Result<usize> {
        let sql = "SELECT total(started) FROM daily_totals WHERE day BETWEEN ?1 AND ?2 AND (?3 IS NULL OR user = ?3)";
        Ok(self
            .all(sql, params![day_of(from), day_of(to), user], |row| {
                row.get::<_, f64>(0)
            })?
            .iter()
            .sum::<f64>() as usize)
    }

    fn is_thinned(&self, day: i64) -> Result<bool> {
        Ok(!self
            .all(
                "SELECT 1 FROM thinned WHERE charges_before > ?",
                [day],
                |_| Ok(()),
            )?
            .is_empty())
    }
}
