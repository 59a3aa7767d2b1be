//! Times a year's report over a million jobs: `cargo bench --bench report`.

use labq::{
    model::{Change, Charge, Grouping, Measure, Sums, Time},
    store::Store,
};
use std::time::Instant;

const JOBS: u64 = 1_000_000;
const YEAR_MS: u64 = 365 * 86_400_000;
const START: Time = Time(1_900_000_000_000);

/// Every one of 40 users is on every one of 20 nodes each day, which is the worst case for the daily totals.
fn charge(job: u64) -> Charge {
    let since = START.plus_millis(job * YEAR_MS / JOBS);
    let millis = 1000 + job * 7919 % 7_200_000;
    let user = job % 40;
    let node = job / 40 % 20;
    Charge {
        source: format!("{job}.1/0"),
        keys: [
            format!("user{user}"),
            format!("grant{}", user % 5),
            "main".into(),
            format!("n{node}"),
            "a100".into(),
        ],
        since,
        until: since.plus_millis(millis),
        sums: Sums::of([
            (Measure::CpuHeld, millis * 4),
            (Measure::GpuHeld, millis * 1000),
            (Measure::Started, 1),
        ]),
    }
}

fn main() -> anyhow::Result<()> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("labq.db");
    let store = Store::open(&path)?;
    store.begin()?;
    (0..JOBS).try_for_each(|job| store.write(&[Change::Charge(charge(job))]))?;
    store.commit()?;
    for by in [Grouping::User, Grouping::Account, Grouping::Node] {
        let began = Instant::now();
        let totals = Store::open_read_only(&path)?.totals(
            by,
            (None, labq::model::Site::Lab),
            START,
            START.plus_millis(YEAR_MS),
            &[],
        )?;
        let jobs: i64 = totals
            .rows
            .values()
            .map(|sums| sums[Measure::Started])
            .sum();
        println!(
            "by {by:?}: {jobs} jobs in {} rows, {:.0?}",
            totals.rows.len(),
            began.elapsed()
        );
    }
    Ok(())
}
