//! What a job used, why it failed, and reports over a period.

use super::{
    extract::{Answer, Path, Query, Shared},
    logs,
};
use crate::{
    api::{
        DaysQuery, FailureGroup, LogQuery, Report, ReportQuery, ReportRow, TaskSpread, UsageView,
    },
    explain::{self, diagnose},
    head::{auth::Caller, views},
    model::{
        Attempt, Charge, Code, DAY_MS, Efficiency, Grouping, IndexSet, Refusal, Selector, Spread,
        State, Sums, Task, Time,
    },
    store::{Filter, Store},
    sys,
};
use axum::{
    Json,
    http::header,
    response::{IntoResponse, Response},
};
use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

const TASKS_LOOKED_AT: usize = 20_000;
const FAILURES_QUOTED: usize = 5;
const LINES_QUOTED: usize = 10;
const BYTES_READ: u16 = 8192;
const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_DAYS: i64 = 366;
const MAX_JOB_ROWS: usize = 200_000;

const FAILED: [State; 5] = [
    State::Failed,
    State::OutOfMemory,
    State::Timeout,
    State::NodeFail,
    State::Deadline,
];

fn tasks_of(store: &Store, id: &Selector, states: &[State]) -> Result<Vec<Task>, Refusal> {
    let filter = Filter {
        ids: vec![id.clone()],
        states: states.to_vec(),
        ..Filter::default()
    };
    Ok(store
        .list_tasks(&filter, None, TASKS_LOOKED_AT)?
        .into_iter()
        .map(|row| row.task)
        .collect())
}

fn group_failures(failed: Vec<Task>) -> Vec<FailureGroup> {
    let mut alike: BTreeMap<_, Vec<Task>> = BTreeMap::new();
    for task in failed {
        let status = task
            .attempt
            .as_ref()
            .and_then(|attempt| attempt.exit)
            .filter(|_| task.state == State::Failed);
        alike
            .entry((task.state.to_string(), status.map(|exit| exit.status())))
            .or_default()
            .push(task);
    }
    let group = |tasks: Vec<Task>| FailureGroup {
        state: tasks[0].state,
        tasks: tasks.iter().map(Task::count).sum(),
        indices: tasks[0].indices.as_ref().map(|_| {
            tasks
                .iter()
                .flat_map(|task| &task.indices)
                .flat_map(IndexSet::iter)
                .collect()
        }),
        example: tasks[0].label(),
        cause: tasks[0]
            .end
            .as_ref()
            .map(|end| end.cause.to_string())
            .unwrap_or_default(),
        last_lines: Vec::new(),
        diagnosis: None,
    };
    let mut groups: Vec<FailureGroup> = alike.into_values().map(group).collect();
    groups.sort_by_key(|group| Reverse(group.tasks));
    groups
}

fn of_several(tasks: &[Task], now: Time) -> UsageView {
    let ended = || {
        tasks
            .iter()
            .filter(|task| task.state.is_final())
            .filter_map(|task| task.attempt.as_ref())
    };
    let each: Vec<Efficiency> = ended()
        .map(|attempt| Efficiency::of(attempt, now))
        .collect();
    let over = |figure: fn(&Efficiency) -> Option<f64>| Spread::of(each.iter().filter_map(figure));
    let spread = TaskSpread {
        tasks: each.len(),
        seconds: over(|one| Some(one.seconds as f64)),
        cpu: over(|one| one.cpu),
        peak_memory_mib: over(|one| one.peak_memory_mib.map(|mib| mib as f64)),
        gpu: over(|one| one.gpu),
    };
    let telling = [State::OutOfMemory, State::Timeout, State::Completed];
    let state = telling
        .into_iter()
        .find(|&state| ended().any(|attempt| attempt.state == state))
        .unwrap_or(State::Failed);
    let efficiency = each.into_iter().reduce(Efficiency::widest);
    let advice = efficiency
        .as_ref()
        .map(|widest| explain::advice(widest, state))
        .unwrap_or_default();
    UsageView {
        spread: efficiency.as_ref().map(|_| spread),
        efficiency,
        advice,
        ..UsageView::default()
    }
}

async fn of_one(head: &Shared, mut attempt: Attempt) -> Result<UsageView, Refusal> {
    let id = attempt.id;
    let mut series = head
        .readers
        .read(move |store| Ok(store.series(id)?))
        .await?;
    if attempt.state.holds_allocation() {
        attempt.usage = head.event_loop.cluster().await?.usage_so_far(&attempt);
    }
    series.retain(|_, series| !series.points.is_empty());
    let efficiency = Efficiency::of(&attempt, sys::now());
    Ok(UsageView {
        advice: explain::advice(&efficiency, attempt.state),
        efficiency: Some(efficiency),
        series,
        ..UsageView::default()
    })
}

/// Anyone but the owner and admins is refused the log, and so gets nothing.
async fn quote(head: &Shared, caller: &Caller, group: &mut FailureGroup) -> Option<()> {
    let query = LogQuery {
        stderr: Some(true),
        offset: Some(-i64::from(BYTES_READ)),
        limit: Some(BYTES_READ.into()),
        ..LogQuery::default()
    };
    let response = logs::log(
        head.clone(),
        caller.clone(),
        Path(group.example.clone()),
        Query(query),
    )
    .await
    .ok()?;
    let bytes = axum::body::to_bytes(response.into_body(), BYTES_READ.into())
        .await
        .ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // A progress bar writes over itself.
    let lines: Vec<&str> = text
        .lines()
        .filter_map(|line| line.rsplit('\r').find(|part| !part.trim().is_empty()))
        .collect();
    let last = |count: usize| &lines[lines.len().saturating_sub(count)..];
    group.last_lines = last(LINES_QUOTED)
        .iter()
        .map(|line| line.to_string())
        .collect();
    group.diagnosis = diagnose(&last(LINES_QUOTED * 4).join("\n"))
        .filter(|_| group.state == State::Failed)
        .map(String::from);
    Some(())
}

/// What a job used of what it was given, with advice, its use over time, and how it failed.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/usage", params(("id" = String, Path)),
    responses((status = 200, description = "Its use", body = UsageView)))]
pub async fn usage(head: Shared, caller: Caller, Path(id): Path<Selector>) -> Answer<UsageView> {
    let found = head.readers.read(move |store| {
        views::find(store, &id)?;
        Ok((
            tasks_of(store, &id, &[])?,
            group_failures(tasks_of(store, &id, &FAILED)?),
        ))
    });
    let (tasks, mut failures) = found.await?;
    let quotes = failures
        .iter_mut()
        .take(FAILURES_QUOTED)
        .map(|group| quote(&head, &caller, group));
    _ = tokio::time::timeout(TIMEOUT, futures_util::future::join_all(quotes)).await;
    let view = match &tasks[..] {
        [
            Task {
                attempt: Some(attempt),
                ..
            },
        ] => of_one(&head, Attempt::clone(attempt)).await?,
        _ => of_several(&tasks, sys::now()),
    };
    Ok(Json(UsageView { failures, ..view }))
}

fn row_of_job(store: &Store, row: ReportRow) -> Result<ReportRow, Refusal> {
    let Some((job, task)) = store.find_task(row.key.parse().unwrap_or(0))? else {
        return Ok(row);
    };
    Ok(ReportRow {
        key: task.label().to_string(),
        name: Some(task.request.name.clone()),
        user: Some(job.user),
        ..row
    })
}

fn add_up(
    store: &Store,
    by: Grouping,
    user: Option<&str>,
    (since, until): (Time, Time),
    open: &[Charge],
) -> Result<Report, Refusal> {
    let totals = store.totals(by, user, since, until, open)?;
    let mut total = Sums::default();
    for sums in totals.rows.values() {
        total.add(sums);
    }
    let mut rows: Vec<ReportRow> = totals
        .rows
        .into_iter()
        .map(|(key, sums)| ReportRow::of(key, &sums))
        .collect();
    if by == Grouping::Job {
        rows = rows
            .into_iter()
            .map(|row| row_of_job(store, row))
            .collect::<Result<_, _>>()?;
    }
    rows.sort_by(|a, b| {
        b.gpu_hours
            .total_cmp(&a.gpu_hours)
            .then(b.cpu_hours.total_cmp(&a.cpu_hours))
    });
    Ok(Report {
        by,
        since: totals.from,
        until: totals.to,
        rows,
        total: ReportRow::of(String::new(), &total),
    })
}

/// A report by user for each of the last days in UTC, today included.
#[utoipa::path(get, path = "/api/v1/report/days", params(DaysQuery),
    responses((status = 200, description = "Oldest first", body = Vec<Report>)))]
pub async fn days(
    head: Shared,
    _: Caller,
    Query(DaysQuery { days }): Query<DaysQuery>,
) -> Answer<Vec<Report>> {
    let days = Some(days.unwrap_or(30)).filter(|days| (1..=MAX_DAYS).contains(days));
    let days = days.ok_or_else(|| Refusal::invalid(format!("days: ask for 1 to {MAX_DAYS}")))?;
    let cluster = head.event_loop.cluster().await?;
    let now = cluster.now();
    let open = cluster.open_charges();
    let today = now.0.div_euclid(DAY_MS);
    let reports = head.readers.read(move |store| {
        let of = |day: i64| {
            add_up(
                store,
                Grouping::User,
                None,
                (Time(day * DAY_MS), Time((day + 1) * DAY_MS)),
                &open,
            )
        };
        (today + 1 - days..=today).map(of).collect()
    });
    reports.await.map(Json)
}

/// Adds up what was held and used in a period, running jobs included.
#[utoipa::path(get, path = "/api/v1/report", params(ReportQuery),
    responses((status = 200, description = "The heaviest users of GPUs first", body = Report)))]
pub async fn report(
    head: Shared,
    _: Caller,
    Query(query): Query<ReportQuery>,
) -> Result<Response, Refusal> {
    let time = |name: &str, text: &Option<String>| {
        text.as_deref()
            .map(str::parse::<Time>)
            .transpose()
            .map_err(|why| Refusal::invalid(format!("{name}: {why}")))
    };
    let cluster = head.event_loop.cluster().await?;
    let now = cluster.now();
    let open = cluster.open_charges();
    let until = time("until", &query.until)?.unwrap_or(now.plus_millis(1));
    let since = time("since", &query.since)?.unwrap_or(until.minus_seconds(30 * 86_400));
    if since == until {
        return Err(Refusal::invalid(format!(
            "the period is empty, as its end ({until}) is not included; end it later"
        )));
    }
    if since > until {
        return Err(Refusal::invalid(format!(
            "the period would end ({until}) before it begins ({since}); swap them"
        )));
    }
    let wants_csv = match query.format.as_deref() {
        None | Some("json") => false,
        Some("csv") => true,
        Some(other) => {
            return Err(Refusal::invalid(format!(
                "format: {other:?} is neither json nor csv"
            )));
        }
    };
    let made = head.readers.read(move |store| {
        let by = query.by.unwrap_or_default();
        let user = query.user.as_deref();
        if by == Grouping::Job && store.count_started(user, since, until)? > MAX_JOB_ROWS {
            return Err(Refusal::invalid(format!(
                "the period has over {MAX_JOB_ROWS} jobs; take a shorter one, or one user's"
            )));
        }
        add_up(store, by, user, (since, until), &open)
    });
    let report = made.await?;
    if !wants_csv {
        return Ok(Json(report).into_response());
    }
    let csv = report
        .csv()
        .map_err(|error| Code::Unavailable.because(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], csv).into_response())
}
