//! Brings a snapshot task the files that it wrote in an earlier attempt, and those of the jobs that it depends on.
//!
//! The task's worker asks for a plan, and then for each source in it. The files pass through the head, as for a pull.

use super::{
    extract::{Answer, Query, Shared},
    snapshots::{OfTask, booked_task, streamed},
};
use crate::{
    head::{auth::Worker, views},
    model::{
        Attempt, Code, Condition, DiskUsage, IndexSet, Job, Refusal, State, Task, Term, TermStatus,
        Time,
    },
    runner::scratch_disk,
    store::{Filter, Store},
    wire::storage::{CarryPlan, CarryQuery, CarrySource, ResultsPart, StorageRequest},
};
use axum::{Json, body::Body};
use std::path::Path;

pub async fn plan(
    head: Shared,
    Worker(node): Worker,
    Query(OfTask { task }): Query<OfTask>,
) -> Answer<CarryPlan> {
    let cluster = head.event_loop.cluster().await?;
    let task = booked_task(&cluster, &node, task)?.0.clone();
    let job = cluster.view().job_of(&task).clone();
    let find = move |store: &Store| make_plan(store, &job, &task, &node);
    head.readers.read(find).await.map(Json)
}

/// Newest first.
fn attempts_that_ran(store: &Store, task: &Task) -> Result<Vec<Attempt>, Refusal> {
    let attempts = store.attempts(task.id)?.into_iter().rev();
    Ok(attempts
        .filter(|attempt| !attempt.was_turned_away())
        .collect())
}

fn make_plan(store: &Store, job: &Job, task: &Task, node: &str) -> Result<CarryPlan, Refusal> {
    let mut plan = CarryPlan::default();
    let Some(current) = &task.attempt else {
        return Ok(plan);
    };
    let mut shares = current.allocation.iter();
    let position = shares.position(|share| share.node == node).unwrap_or(0);
    let mut earlier = attempts_that_ran(store, task)?;
    earlier.retain(|attempt| attempt.id != current.id);
    let last_start = earlier.first().map_or(Time(0), |last| last.started_at);
    let source = |attempt: &Attempt, position: usize, name: String, is_required: bool| {
        let there = &attempt.allocation.get(position)?.node;
        Some(CarrySource {
            attempt: attempt.id,
            node: there.clone(),
            name,
            is_here: there == node,
            is_required,
            is_new: attempt.ended_at.is_some_and(|ended| ended > last_start),
        })
    };
    for (count, attempt) in (1..=earlier.len()).rev().zip(&earlier) {
        let name = format!("attempt {count}");
        plan.earlier.extend(source(attempt, position, name, false));
    }
    for term in task.terms() {
        let Some((other, tasks)) = awaited(store, job, task, term)? else {
            continue;
        };
        if !has_same_code(task, &other, &tasks) {
            plan.notes.push(format!(
                "job {} ran other code, so its files are not here; submit both jobs from an unchanged folder",
                other.id
            ));
            continue;
        }
        let is_required = matches!(term.condition, Condition::AfterOk | Condition::AfterCorr);
        for other_task in &tasks {
            let name = format!("job {}", other_task.label());
            let attempts = attempts_that_ran(store, other_task)?;
            let last = attempts.first();
            plan.dependencies
                .extend(last.and_then(|last| source(last, 0, name, is_required)));
        }
    }
    Ok(plan)
}

/// The snapshot job of the same user that has met the term, and those of its tasks that the term means.
fn awaited(
    store: &Store,
    job: &Job,
    task: &Task,
    term: &Term,
) -> Result<Option<(Job, Vec<Task>)>, Refusal> {
    let mut target = term.target();
    if term.condition == Condition::AfterCorr && target.indices.is_none() {
        target.indices = task.index().map(IndexSet::one);
    } else if term.condition == Condition::Singleton {
        let namesakes = Filter {
            users: vec![job.user.clone()],
            names: vec![job.request.name.clone()],
            ..Filter::default()
        };
        let previous = store.list_jobs(&namesakes, Some(job.id), 1)?.pop();
        target.id = previous.map_or(target.id, |row| row.job.id);
    }
    let (other, named) = match views::find(store, &target) {
        Err(refusal) if refusal.code == Code::NotFound => return Ok(None),
        found => found?,
    };
    let is_met = matches!(term.status, TermStatus::Met(_));
    if !is_met || other.user != job.user || other.request.snapshot.is_none() {
        return Ok(None);
    }
    let mut tasks = named.map_or_else(|| store.tasks_in_states(&other, &State::ALL), Ok)?;
    tasks.sort_by_key(Task::index);
    Ok(Some((other, tasks)))
}

/// A job that submits its own successor takes a snapshot of its copy, which has its log in it by then.
fn has_same_code(task: &Task, other: &Job, other_tasks: &[Task]) -> bool {
    let [own, others] = [&task.request, &other.request]
        .map(|request| request.snapshot.as_ref().map(|snapshot| &snapshot.id));
    let origin = Path::new(task.request.chdir.as_deref().unwrap_or_default());
    let taken_in = scratch_disk::copy_around(origin).map(|(task, _)| task);
    own == others || other_tasks.iter().any(|other| Some(other.id) == taken_in)
}

/// The refusal is `Unavailable` only if asking again may help.
pub async fn results(
    head: Shared,
    Worker(node): Worker,
    Query(query): Query<CarryQuery>,
) -> Result<Body, Refusal> {
    let cluster = head.event_loop.cluster().await?;
    let (task, _) = booked_task(&cluster, &node, query.task)?;
    let there = &query.node;
    let state = cluster.node(there)?;
    if state.is_down() && !state.is_connected() {
        return Err(Code::Conflict.because(format!("{there} is down")));
    }
    let user = cluster.view().job_of(task).user.clone();
    let source = query.source;
    let found = head
        .readers
        .read(move |store| Ok(store.find_task(source)?))
        .await?;
    if found.is_none_or(|(job, _)| job.user != user) {
        return Err(Refusal::no_job(source));
    }
    let request = StorageRequest::Results {
        user,
        task: source,
        part: ResultsPart::ToCarry(query.attempt),
    };
    let answer = head.streams.ask_about_storage::<DiskUsage>(there, request);
    Ok(streamed(answer.await?.1))
}
