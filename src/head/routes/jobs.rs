//! Looking at jobs.

use super::{
    extract::{Answer, Path, Query, Shared, page_rows, parse_states},
    plain_text::Wanted,
    task_table, usage,
};
use crate::{
    api::{JobEvent, JobView, ListQuery, Page, ShowQuery},
    explain,
    head::{
        Head,
        auth::Caller,
        fair_queue,
        views::{self, Unexplained, Viewer},
        waiting::{until, within},
    },
    model::{Job, Refusal, Selector, hostlist},
    options::when,
    store::Filter,
    sys,
    terminal::{job_details, job_table},
};
use axum::{
    Json,
    http::header,
    response::{IntoResponse, Response},
};

const MAX_EVENTS: u32 = 1000;

fn filter(query: &ListQuery) -> Result<(Filter, usize), Refusal> {
    let list = |text: &Option<String>| {
        text.iter()
            .flat_map(|text| text.split(','))
            .map(str::to_string)
            .collect()
    };
    let named = |name: &'static str| move |why: String| Refusal::invalid(format!("{name}: {why}"));
    let now = jiff::ZonedDateTime::now();
    let time = |text: &Option<String>| {
        text.as_deref()
            .map(|text| when::parse(text, &now, when::Looking::Back))
            .transpose()
    };
    let filter = Filter {
        ids: Selector::parse_list(query.id.as_deref().unwrap_or_default()).map_err(named("id"))?,
        users: list(&query.user),
        names: list(&query.name),
        search: query.search.clone(),
        states: parse_states(query.state.as_deref())?,
        task_states: parse_states(query.task_state.as_deref())?,
        partitions: list(&query.partition),
        nodes: hostlist::expand(query.node.as_deref().unwrap_or_default())
            .map_err(named("node"))?,
        accounts: list(&query.account),
        since: time(&query.since).map_err(named("since"))?,
        until: time(&query.until).map_err(named("until"))?,
    };
    Ok((filter, page_rows(query.limit)?))
}

fn cursor<T>(query: &ListQuery, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Refusal> {
    let wrong = || Refusal::invalid("after: pass the `next` of the page before, unchanged");
    query
        .after
        .as_deref()
        .map(|text| parse(text).ok_or_else(wrong))
        .transpose()
}

/// Adds what only the cluster knows of unfinished tasks: why they wait, and what they have used so far.
pub async fn explained(head: &Head, rows: Vec<Unexplained>) -> Result<Vec<JobView>, Refusal> {
    let ids: Vec<u64> = rows.iter().filter_map(|(_, task)| *task).collect();
    if ids.is_empty() {
        return Ok(rows.into_iter().map(|(view, _)| view).collect());
    }
    let cluster = head.event_loop.cluster().await?;
    let needs_a_plan = ids
        .iter()
        .any(|&id| cluster.view().queue.find(id).is_some());
    let complete_rows = move || {
        let mut reasons = explain::reasons(cluster.view(), &ids).into_iter();
        let mut complete = Vec::new();
        for (mut view, task) in rows {
            if let Some(task) = task {
                view.reason = reasons.next().flatten().or(view.reason);
                view = views::with_live_use(view, cluster.live_use(task));
            }
            complete.push(view);
        }
        complete
    };
    if needs_a_plan {
        fair_queue::forecast(complete_rows).await
    } else {
        Ok(complete_rows())
    }
}

async fn look<T: Send + 'static>(
    head: &Head,
    caller: &Caller,
    with_attempts: bool,
    query: impl FnOnce(&Viewer) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let actor = caller.actor.clone();
    head.readers
        .read(move |store| {
            query(&Viewer {
                store,
                actor: &actor,
                now: sys::now(),
                with_attempts,
            })
        })
        .await
}

pub async fn view(head: &Head, caller: &Caller, selector: Selector) -> Result<JobView, Refusal> {
    let row = look(head, caller, true, move |viewer| {
        viewer.selection(&selector)
    })
    .await?;
    Ok(explained(head, vec![row]).await?.remove(0))
}

fn page_as_text(page: &Page) -> String {
    let more = page
        .next
        .as_ref()
        .map(|next| format!("There are more; after={next} lists them.\n"));
    job_table::table(&page.jobs) + &more.unwrap_or_default()
}

/// Lists jobs, newest first. An array is one row.
#[utoipa::path(get, path = "/api/v1/jobs", params(ListQuery), responses((status = 200, description = "A page", body = Page)))]
pub async fn list_jobs(
    head: Shared,
    caller: Caller,
    wanted: Wanted,
    Query(query): Query<ListQuery>,
) -> Result<Response, Refusal> {
    let (filter, limit) = filter(&query)?;
    let before = cursor(&query, |text| text.parse::<u32>().ok().map(u64::from))?;
    let (rows, next) = look(
        &head,
        &caller,
        query.attempts == Some(true),
        move |viewer| {
            let found = viewer.store.list_jobs(&filter, before, limit + 1)?;
            let rows = found
                .iter()
                .take(limit)
                .map(|row| viewer.job(&row.job, &row.task))
                .collect::<Result<_, _>>()?;
            Ok((
                rows,
                found
                    .get(limit)
                    .map(|_| found[limit - 1].job.id.to_string()),
            ))
        },
    )
    .await?;
    let jobs = explained(&head, rows).await?;
    Ok(wanted.reply(&Page { jobs, next }, page_as_text))
}

/// Lists tasks, oldest job first. Indices of an array that have shared a fate so far are one row.
#[utoipa::path(get, path = "/api/v1/tasks", params(ListQuery), responses((status = 200, description = "A page", body = Page)))]
pub async fn list_tasks(
    head: Shared,
    caller: Caller,
    wanted: Wanted,
    Query(query): Query<ListQuery>,
) -> Result<Response, Refusal> {
    let after = cursor(&query, |text| {
        text.split_once('.').and_then(|(job, index)| {
            Some((job.parse::<i64>().ok()?.unsigned_abs(), index.parse().ok()?))
        })
    })?;
    let (filter, limit) = filter(&query)?;
    let (rows, next) = look(
        &head,
        &caller,
        query.attempts == Some(true),
        move |viewer| {
            let found = viewer.store.list_tasks(&filter, after, limit + 1)?;
            let rows = found
                .iter()
                .take(limit)
                .map(|row| viewer.task(&row.job, &row.task))
                .collect::<Result<_, _>>()?;
            let last = found.get(limit).map(|_| &found[limit - 1].task);
            let index = |task: &crate::model::Task| {
                task.indices
                    .as_ref()
                    .and_then(|set| set.first())
                    .map_or(-1, i64::from)
            };
            Ok((
                rows,
                last.map(|task| format!("{}.{}", task.job, index(task))),
            ))
        },
    )
    .await?;
    let jobs = explained(&head, rows).await?;
    Ok(wanted.reply(&Page { jobs, next }, page_as_text))
}

/// Shows a job, a task (`12_3`) or a range of tasks (`12_[1-5]`).
#[utoipa::path(get, path = "/api/v1/jobs/{id}", params(("id" = String, Path), ShowQuery),
    responses((status = 200, description = "The job", body = JobView)))]
pub async fn show(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    wanted: Wanted,
    Query(query): Query<ShowQuery>,
) -> Result<Response, Refusal> {
    let ended = until(&head.event_loop, || {
        let id = id.clone();
        head.readers.read(move |store| {
            let (job, tasks) = views::find(store, &id)?;
            Ok(tasks
                .map_or(job.ended_at.is_some(), |tasks| {
                    tasks.iter().all(|task| task.state.is_final())
                })
                .then_some(()))
        })
    });
    within(query.wait, ended).await?;
    let job = view(&head, &caller, id.clone()).await?;
    if wanted == Wanted::Json {
        return Ok(Json(job).into_response());
    }
    let used = usage::usage(head.clone(), caller.clone(), Path(id.clone())).await?;
    let events = events(head.clone(), caller.clone(), Path(id.clone())).await?;
    let tasks = match job.request.sweep {
        Some(_) => task_table::for_show(head, caller, id, job_details::TASK_ROWS).await,
        None => None,
    };
    Ok(job_details::details(&job, &used, &events, tasks.as_ref()).into_response())
}

/// The last 1,000 events of a job or task, oldest first.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/events", params(("id" = String, Path)),
    responses((status = 200, description = "The events", body = Vec<JobEvent>)))]
pub async fn events(head: Shared, _: Caller, Path(id): Path<Selector>) -> Answer<Vec<JobEvent>> {
    let events = head.readers.read(move |store| {
        let (job, tasks) = views::find(store, &id)?;
        let task = tasks
            .filter(|tasks| tasks.len() == 1)
            .map(|tasks| tasks[0].id);
        Ok(store
            .events(job.id, task, MAX_EVENTS)?
            .into_iter()
            .map(explain::job_event)
            .collect())
    });
    events.await.map(Json)
}

async fn private_blob(
    head: &Head,
    caller: Caller,
    id: Selector,
    digest: fn(Job) -> Option<String>,
) -> Result<Option<Vec<u8>>, Refusal> {
    let read = head.readers.read(move |store| {
        let (job, _) = views::find(store, &id)?;
        if !caller.actor.may_control(&job.user) {
            return Err(Refusal::not_owner(&id, &job.user));
        }
        digest(job)
            .map(|digest| {
                store
                    .blob(&digest)?
                    .ok_or_else(|| explain::script_expired(&id))
            })
            .transpose()
    });
    read.await
}

/// The script as it runs. For its owner and admins.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/script", params(("id" = String, Path)),
    responses((status = 200, description = "The script", body = String)))]
pub async fn script(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
) -> Result<impl IntoResponse, Refusal> {
    let script = private_blob(&head, caller, id, |job| Some(job.script)).await?;
    Ok((
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8")],
        script.unwrap_or_default(),
    ))
}

/// The variables that were submitted with the job. For its owner and admins.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/environment", params(("id" = String, Path)),
    responses((status = 200, description = "Names and values", body = BTreeMap<String, String>)))]
pub async fn environment(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
) -> Result<impl IntoResponse, Refusal> {
    let json = private_blob(&head, caller, id, |job| job.environment).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        json.unwrap_or_else(|| b"{}".to_vec()),
    ))
}
