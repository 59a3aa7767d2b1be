//! Decides which jobs sacct lists, with Slurm's defaults for the period and the users. The head filters what it can,
//! and the rest is filtered here.

use super::row::Row;
use crate::{
    api::{JobView, ListQuery},
    model::{State, Time, hostlist, units},
    options::when::{self, Looking},
    slurm::{
        arguments::{Arguments, items},
        format,
        job::Job,
        session::Session,
        users,
    },
};
use jiff::tz::TimeZone;
use std::ops::RangeInclusive;

pub struct Filter<'a> {
    arguments: &'a Arguments,
    period: RangeInclusive<Time>,
    users: Option<String>,
    states: Option<Vec<State>>,
    partitions: Option<Vec<String>>,
    nodes: Option<Vec<String>>,
    node_count: RangeInclusive<u32>,
    cpu_count: RangeInclusive<u32>,
    time_limit: Option<RangeInclusive<u64>>,
}

impl Filter<'_> {
    pub fn new<'a>(
        session: &Session,
        arguments: &'a Arguments,
        by_id: bool,
    ) -> Result<Filter<'a>, String> {
        let caller = &session.cluster.caller.user;
        let own = (!by_id && caller != "root" && !arguments.has("group")).then(|| caller.clone());
        let users = arguments
            .joined("user")
            .map(|list| users::names(&list))
            .or(own);
        let limit = |name| arguments.value(name).map(units::parse_duration).transpose();
        let least = limit("timelimit-min")?;
        let most = limit("timelimit-max")?;
        Ok(Filter {
            arguments,
            period: period(arguments, session.cluster.now, by_id)?,
            users: users.filter(|names| !arguments.has("allusers") && names != "-1"),
            states: arguments
                .joined("state")
                .as_deref()
                .map(format::parse_states)
                .transpose()?,
            partitions: arguments
                .joined("partition")
                .map(|list| session.partitions(&list)),
            nodes: arguments
                .joined("nodelist")
                .as_deref()
                .map(hostlist::expand)
                .transpose()?,
            node_count: counts(arguments, "nnodes")?,
            cpu_count: counts(arguments, "ncpus")?,
            time_limit: most.or(least).map(|most| least.unwrap_or(0)..=most),
        })
    }

    /// What the head can leave out. Earlier runs may differ from the last in all else.
    pub fn query(&self) -> ListQuery {
        let has = |name| self.arguments.has(name);
        ListQuery {
            user: self.users.clone(),
            name: self.arguments.joined("name"),
            since: Some(self.period.start().to_string()),
            until: has("endtime").then(|| self.period.end().to_string()),
            attempts: Some(!has("allocations") || has("duplicates")),
            ..ListQuery::default()
        }
    }

    pub fn admits(&self, job: &Job) -> bool {
        let has = |option, own: Option<&str>| {
            let is_own = |wanted: &str| own.is_some_and(|own| own.eq_ignore_ascii_case(wanted));
            self.arguments
                .joined(option)
                .is_none_or(|list| items(&list).any(is_own))
        };
        let request = &job.request;
        let ids = users::find(&job.user);
        self.overlaps(job.queued_at.min(job.submitted_at), job.ended_at)
            && self
                .states
                .as_ref()
                .is_none_or(|states| states.iter().any(|&state| self.was(job, state)))
            && self
                .partitions
                .as_ref()
                .is_none_or(|names| job.is_in_any(names))
            && self.nodes.as_ref().is_none_or(|names| {
                job.allocation
                    .iter()
                    .any(|share| names.contains(&share.node))
            })
            && self.node_count.contains(&job.node_count())
            && self.cpu_count.contains(&job.cpus)
            && self.time_limit.as_ref().is_none_or(|range| {
                job.shown_limit()
                    .is_some_and(|limit| range.contains(&limit))
            })
            && has("accounts", request.account.as_deref())
            && has("qos", Some(job.qos()))
            && has("wckeys", request.wckey.as_deref())
            && has("reason", Some(job.reason_code()))
            && has(
                "constraints",
                request
                    .resources
                    .constraint
                    .as_ref()
                    .map(ToString::to_string)
                    .as_deref(),
            )
            && (has("group", Some(&ids.group)) || has("group", Some(&ids.gid.to_string())))
    }

    fn overlaps(&self, from: Time, to: Option<Time>) -> bool {
        from <= *self.period.end() && to.is_none_or(|to| to >= *self.period.start())
    }

    /// Whether the job was in this state at some time of the period.
    fn was(&self, job: &Job, state: State) -> bool {
        match state {
            State::Pending => self.overlaps(job.queued_at, job.start()),
            State::Running => job
                .started_at
                .is_some_and(|start| self.overlaps(start, job.ended_at)),
            _ => job.state == state && job.ended_at.is_none_or(|end| self.period.contains(&end)),
        }
    }

    pub fn truncated(&self, mut row: Row) -> Row {
        if !self.arguments.has("truncate") {
            return row;
        }
        let last = row.job.now.min(*self.period.end());
        let cut = |start: Time, end: Option<Time>| {
            let start = start.max(*self.period.start()).min(last);
            let end = end.unwrap_or(last).min(last);
            (start, Some(end.max(start)), end.seconds_since(start))
        };
        if let Some(run) = row.step.as_mut().map(|step| &mut step.run) {
            (run.started_at, run.ended_at, run.elapsed) = cut(run.started_at, run.ended_at);
        } else if let Some((start, ended_at, elapsed)) =
            row.job.started_at.map(|start| cut(start, row.job.ended_at))
        {
            let started_at = Some(start);
            let elapsed = Some(elapsed);
            row.job = row.job.with_view(JobView {
                started_at,
                ended_at,
                elapsed,
                ..JobView::clone(&row.job)
            });
        }
        row
    }
}

/// Slurm's defaults: all time for named jobs, one moment for states, and otherwise today.
fn period(arguments: &Arguments, now: Time, by_id: bool) -> Result<RangeInclusive<Time>, String> {
    let local = now.in_zone(&TimeZone::system());
    let read = |text: &str| {
        when::parse(text, &local, Looking::Back).map_err(|why| format!("Invalid time: {why}"))
    };
    let given = |name| arguments.value(name).map(read).transpose();
    let start = given("starttime")?;
    let end = given("endtime")?;
    let by_state = arguments.has("state");
    // People name whole seconds, and mean all of the last one.
    let end = end
        .or(if by_state { start } else { None })
        .map_or(Time(i64::MAX), |end| end.plus_millis(999));
    let start = match start {
        Some(start) => start,
        None if by_id => Time(0),
        None if by_state => now,
        None => read("today")?,
    };
    if start > end {
        let start = format::timestamp(start);
        let end = format::timestamp(end);
        return Err(format!(
            "the period starts ({start}) after it ends ({end}); give an earlier --starttime"
        ));
    }
    Ok(start..=end)
}

fn counts(arguments: &Arguments, option: &str) -> Result<RangeInclusive<u32>, String> {
    let Some(text) = arguments.value(option) else {
        return Ok(0..=u32::MAX);
    };
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    let range = least
        .parse()
        .ok()
        .zip(most.parse().ok())
        .map(|(least, most)| least..=most);
    range.ok_or_else(|| format!("--{option}: {text:?} is not a number or a range; write 2 or 2-4"))
}
