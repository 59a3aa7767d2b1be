//! Makes reports from the stored charges and capacity, and from what the cluster has not stored yet.

use crate::{
    api::{Capacity, Report, ReportRow},
    cluster::Cluster,
    model::{
        CapacitySpell, Charge, Grouping, Measure, REMOTE_MARK, Refusal, Settings, Site, Sums, Time,
    },
    store::Store,
};
use jiff::{ToSpan, tz::TimeZone};
use std::collections::{BTreeMap, HashMap};

const HOUR_MS: f64 = 3.6e6;
const MAX_MONTHS: usize = 1200;

/// From the first time, up to but without the second.
type Period = (Time, Time);

pub struct Reporter<'a> {
    store: &'a Store,
    settings: &'a Settings,
    /// Only this user's.
    user: Option<&'a str>,
    open_charges: Vec<Charge>,
    open_spell: CapacitySpell,
    now: Time,
}

fn month_of(time: Time) -> String {
    time.in_zone(&TimeZone::UTC).strftime("%Y-%m").to_string()
}

/// The parts of the period that lie in one month each, in UTC.
fn months((since, until): Period) -> impl Iterator<Item = Period> {
    let end_of = move |time: Time| {
        let first = time.in_zone(&TimeZone::UTC).date().first_of_month();
        let next = first
            .checked_add(1.month())
            .and_then(|day| day.to_zoned_datetime(TimeZone::UTC));
        next.map_or(until, |next| {
            Time(next.timestamp().as_millisecond()).min(until)
        })
    };
    std::iter::successors(Some((since, end_of(since))), move |&(_, end)| {
        (end < until).then(|| (end, end_of(end)))
    })
}

impl<'a> Reporter<'a> {
    pub fn new(store: &'a Store, cluster: &'a Cluster, user: Option<&'a str>) -> Reporter<'a> {
        Reporter {
            store,
            settings: cluster.settings(),
            user,
            open_charges: cluster.open_charges(),
            open_spell: cluster.open_capacity(),
            now: cluster.now(),
        }
    }

    /// With the percentiles of waits, and the totals of other clusters.
    pub fn of_lab(&self, by: Grouping, period: Period) -> Result<Report, Refusal> {
        let mut report = self.add_up(by, Site::Lab, period)?;
        report.other_clusters = self.add_up(Grouping::Node, Site::AllClusters, period)?.rows;
        self.add_waits(&mut report)?;
        Ok(report)
    }

    pub fn add_up(&self, by: Grouping, site: Site, period: Period) -> Result<Report, Refusal> {
        let stored_by = match by {
            Grouping::Month | Grouping::Group => Grouping::User,
            _ => by,
        };
        let (whole, period) = self.sums(stored_by, site, period)?;
        let mut total = ReportRow::of(String::new(), &sum(&whole));
        let capacity = self.capacity(site, period)?;
        total.capacity_gpu_hours = whole_capacity(capacity.as_ref(), period);
        let mut rows = match by {
            Grouping::Month => self.month_rows(site, period)?,
            _ => self.rows(by, whole)?,
        };
        if by != Grouping::Month {
            rows.sort_by(|a, b| {
                (b.gpu_hours.total_cmp(&a.gpu_hours)).then(b.cpu_hours.total_cmp(&a.cpu_hours))
            });
        }
        Ok(Report {
            by,
            since: period.0,
            until: period.1,
            rows,
            total,
            capacity,
            other_clusters: Vec::new(),
        })
    }

    /// Also returns the period, which is wider where only whole days are still known.
    fn sums(
        &self,
        by: Grouping,
        site: Site,
        (since, until): Period,
    ) -> Result<(BTreeMap<String, Sums>, Period), Refusal> {
        let totals =
            (self.store).totals(by, (self.user, site), since, until, &self.open_charges)?;
        Ok((totals.rows, (totals.from, totals.to)))
    }

    /// Someone who is in several counts in each.
    fn groups_of(&self, user: &str) -> Vec<String> {
        let groups = Vec::from_iter(self.settings.groups_of(user).map(|(name, _)| name.clone()));
        if groups.is_empty() {
            vec![String::new()]
        } else {
            groups
        }
    }

    fn rows(
        &self,
        by: Grouping,
        mut sums: BTreeMap<String, Sums>,
    ) -> Result<Vec<ReportRow>, Refusal> {
        if by == Grouping::Group {
            for (user, own) in std::mem::take(&mut sums) {
                for group in self.groups_of(&user) {
                    sums.entry(group).or_default().add(&own);
                }
            }
        }
        let row = |(key, sums): (String, Sums)| {
            let mut row = ReportRow::of(key, &sums);
            if by == Grouping::Node {
                row.key = row.key.trim_start_matches(REMOTE_MARK).to_string();
            } else if by == Grouping::Job
                && let Some((job, task)) = self.store.find_task(row.key.parse().unwrap_or(0))?
            {
                row.key = task.label().to_string();
                row.name = Some(task.request.name.clone());
                row.user = Some(job.user);
            }
            Ok(row)
        };
        sums.into_iter().map(row).collect()
    }

    fn month_rows(&self, site: Site, period: Period) -> Result<Vec<ReportRow>, Refusal> {
        if months(period).nth(MAX_MONTHS).is_some() {
            return Err(Refusal::invalid(format!(
                "the period has over {MAX_MONTHS} months; take a shorter one"
            )));
        }
        let row = |month: Period| {
            let (sums, _) = self.sums(Grouping::User, site, month)?;
            Ok(ReportRow {
                capacity_gpu_hours: whole_capacity(self.capacity(site, month)?.as_ref(), month),
                ..ReportRow::of(month_of(month.0), &sum(&sums))
            })
        };
        months(period).map(row).collect()
    }

    /// Of the part of the period for which it is known. While the head was down, it counts as it was on average.
    fn capacity(&self, site: Site, (since, until): Period) -> Result<Option<Capacity>, Refusal> {
        let Site::Lab = site else { return Ok(None) };
        let known_since = self
            .store
            .capacity_since()?
            .unwrap_or(self.open_spell.since);
        let (since, until) = (since.max(known_since), until.min(self.now));
        let mut spells = self.store.capacity(since, until)?;
        spells.retain(|spell| spell.since != self.open_spell.since);
        let [mut counted, mut cards, mut waited_for, mut all_taken] = [0.0; 4];
        for spell in spells.iter().chain([&self.open_spell]) {
            let overlap = spell.until.min(until).millis_since(spell.since.max(since)) as f64;
            let part = overlap / spell.until.millis_since(spell.since).max(1) as f64;
            counted += overlap;
            cards += part * spell.cards_in_service as f64;
            waited_for += part * spell.cards_waited_for as f64;
            all_taken += part * spell.all_taken as f64;
        }
        if cards == 0.0 {
            return Ok(None);
        }
        let gpu_hours = cards / counted * until.millis_since(since) as f64 / HOUR_MS;
        let (sums, _) = self.sums(Grouping::User, site, (since, until))?;
        let used = ReportRow::of(String::new(), &sum(&sums));
        let part = |hours: f64| (hours / gpu_hours).min(1.0);
        Ok(Some(Capacity {
            since,
            gpu_hours,
            held: part(used.gpu_hours),
            used: used.gpu_hours_used.map(part),
            outside: part(used.outside_gpu_hours),
            waited_for_gpu_hours: waited_for / HOUR_MS,
            hours_all_taken: all_taken / HOUR_MS,
        }))
    }

    fn add_waits(&self, report: &mut Report) -> Result<(), Refusal> {
        let mut waits = self.store.waits(self.user, report.since, report.until)?;
        let is_counted = |charge: &&Charge| {
            charge.sums[Measure::Started] > 0
                && (report.since..report.until).contains(&charge.since)
                && Site::Lab.has(&charge.keys[Grouping::Node as usize])
                && self.user.is_none_or(|user| user == charge.keys[0])
        };
        let running = self.open_charges.iter().filter(is_counted);
        waits.extend(running.map(|charge| {
            (
                charge.clone(),
                charge.sums[Measure::WaitedMs].unsigned_abs(),
            )
        }));
        waits.sort_by_key(|(_, wait)| *wait);
        let mut by_key: HashMap<String, Vec<u64>> = HashMap::new();
        for (charge, wait) in &waits {
            let keys = match report.by {
                Grouping::Month => vec![month_of(charge.since)],
                Grouping::Group => self.groups_of(&charge.keys[0]),
                // Its mean is its wait.
                Grouping::Job => Vec::new(),
                by => Vec::from_iter(charge.key(by).map(String::from)),
            };
            for key in keys {
                by_key.entry(key).or_default().push(*wait);
            }
        }
        for row in &mut report.rows {
            set_percentiles(row, by_key.get(&row.key).map_or(&[], Vec::as_slice));
        }
        set_percentiles(
            &mut report.total,
            &Vec::from_iter(waits.iter().map(|(_, wait)| *wait)),
        );
        Ok(())
    }
}

/// A row's hours are those of its whole period, and must not be set against the capacity of a part.
fn whole_capacity(capacity: Option<&Capacity>, (since, _): Period) -> Option<f64> {
    Some(
        capacity
            .filter(|capacity| capacity.since == since)?
            .gpu_hours,
    )
}

fn sum(all: &BTreeMap<String, Sums>) -> Sums {
    let mut total = Sums::default();
    for sums in all.values() {
        total.add(sums);
    }
    total
}

/// By nearest rank.
fn set_percentiles(row: &mut ReportRow, sorted_millis: &[u64]) {
    let percentile = |percent: usize| {
        let at = (sorted_millis.len() * percent)
            .div_ceil(100)
            .checked_sub(1)?;
        Some(sorted_millis[at] as f64 / 60_000.0)
    };
    (row.median_wait_minutes, row.p95_wait_minutes) = (percentile(50), percentile(95));
}
