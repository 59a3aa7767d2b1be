//! What a job used, why it failed, and reports over a period.

use super::{
    extract::{Answer, Path, Query, Shared},
    failures,
};
use crate::{
    api::{DaysQuery, Report, ReportQuery, TaskSpread, UsageView},
    explain,
    head::{auth::Caller, report::Reporter, views},
    model::{
        Attempt, Code, DAY_MS, Efficiency, Grouping, Refusal, Selector, Site, Spread, State, Task,
        Time, check_name,
    },
    store::{Filter, Store},
    sys,
};
use axum::{
    Json,
    http::header,
    response::{IntoResponse, Response},
};

const TASKS_LOOKED_AT: usize = 20_000;
const MAX_DAYS: i64 = 366;
const MAX_JOB_ROWS: usize = 200_000;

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

fn of_several(tasks: &[Task], now: Time) -> UsageView {
    let ended = || {
        tasks
            .iter()
            .filter(|task| task.state.is_final())
            .filter_map(|task| task.attempt.as_ref())
            .filter(|attempt| attempt.has_begun())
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

/// What a job used of what it was given, with advice, its use over time, and how it failed.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/usage", params(("id" = String, Path)),
    responses((status = 200, description = "Its use", body = UsageView)))]
pub async fn usage(head: Shared, caller: Caller, Path(id): Path<Selector>) -> Answer<UsageView> {
    let selector = id.clone();
    let found = head.readers.read(move |store| {
        let (job, _) = views::find(store, &id)?;
        Ok((
            job,
            tasks_of(store, &id, &[])?,
            tasks_of(store, &id, &State::all_where(State::is_failure))?,
        ))
    });
    let (job, tasks, failed) = found.await?;
    let shortages = failures::shortages(
        head.event_loop.cluster().await?.view(),
        &job,
        &selector,
        &failed,
    );
    let failures = failures::group(&head, &caller, job, failed).await?;
    let mut view = match &tasks[..] {
        [
            Task {
                attempt: Some(attempt),
                ..
            },
        ] if attempt.remote().is_some() => UsageView::default(),
        [
            Task {
                attempt: Some(attempt),
                ..
            },
        ] => of_one(&head, Attempt::clone(attempt)).await?,
        _ => of_several(&tasks, sys::now()),
    };
    view.advice.extend(shortages);
    Ok(Json(UsageView { failures, ..view }))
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

    let today = now.0.div_euclid(DAY_MS);
    let reports = head.readers.read(move |store| {
        let reporter = Reporter::new(store, &cluster, None);
        let of = |day: i64| {
            let period = (Time(day * DAY_MS), Time((day + 1) * DAY_MS));
            reporter.add_up(Grouping::User, Site::Lab, period)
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

    let until = time("until", &query.until)?.unwrap_or(now.plus_millis(1));
    let seconds = u64::from(query.days.unwrap_or(30)) * 86_400;
    let since = time("since", &query.since)?.unwrap_or(until.minus_seconds(seconds));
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
        let reporter = Reporter::new(store, &cluster, user);
        let Some(name) = &query.cluster else {
            return reporter.of_lab(by, (since, until));
        };
        check_name("cluster", name).map_err(Refusal::invalid)?;
        reporter.add_up(by, Site::Cluster(name), (since, until))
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
