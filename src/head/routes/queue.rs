//! `GET /api/v1/queue`: the head of a queue of any length, in one call.

use super::{
    extract::{Query, Shared},
    jobs,
    plain_text::Wanted,
};
use crate::{
    api::{QueueOrder, QueuePart, QueuePosition, QueueQuery, QueueRow, QueueView},
    head::{
        auth::MaybeCaller,
        fair_queue,
        views::{Unexplained, Viewer},
    },
    model::{JobId, Refusal, State},
    scheduler,
    store::{Filter, JobSummary},
    sys,
    terminal::job_table,
};
use axum::{
    Json,
    response::{IntoResponse, Response},
};
use std::collections::{BTreeSet, HashMap};

const ENDED_ROWS: usize = 8;

/// The first turn of each job.
type Turns = HashMap<JobId, QueuePosition>;

fn place(turns: &Turns, job: &JobSummary) -> (usize, JobId) {
    (
        turns
            .get(&job.id)
            .map_or(usize::MAX, |position| position.position),
        job.id,
    )
}

fn sort(jobs: &mut [JobSummary], query: &QueueQuery, turns: &Turns) {
    match query.sort.unwrap_or_default() {
        QueueOrder::Turn => jobs
            .sort_by_cached_key(|job| (job.started_at.filter(|_| !waits(job)), place(turns, job))),
        QueueOrder::Id => jobs.sort_by_key(|job| job.id),
        QueueOrder::Name => jobs.sort_by_cached_key(|job| (job.name.to_lowercase(), job.id)),
        QueueOrder::User => jobs.sort_by_cached_key(|job| (job.user.clone(), place(turns, job))),
    }
    if query.reverse == Some(true) {
        jobs.reverse();
    }
}

fn waits(job: &JobSummary) -> bool {
    job.state == State::Pending
}

fn views<'a>(
    viewer: &Viewer,
    jobs: impl IntoIterator<Item = &'a JobSummary>,
) -> Result<Vec<Unexplained>, Refusal> {
    jobs.into_iter()
        .map(|job| viewer.selection(&job.id.into()))
        .collect()
}

/// Lists running and waiting jobs, an array as one, with their expected starts.
#[utoipa::path(get, path = "/api/v1/queue", params(QueueQuery),
    responses((status = 200, description = "The queue", body = QueueView)))]
pub async fn queue(
    head: Shared,
    caller: MaybeCaller,
    Query(query): Query<QueueQuery>,
    wanted: Wanted,
) -> Result<Response, Refusal> {
    let limit = super::extract::page_rows(query.limit)?;
    let cluster = head.event_loop.cluster().await?;
    let positions =
        fair_queue::forecast(move || scheduler::queue_positions(cluster.view())).await?;
    let ended_rows = if caller.0.is_some() { ENDED_ROWS } else { 0 };
    let actor = caller.into_actor();
    let now = sys::now();
    let read = head.readers.read(move |store| {
        let turns: Turns = positions
            .into_iter()
            .rev()
            .map(|position| (position.label.id, position))
            .collect();
        let viewer = Viewer {
            store,
            actor: &actor,
            now,
            with_attempts: false,
        };
        let all = store.unfinished_summaries(&Filter::default())?;
        let users: BTreeSet<&String> = all.iter().map(|job| &job.user).collect();
        let users: Vec<String> = users.into_iter().cloned().collect();
        // A running array has a turn for its next task. Backfill may start a later job first.
        let is_to_start = |job: &&JobSummary| waits(job) || turns.contains_key(&job.id);
        let own = all.iter().filter(|job| job.user == actor.user);
        let soonest = own.filter(is_to_start).min_by_key(|job| {
            let start = turns
                .get(&job.id)
                .and_then(|turn| turn.start.expected_start);
            (start.is_none(), start, place(&turns, job))
        });
        let own_next = views(&viewer, soonest)?;

        let filter = Filter {
            users: query.user.iter().cloned().collect(),
            search: query.search.clone(),
            ..Filter::default()
        };
        let is_filtered = query.user.is_some() || query.search.is_some();
        let mut matching = if is_filtered {
            store.unfinished_summaries(&filter)?
        } else {
            all
        };
        sort(&mut matching, &query, &turns);
        let (waiting, running): (Vec<_>, Vec<_>) = matching.into_iter().partition(waits);
        let parts = [
            views(&viewer, running.iter().take(limit))?,
            views(&viewer, waiting.iter().take(limit))?,
            views(&viewer, &store.latest_ended_summaries(&filter, ended_rows)?)?,
            own_next,
        ];
        Ok((parts, [running.len(), waiting.len()], users, turns))
    });
    let (parts, totals, users, turns) = read.await?;
    let lengths = parts.each_ref().map(Vec::len);
    let jobs = jobs::explained(&head, parts.into_iter().flatten().collect()).await?;
    if wanted == Wanted::Text {
        return Ok(
            as_text(&jobs[..lengths[0] + lengths[1]], totals[0] + totals[1]).into_response(),
        );
    }
    let mut rows = jobs.into_iter().map(|job| {
        let position = turns.get(&job.id);
        QueueRow::of(job, position)
    });
    let [running, waiting, ended, mut own_next] =
        lengths.map(|length| rows.by_ref().take(length).collect::<Vec<_>>());
    Ok(Json(QueueView {
        running: QueuePart {
            total: totals[0],
            jobs: running,
        },
        waiting: QueuePart {
            total: totals[1],
            jobs: waiting,
        },
        ended,
        own_next: own_next.pop(),
        users,
    })
    .into_response())
}

fn as_text(jobs: &[crate::api::JobView], total: usize) -> String {
    match total - jobs.len() {
        _ if total == 0 => "No job is waiting or running.\n".to_string(),
        0 => job_table::table(jobs),
        more => format!(
            "{}There are {more} more; a higher limit lists them.\n",
            job_table::table(jobs)
        ),
    }
}
