//! Steps, and jobs that consist of nothing else.

use super::{
    control,
    extract::{self, Answer, Path, Query, Shared},
    jobs, link, step_request, submit,
};
use crate::{
    api::{
        Affected, Allocation, AttendQuery, Finish, SignalQuery, StepDetail, StepQuery, StreamQuery,
        WaitQuery,
    },
    cluster::{Client, ClientTarget, Command, NewStep, Rejection},
    explain,
    head::{
        Head,
        auth::Caller,
        commands::StartStepIfFree,
        fair_queue::CONNECTION,
        launch, variables, views,
        waiting::{until, within},
    },
    model::{
        Actor, AttemptId, Code, KEPT_STEP, NodeState, Refusal, Selector, State, Step, StepRequest,
        Task, signals,
    },
    store::Store,
    wire::{
        link::{HEARTBEAT, StreamRequest},
        step_stream::CHUNK_BYTES,
    },
};
use axum::{
    Json,
    body::Body,
    extract::Request,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use hyper_util::rt::TokioIo;
use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

/// The one task that is meant. An array's own id is also the plain id of its last task, which is the one meant here.
fn find_task(store: &Store, actor: &Actor, id: &Selector) -> Result<Task, Refusal> {
    let (job, tasks) = views::find(store, id)?;
    if !actor.may_control(&job.user) {
        return Err(Refusal::not_owner(id, &job.user));
    }
    let mut tasks = tasks.map_or_else(
        || {
            store
                .find_task(job.id)
                .map(|found| Vec::from_iter(found.map(|(_, task)| task)))
        },
        Ok,
    )?;
    let several = || {
        Refusal::invalid(format!(
            "{id} is several tasks of an array; name one, such as {}_0",
            job.id
        ))
    };
    tasks
        .pop()
        .filter(|task| tasks.is_empty() && task.count() == 1)
        .ok_or_else(several)
}

pub async fn task(head: &Head, caller: &Caller, id: &Selector) -> Result<Task, Refusal> {
    let actor = caller.actor.clone();
    let id = id.clone();
    head.readers
        .read(move |store| find_task(store, &actor, &id))
        .await
}

async fn step(
    head: &Head,
    task: &Task,
    attempt: Option<u32>,
    number: u32,
) -> Result<Step, Refusal> {
    let attempt = AttemptId {
        task: task.id,
        number: attempt.unwrap_or(task.attempts),
    };
    let unknown = format!(
        "there is no step {}.{number}; `sacct -j {0}` lists them",
        task.label()
    );
    head.readers
        .read(move |store| {
            store
                .step(attempt, Some(number))?
                .ok_or(Code::NotFound.because(unknown))
        })
        .await
}

fn detail(head: &Head, task: &Task, step: Step) -> Result<StepDetail, Refusal> {
    let (plan, number) = step
        .plan
        .zip(step.number)
        .ok_or_else(|| Refusal::invalid("that is the batch script"))?;
    let target = ClientTarget {
        task: step.attempt.task,
        step: Some(number).filter(|_| !plan.request.ends_job),
    };
    let cause = explain::step_cause(&plan);
    Ok(StepDetail {
        task: step.attempt.task,
        attempt: step.attempt.number,
        number,
        name: step.name,
        state: step.state,
        layout: step.layout,
        ranks: plan.parts.into_iter().map(|part| part.ranks).collect(),
        exit: step.exit,
        cause,
        has_terminal: plan.request.terminal.is_some(),
        ends_job: plan.request.ends_job,
        is_kept: task.request.keep.is_some() && number == KEPT_STEP,
        is_attended: head.clients.has_one(target),
    })
}

/// A task and its variables. With `wait`, the answer comes once it has started.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/allocation", params(("id" = String, Path), WaitQuery),
    responses((status = 200, description = "The task", body = Allocation)))]
pub async fn allocation(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<WaitQuery>,
) -> Answer<Allocation> {
    let started = until(&head.event_loop, async || {
        Ok((task(&head, &caller, &id).await?.state != State::Pending).then_some(()))
    });
    within(query.wait, started).await?;
    let task = task(&head, &caller, &id).await?;
    let job = jobs::view(&head, &caller, task.label()).await?;
    let cluster = head.event_loop.cluster().await?;
    let mut variables = BTreeMap::new();
    if let Ok((job, task, attempt)) = cluster.running_task(&caller.actor, task.id) {
        for (name, value) in variables::for_job(cluster.settings(), job, task, attempt) {
            variables.insert(name.to_string(), value);
        }
        let of_parts = variables::of_parts(task, attempt);
        for (name, value) in launch::defaults(&cluster, attempt)
            .into_iter()
            .chain(of_parts)
        {
            variables.insert(name, Some(value));
        }
    }
    Ok(Json(Allocation { job, variables }))
}

/// Holds an interactive job or a step for as long as the connection lasts.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/attend", params(("id" = String, Path), AttendQuery),
    responses((status = 200, description = "A line break now and then, without end", body = String)))]
pub async fn attend(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<AttendQuery>,
) -> Result<Body, Refusal> {
    let target = ClientTarget {
        task: task(&head, &caller, &id).await?.id,
        step: query.step,
    };
    let attachment = head.clients.attach(Client {
        target,
        relay: caller.relay,
    });
    // Writing is what finds out that the other side has gone without a word.
    let beats = futures_util::stream::unfold(
        (attachment, tokio::time::interval(HEARTBEAT)),
        async |mut state| {
            state.1.tick().await;
            Some((Ok::<_, Infallible>("\n"), state))
        },
    );
    Ok(Body::from_stream(beats))
}

/// Ends an interactive job, as if its script had ended so.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/finish", params(("id" = String, Path)), request_body = Finish,
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn finish(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    body: Body,
) -> Answer<Affected> {
    let Finish { exit } = extract::json(&extract::bytes(body).await?)?;
    if !matches!(
        exit,
        crate::model::Exit::Code(0..=255) | crate::model::Exit::Signal(1..=64)
    ) {
        return Err(Refusal::invalid(
            "exit: give a code from 0 to 255, or a signal from 1 to 64",
        ));
    }
    let id = task(&head, &caller, &id).await?.id;
    head.event_loop
        .send(Command::Finish {
            actor: caller.actor,
            task: id,
            exit,
        })
        .await?;
    Ok(Json(Affected {
        tasks: 1,
        notices: Vec::new(),
    }))
}

/// Starts a step in a running job. With `wait`, it waits that long for other steps to make room.
///
/// Output that goes to no file waits for a client on the step's stream. The step is stopped unless one attends it.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/steps", request_body = StepRequest,
    params(("id" = String, Path), WaitQuery,
        ("Idempotency-Key" = Option<String>, Header, description = "Repeating a call with the same key starts one step")),
    responses((status = 201, description = "The step is on disk", body = StepDetail)))]
pub async fn start(
    head: Shared,
    caller: Caller,
    Path(id): Path<Selector>,
    Query(query): Query<WaitQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<StepDetail>), Refusal> {
    let request = extract::json(&extract::bytes(body).await?)?;
    let key = submit::idempotency_key(&headers)?;
    let task = task(&head, &caller, &id).await?;
    let mut request = step_request::check(request, &task)?;
    if query.wait.is_some() && key.is_none() {
        return Err(Refusal::invalid(
            "wait: it needs an Idempotency-Key; send one",
        ));
    }
    let cluster = head.event_loop.cluster().await?;
    let describing = match cluster.running_task(&caller.actor, task.id) {
        Ok((job, task, attempt)) => variables::for_share(cluster.settings(), job, task, attempt, 0),
        Err(_) => Vec::new(),
    };
    drop(cluster);
    variables::remove_inherited(&mut request.env, &describing);
    for further in &mut request.further {
        variables::remove_inherited(&mut further.env, &describing);
    }

    let attempt = AttemptId {
        task: task.id,
        number: task.attempts,
    };
    let new = NewStep {
        attempt,
        request: Arc::new(request),
        key,
        relay: caller.relay,
    };
    let command = StartStepIfFree {
        actor: caller.actor,
        step: new,
    };
    let try_once = || head.event_loop.send(command.clone());
    let mut started = within(query.wait, until(&head.event_loop, try_once)).await?;
    if started.is_none() {
        // A try that the wait cut short may still succeed, so the last one is not cut short. The key makes that safe.
        started = try_once().await?;
    }
    let id = started.ok_or(Rejection::StepMustWait(task.id))?;
    let step = step(&head, &task, Some(id.attempt.number), id.number).await?;
    Ok((StatusCode::CREATED, Json(detail(&head, &task, step)?)))
}

/// Shows a step.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/steps/{number}",
    params(("id" = String, Path), ("number" = u32, Path), StepQuery),
    responses((status = 200, description = "The step", body = StepDetail)))]
pub async fn show_step(
    head: Shared,
    caller: Caller,
    Path((id, number)): Path<(Selector, u32)>,
    Query(query): Query<StepQuery>,
) -> Answer<StepDetail> {
    let task = task(&head, &caller, &id).await?;
    let read = || step(&head, &task, query.attempt, number);
    within(
        query.wait,
        until(&head.event_loop, async || {
            Ok(read().await?.state.is_final().then_some(()))
        }),
    )
    .await?;
    detail(&head, &task, read().await?).map(Json)
}

async fn tell(head: &Head, command: Command) -> Answer<Affected> {
    control::once_nodes_answer(head, command).await?;
    Ok(Json(Affected {
        tasks: 1,
        notices: Vec::new(),
    }))
}

/// Cancels a step: TERM, a grace period, then KILL.
#[utoipa::path(delete, path = "/api/v1/jobs/{id}/steps/{number}", params(("id" = String, Path), ("number" = u32, Path)),
    responses((status = 200, description = "Done", body = Affected)))]
pub async fn cancel_step(
    head: Shared,
    caller: Caller,
    Path((id, number)): Path<(Selector, u32)>,
) -> Answer<Affected> {
    let id = task(&head, &caller, &id).await?.id;
    tell(
        &head,
        Command::CancelStep {
            actor: caller.actor,
            task: id,
            number,
        },
    )
    .await
}

/// Sends a signal to every process of a step.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/steps/{number}/signal",
    params(("id" = String, Path), ("number" = u32, Path), SignalQuery),
    responses((status = 200, description = "Sent", body = Affected)))]
pub async fn signal_step(
    head: Shared,
    caller: Caller,
    Path((id, number)): Path<(Selector, u32)>,
    Query(query): Query<SignalQuery>,
) -> Answer<Affected> {
    let signal =
        signals::parse(&query.signal).map_err(|why| Refusal::invalid(format!("signal: {why}")))?;
    let id = task(&head, &caller, &id).await?.id;
    tell(
        &head,
        Command::SignalStep {
            actor: caller.actor,
            task: id,
            number,
            signal,
        },
    )
    .await
}

/// Turns the connection into the stream of a step's input and output on one node. Send `Upgrade: labq-stream`.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/steps/{number}/stream",
    params(("id" = String, Path), ("number" = u32, Path), StreamQuery),
    responses((status = 101, description = "Frames follow, in both directions")))]
pub async fn step_stream(
    head: Shared,
    caller: Caller,
    Path((id, number)): Path<(Selector, u32)>,
    Query(StreamQuery { node, attempt }): Query<StreamQuery>,
    mut request: Request,
) -> Result<Response, Refusal> {
    let step = step(&head, &task(&head, &caller, &id).await?, attempt, number).await?;
    let elsewhere = || {
        Refusal::invalid(format!(
            "node: the step does not run on {node:.64}; name one of its layout"
        ))
    };
    let has_ended = step
        .layout
        .iter()
        .find(|share| share.node == node)
        .ok_or_else(elsewhere)?
        .released;
    if has_ended
        && head
            .event_loop
            .cluster()
            .await?
            .node(&node)
            .map_or(true, NodeState::is_down)
    {
        return Err(Code::AlreadyEnded.because(format!(
            "{node} is down, and the step's output there is lost"
        )));
    }
    let ask = |stream| StreamRequest::Step {
        stream,
        attempt: step.attempt,
        number,
        has_ended,
    };
    let mut worker = head.streams.open(&node, ask).await?;
    let (upgrade, response) = link::switch_protocols(&mut request);
    let connection = CONNECTION.get();
    tokio::spawn(async move {
        let mut client = TokioIo::new(upgrade.await.ok()?);
        connection
            .hold(tokio::io::copy_bidirectional_with_sizes(
                &mut client,
                &mut worker,
                CHUNK_BYTES,
                CHUNK_BYTES,
            ))
            .await
    });
    Ok(response)
}
