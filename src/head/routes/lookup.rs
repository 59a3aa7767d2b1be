//! Finds one of the caller's own jobs by its name, or as `last`.

use super::{
    extract::{Query, Shared},
    plain_text::Wanted,
};
use crate::{
    api::{LookupQuery, NamedJob},
    head::auth::Caller,
    model::{Code, Refusal, State},
    store::{Filter, Store, TaskRow},
};
use axum::response::Response;

const LAST: &str = "last";
const MATCHES_LISTED: usize = 10;

/// Finds the caller's latest submission for `last`. For a name, it finds their unfinished job, or else their latest.
#[utoipa::path(get, path = "/api/v1/lookup", params(LookupQuery),
    responses((status = 200, description = "The job", body = NamedJob)))]
pub async fn lookup(
    head: Shared,
    caller: Caller,
    Query(query): Query<LookupQuery>,
    wanted: Wanted,
) -> Result<Response, Refusal> {
    let found = head
        .readers
        .read(move |store| find(store, caller.actor.user, &query.job));
    let TaskRow { job, .. } = found.await?;
    let found = NamedJob {
        id: job.id,
        name: job.request.name.clone(),
    };
    Ok(wanted.reply(&found, |found| format!("{}\n", found.id)))
}

fn find(store: &Store, user: String, name: &str) -> Result<TaskRow, Refusal> {
    let mut filter = Filter {
        users: vec![user],
        ..Filter::default()
    };
    if name == LAST {
        let none = || Code::NotFound.because("you have submitted no job, so there is no last one");
        return store.list_jobs(&filter, None, 1)?.pop().ok_or_else(none);
    }
    filter.names = vec![name.to_string()];
    let unfinished = Filter {
        states: State::UNFINISHED.to_vec(),
        ..filter.clone()
    };
    let mut matches = store.list_jobs(&unfinished, None, MATCHES_LISTED + 1)?;
    if matches.len() > 1 {
        return Err(ambiguous(name, &matches));
    }
    if matches.is_empty() {
        matches = store.list_jobs(&filter, None, 1)?;
    }
    matches.pop().ok_or_else(|| {
        Code::NotFound.because(format!(
            "{name:.64?} is not a job id or the name of a job of yours; `labq queue --all --mine` lists them"
        ))
    })
}

/// `matches` are newest first.
fn ambiguous(name: &str, matches: &[TaskRow]) -> Refusal {
    let listed = matches.iter().take(MATCHES_LISTED).rev();
    let listed: Vec<String> = listed
        .map(|row| format!("{} ({})", row.job.id, row.job.counts.summary()))
        .collect();
    let more = if matches.len() > MATCHES_LISTED {
        " and older ones"
    } else {
        ""
    };
    Code::Conflict.because(format!(
        "several of your unfinished jobs are named {name:.64?}: {}{more}; name one by its id",
        listed.join(", ")
    ))
}
