//! `GET /api/v1/jobs/{id}/tasks`: an array's tasks, with their parameters and their last lines of output.

use super::{
    extract::{self, Answer, Path, Query, Shared},
    last_lines::{self, LastLines},
};
use crate::{
    api::{TaskTable, TaskTableQuery, TaskTableRow},
    explain,
    head::{auth::Caller, views},
    model::{Actor, Exit, IndexSet, Refusal, Selector, Task},
    store::{Filter, Store},
    sys,
};
use axum::Json;
use std::collections::BTreeMap;

/// Lists an array's tasks one by one. For its owner and admins.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/tasks", params(("id" = String, Path), TaskTableQuery),
    responses((status = 200, description = "A page", body = TaskTable)))]
pub async fn task_table(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<TaskTableQuery>,
) -> Answer<TaskTable> {
    let actor = caller.actor.clone();
    let (mut table, mut outputs) = head
        .readers
        .read(move |store| read(store, &actor, &id, &query))
        .await?;
    last_lines::fetch(&head, &caller, outputs.iter_mut().collect()).await;
    for (row, output) in table.tasks.iter_mut().zip(outputs) {
        row.last_line = output
            .lines()
            .iter()
            .rfind(|line| !explain::is_labqs_line(line))
            .cloned();
    }
    Ok(Json(table))
}

pub async fn for_show(head: Shared, caller: Caller, id: Selector, rows: u32) -> Option<TaskTable> {
    let query = TaskTableQuery {
        limit: Some(rows),
        ..TaskTableQuery::default()
    };
    Some(
        task_table(head, caller, Path(id), Query(query))
            .await
            .ok()?
            .0,
    )
}

fn read(
    store: &Store,
    actor: &Actor,
    id: &Selector,
    query: &TaskTableQuery,
) -> Result<(TaskTable, Vec<LastLines>), Refusal> {
    let (job, _) = views::find(store, id)?;
    if !actor.may_control(&job.user) {
        return Err(Refusal::not_owner(id, &job.user));
    }
    if job.request.array.is_none() {
        return Err(Refusal::invalid(format!(
            "job {id} is neither a sweep nor an array, so it has no table of tasks"
        )));
    }
    let limit = extract::page_rows(query.limit)?;
    let filter = Filter {
        ids: vec![id.clone()],
        states: extract::parse_states(query.state.as_deref())?,
        ..Filter::default()
    };
    // Tasks that have not started share a record, whose indices may lie on both sides of the page's first.
    let mut records = match query.after {
        Some(after) => store.tasks_spanning(&job, after, &filter)?,
        None => Vec::new(),
    };
    let cursor = query.after.map(|after| (job.id, i64::from(after)));
    records.extend(
        store
            .list_tasks(&filter, cursor, limit + 1)?
            .into_iter()
            .map(|row| row.task),
    );
    let mut page: BTreeMap<u32, &Task> = BTreeMap::new();
    for task in &records {
        let indices = task.indices.iter().flat_map(IndexSet::iter);
        page.extend(
            indices
                .filter(|&index| Some(index) > query.after)
                .take(limit + 1)
                .map(|index| (index, task)),
        );
    }

    let sweep = store.sweep(&job)?;
    let mut table = TaskTable {
        parameters: sweep.names().map(String::from).collect(),
        tasks: Vec::new(),
        next: page
            .keys()
            .nth(limit - 1)
            .copied()
            .filter(|_| page.len() > limit),
    };
    let mut outputs = Vec::new();
    for (index, task) in page.into_iter().take(limit) {
        let attempt = task.attempt.as_ref();
        table.tasks.push(TaskTableRow {
            label: Selector {
                id: job.id,
                indices: Some(IndexSet::one(index)),
            },
            index,
            parameters: sweep.parameters(index).into_iter().collect(),
            state: task.state,
            elapsed: attempt.map(|attempt| {
                attempt
                    .ended_at
                    .unwrap_or_else(sys::now)
                    .seconds_since(attempt.started_at)
            }),
            exit_code: attempt.and_then(|attempt| attempt.exit).map(Exit::status),
            last_line: None,
        });
        let mut output =
            last_lines::find(store, &job, task, task.state == crate::model::State::Failed)?;
        // A page has thousands of them.
        if let LastLines::Known(lines) = &mut output {
            lines.drain(..lines.len().saturating_sub(3));
        }
        outputs.push(output);
    }
    Ok((table, outputs))
}
