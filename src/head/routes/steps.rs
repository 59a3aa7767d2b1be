//! Steps, and jobs that consist of nothing else.

use super::{
    Answer, Shared, control,
    extract::{self, Path, Query},
    jobs::{self, until},
    link, submit,
};
use crate::{
    api::{
        Affected, Allocation, AttendQuery, Finish, SignalQuery, StepDetail, StepQuery, StreamQuery,
        WaitQuery,
    },
    cluster::{Attended, NewStep},
    head::{Head, attendance::Presence, auth::Caller, launch, turns::SEAT, variables, views},
    model::{
        Actor, AttemptId, Code, Memory, Refusal, Selector, State, Step, StepRequest, Task, TaskId,
        limits, output::is_shared_by_tasks, signals,
    },
    options::environment::Export,
    store::Store,
    wire::{
        link::{HEARTBEAT, StreamRequest, ToWorker},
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
use std::{convert::Infallible, sync::Arc};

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

async fn task(head: &Head, caller: &Caller, id: &Selector) -> Result<Task, Refusal> {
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

fn detail(head: &Head, step: Step) -> Result<StepDetail, Refusal> {
    let (plan, number) = step
        .plan
        .zip(step.number)
        .ok_or_else(|| Refusal::invalid("that is the batch script"))?;
    let attended = Attended {
        task: step.attempt.task,
        step: Some(number).filter(|_| !plan.request.ends_job),
    };
    Ok(StepDetail {
        task: step.attempt.task,
        attempt: step.attempt.number,
        number,
        name: step.name,
        state: step.state,
        layout: step.layout,
        ranks: plan.parts.into_iter().map(|part| part.ranks).collect(),
        exit: step.exit,
        cause: plan.ending.map(|ending| ending.to_string()),
        has_terminal: plan.request.terminal.is_some(),
        ends_job: plan.request.ends_job,
        is_attended: head.attendance.has_client(attended),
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
    let started = until(&head, async || {
        Ok((task(&head, &caller, &id).await?.state != State::Pending).then_some(()))
    });
    jobs::within(query.wait, started).await?;
    let task = task(&head, &caller, &id).await?;
    let job = jobs::view(&head, &caller, task.label()).await?;
    let actor = caller.actor.clone();
    let variables = head.events.call(move |core| {
        let Ok((job, task, attempt)) = core.cluster.running(&actor, task.id) else {
            return Ok(Vec::new());
        };
        let own = variables::for_job(core.cluster.settings(), job, task, attempt).into_iter();
        let defaults = launch::defaults(&core.cluster, attempt)
            .into_iter()
            .map(|(name, value)| (name, Some(value)));
        Ok(own
            .map(|(name, value)| (name.to_string(), value))
            .chain(defaults)
            .collect())
    });
    Ok(Json(Allocation {
        job,
        variables: variables.await?.into_iter().collect(),
    }))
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
    let attended = Attended {
        task: task(&head, &caller, &id).await?.id,
        step: query.step,
    };
    let presence = Presence::new(head.0.clone(), attended, caller.relay);
    // Writing is what finds out that the other side has gone without a word.
    let beats = futures_util::stream::unfold(
        (presence, tokio::time::interval(HEARTBEAT)),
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
    head.events
        .call(move |core| core.cluster.finish(&caller.actor, id, exit))
        .await?;
    Ok(Json(Affected {
        tasks: 1,
        notices: Vec::new(),
    }))
}

/// Refuses what would be ignored or could not be started, and fills in what the job decides.
fn check(mut request: StepRequest, task: &Task) -> Result<StepRequest, Refusal> {
    let Some(program) = request
        .command
        .first()
        .filter(|program| !program.is_empty())
    else {
        return Err(Refusal::invalid(
            "command: it is missing; give a program and its arguments",
        ));
    };
    if request.name.is_empty() {
        request.name = program.rsplit('/').next().unwrap_or(program).to_string();
    }
    let paths = [
        &request.chdir,
        &request.input,
        &request.output,
        &request.error,
    ]
    .into_iter()
    .flatten();
    let texts: Vec<&String> = request.command.iter().chain(paths).collect();
    if texts
        .iter()
        .any(|text| text.contains('\0') || text.len() >= limits::OPTION_BYTES)
        || texts.iter().map(|text| text.len() + 1).sum::<usize>() > limits::ENVIRONMENT_BYTES
        || request.name.len() > limits::LABEL_BYTES
    {
        return Err(Refusal::invalid(
            "the command, a path or the name has a NUL byte, or is too long; shorten it",
        ));
    }
    let resources = &request.resources;
    let gpus = [
        &resources.gpus,
        &resources.gpus_per_node,
        &resources.gpus_per_rank,
    ]
    .map(|gpus| Some(gpus.as_ref()?.count));
    let counts = [
        resources.ranks,
        resources.ranks_per_node,
        resources.ranks_per_gpu,
        resources.cpus_per_rank,
        resources.cpus_per_gpu,
    ];
    let nodes = resources
        .nodes
        .into_iter()
        .flat_map(|nodes| [nodes.min, nodes.max]);
    let memory = resources
        .memory
        .map(|(Memory::PerNode(mib) | Memory::PerCpu(mib) | Memory::PerGpu(mib))| mib);
    if !counts
        .into_iter()
        .chain(gpus)
        .flatten()
        .chain(nodes)
        .all(|count| (1..=limits::COUNT).contains(&count))
        || memory.is_some_and(|mib| mib > limits::MEMORY_MIB)
    {
        return Err(Refusal::invalid(format!(
            "resources: a number is out of range; count from 1 to {}",
            limits::COUNT
        )));
    }
    let for_jobs = [
        resources.constraint.is_some(),
        resources.gpu_memory_mib.is_some(),
        resources.min_cpus_per_node.is_some(),
    ];
    if for_jobs.contains(&true)
        || !resources.partitions.is_empty()
        || resources.exclusive
        || resources.span_nodes
    {
        return Err(Refusal::invalid(
            "resources: a step counts only nodes, ranks, CPUs, GPUs, memory and time; ask for the rest in the job",
        ));
    }
    request.env = Export::default().select(&request.env)?;
    request.chdir = request.chdir.or_else(|| task.request.chdir.clone());
    request.umask = request.umask.or(task.request.umask);
    let is_shared =
        |file: &String| !file.starts_with("/dev/") && is_shared_by_tasks(&task.request, file);
    request.append |= request.output.iter().chain(&request.error).any(is_shared);
    Ok(request)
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
    let mut request = check(request, &task)?;
    let actor = caller.actor.clone();
    let id = task.id;
    let describing = head.events.call(move |core| {
        let running = core.cluster.running(&actor, id).ok();
        Ok(running.map(|(job, task, attempt)| {
            variables::for_share(core.cluster.settings(), job, task, attempt, 0)
        }))
    });
    variables::remove_inherited(&mut request.env, &describing.await?.unwrap_or_default());
    let request = Arc::new(request);
    let attempt = AttemptId {
        task: id,
        number: task.attempts,
    };
    let try_once = || {
        let actor = caller.actor.clone();
        let relay = caller.relay.clone();
        let request = request.clone();
        let key = key.clone();
        head.events.call(move |core| {
            if let Some(earlier) = key
                .as_ref()
                .map(|key| core.store.step_with_key(id, key))
                .transpose()?
                .flatten()
            {
                return Ok(Some((earlier.attempt, earlier.number.unwrap_or_default())));
            }
            let number = core
                .store
                .step(attempt, None)?
                .and_then(|last| last.number)
                .map_or(0, |last| last + 1);
            let started = core.cluster.start_step(
                &actor,
                NewStep {
                    attempt,
                    number,
                    request,
                    key,
                    relay,
                },
            )?;
            Ok(started.then_some((attempt, number)))
        })
    };
    // A try that the wait cuts short may still succeed, so the last word is a try of its own, which the key makes safe.
    let waits = query.wait.filter(|_| key.is_some());
    if waits != query.wait {
        return Err(Refusal::invalid(
            "wait: it needs an Idempotency-Key; send one",
        ));
    }
    let started = match jobs::within(waits, until(&head, try_once)).await? {
        None => try_once().await?,
        started => started,
    };
    let busy =
        || Code::Unavailable.because(format!("other steps of job {id} hold what this one needs"));
    let (attempt, number) = started.ok_or_else(busy)?;
    Ok((
        StatusCode::CREATED,
        Json(detail(
            &head,
            step(&head, &task, Some(attempt.number), number).await?,
        )?),
    ))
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
    jobs::within(
        query.wait,
        until(&head, async || {
            Ok(read().await?.state.is_final().then_some(()))
        }),
    )
    .await?;
    detail(&head, read().await?).map(Json)
}

async fn tell(
    head: &Head,
    actor: Actor,
    id: TaskId,
    number: u32,
    signal: Option<i32>,
) -> Answer<Affected> {
    control::once_nodes_answer(head, move |core| {
        core.cluster.signal_step(&actor, id, number, signal)
    })
    .await?;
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
    tell(&head, caller.actor, id, number, None).await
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
    tell(&head, caller.actor, id, number, Some(signal)).await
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
    let name = node.clone();
    let is_given_up = head.events.call(move |core| {
        let is_down = |state: &crate::cluster::NodeState| {
            state.node.withdrawal.as_ref().is_some_and(|why| why.down)
        };
        Ok(core.cluster.node(&name).map_or(true, is_down))
    });
    if has_ended && is_given_up.await? {
        return Err(Code::AlreadyEnded.because(format!(
            "{node} is down, and the step's output there is lost"
        )));
    }
    let ask = |stream| {
        ToWorker::OpenStream(StreamRequest::Step {
            stream,
            attempt: step.attempt,
            number,
            has_ended,
        })
    };
    let mut worker = head.streams.open(&head, &node, ask).await?;
    let (upgrade, response) = link::switch_protocols(&mut request);
    let seat = SEAT.get();
    tokio::spawn(async move {
        let mut client = TokioIo::new(upgrade.await.ok()?);
        seat.hold(tokio::io::copy_bidirectional_with_sizes(
            &mut client,
            &mut worker,
            CHUNK_BYTES,
            CHUNK_BYTES,
        ))
        .await
    });
    Ok(response)
}
