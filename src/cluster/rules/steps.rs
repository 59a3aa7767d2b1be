//! A step's life: it is laid out, stored, started on its nodes, perhaps stopped, and ended once each has reported.

use super::{attempts, signals, verdicts};
use crate::scheduler::StepMisfit;
use crate::{
    cluster::{
        command::NewStep,
        rejection::{Rejection, UrgentCommand},
        state::Cluster,
    },
    model::{
        Actor, Archive, AttemptId, Cause, Control, Ending, Exit, KEPT_STEP, Outcome, SignalTarget,
        State, Step, StepEnding, StepId, StepOrder, StepOutcome, StepPlan, StepRequest, StepStart,
        TaskId, Usage, Verdict, limits,
        output::{Names, RankNames},
    },
    scheduler::lay_out_step,
};
use std::sync::Arc;

pub fn start(
    cluster: &mut Cluster,
    actor: &Actor,
    new: NewStep,
    archive: &dyn Archive,
) -> Result<StepId, Rejection> {
    let task_id = new.attempt.task;
    if let Some(key) = &new.key
        && let Some(earlier) = archive.step_with_key(task_id, key)?
    {
        return Ok(earlier);
    }
    let (_, task, attempt) = cluster.running_task(actor, task_id)?;
    if attempt.id != new.attempt {
        return Err(Rejection::RequeuedSince(task_id));
    }
    if new.request.ends_job && !task.request.interactive {
        return Err(Rejection::StepCannotEndBatchJob);
    }
    let number = archive
        .last_step_number(new.attempt)?
        .map_or(0, |last| last + 1);
    lay_out_and_start(cluster, new, number)
}

/// Starts the command of a kept job that has just started, so that the job needs no client even for that.
pub fn start_kept(cluster: &mut Cluster, id: TaskId) {
    let task = cluster.known_task(id);
    let asked = &task.request;
    let (Some(window), Some(program), Some(attempt)) = (asked.keep, &asked.command, &task.attempt)
    else {
        return;
    };
    let command = [program].into_iter().chain(&asked.args).cloned().collect();
    let request = StepRequest {
        name: program.rsplit('/').next().unwrap_or(program).to_string(),
        chdir: asked.chdir.clone(),
        umask: asked.umask,
        terminal: Some(window),
        ends_job: true,
        ..StepRequest::like_a_shell(command, None)
    };
    let new = NewStep {
        attempt: attempt.id,
        request: request.into(),
        key: None,
        relay: None,
    };
    // Such a step books nothing, so it fits every job.
    _ = lay_out_and_start(cluster, new, KEPT_STEP);
}

fn lay_out_and_start(
    cluster: &mut Cluster,
    new: NewStep,
    number: u32,
) -> Result<StepId, Rejection> {
    let NewStep {
        attempt: attempt_id,
        request,
        key,
        relay,
    } = new;
    let task_id = attempt_id.task;
    let task = cluster.known_task(task_id);
    let attempt = task
        .attempt
        .as_ref()
        .ok_or(Rejection::EndedOrEnding(task_id))?;
    // A step's parent lends it what it has booked.
    let others = cluster
        .steps
        .of_attempt(attempt_id)
        .filter(|(id, _)| Some(id.number) != request.parent);
    let others: Vec<&Step> = others.map(|(_, step)| step).collect();
    let laid_out = lay_out_step(
        &request,
        &task.request.resources,
        &attempt.allocation,
        &others,
    );
    let (layout, parts) = match laid_out.map_err(Rejection::StepMisfit)? {
        Some(laid_out) if others.len() < limits::RUNNING_STEPS => laid_out,
        _ => return Err(Rejection::StepMustWait(task_id)),
    };
    let own_image = request.container.iter().find(|own| !own.image.is_empty());
    let wanted = own_image.map(|own| own.runtimes()).unwrap_or_default();
    for share in &layout {
        if !cluster
            .node(&share.node)?
            .node
            .inventory
            .has_runtime(&wanted)
        {
            let node = share.node.clone();
            return Err(Rejection::StepMisfit(StepMisfit::NoRuntime {
                wanted,
                node,
            }));
        }
    }
    let ranks: u32 = layout.iter().map(|share| share.ranks).sum();
    if let Some(rank) = request.input_rank
        && rank >= ranks
    {
        return Err(Rejection::NoSuchRank { rank, ranks });
    }

    let step = Step {
        attempt: attempt_id,
        number: Some(number),
        name: request.name.clone(),
        state: State::Running,
        layout,
        started_at: cluster.now(),
        ended_at: None,
        exit: None,
        usage: Usage::default(),
        plan: Some(StepPlan {
            request,
            parts,
            key,
            relay,
            stop: None,
            ending: None,
        }),
    };
    for position in 0..step.layout.len() {
        send_start(cluster, &step, position);
    }
    cluster.steps.put(step);
    Ok(StepId {
        attempt: attempt_id,
        number,
    })
}

/// To the node at this position of the step's layout.
fn send_start(cluster: &mut Cluster, step: &Step, position: usize) {
    let (Some(task), Some(plan), Some(number)) =
        (cluster.task(step.attempt.task), &step.plan, step.number)
    else {
        return;
    };
    let request = &plan.request;
    let node = &step.layout[position].node;
    let names = Names {
        parameters: Vec::new(),
        request: &task.request,
        user: &cluster.view().job_of(task).user,
        job: task.job,
        task: Some(task.id),
        index: task.index(),
        node: Some(node),
    };
    let part = &plan.parts[position];
    let files_of = |(local_index, &rank): (usize, &u32)| {
        let request = request.of_rank(part, local_index);
        let fill = |pattern: &String| {
            names.of_rank(
                pattern,
                RankNames {
                    step: number,
                    position,
                    rank,
                },
            )
        };
        [&request.input, &request.output, &request.error].map(|pattern| pattern.as_ref().map(fill))
    };
    let start = StepStart {
        number,
        request: request.clone(),
        layout: step.layout.clone(),
        parts: plan.parts.clone(),
        position,
        files: part.ranks.iter().enumerate().map(files_of).collect(),
        is_kept: task.request.keep.is_some() && number == KEPT_STEP,
    };
    cluster.tell_node(node, step.attempt, Control::StartStep(start.into()));
}

fn running_step<'a>(
    cluster: &'a Cluster,
    actor: &Actor,
    task: TaskId,
    number: u32,
) -> Result<&'a Step, Rejection> {
    let (_, _, attempt) = cluster.running_task(actor, task)?;
    cluster
        .steps
        .get(StepId {
            attempt: attempt.id,
            number,
        })
        .ok_or(Rejection::StepNotRunning(task, number))
}

pub fn signal(
    cluster: &mut Cluster,
    actor: &Actor,
    task: TaskId,
    number: u32,
    signal: i32,
) -> Result<(), Rejection> {
    let step = running_step(cluster, actor, task, number)?;
    signals::check_reachable(
        cluster,
        cluster.known_task(task),
        &step.layout,
        UrgentCommand::Signal,
    )?;
    signals::send(cluster, task, signal, SignalTarget::Steps, Some(number));
    Ok(())
}

pub fn cancel(
    cluster: &mut Cluster,
    actor: &Actor,
    task: TaskId,
    number: u32,
) -> Result<(), Rejection> {
    let attempt = running_step(cluster, actor, task, number)?.attempt;
    stop(
        cluster,
        StepId { attempt, number },
        Cause::Cancelled {
            by: actor.user.clone(),
        },
    );
    Ok(())
}

pub fn stop(cluster: &mut Cluster, id: StepId, cause: Cause) {
    let Some(mut step) = cluster.steps.get(id).cloned() else {
        return;
    };
    if let Some(plan) = &mut step.plan
        && !plan.is_ending()
    {
        plan.stop = Some(cause);
    }
    for share in step.layout.iter().filter(|share| !share.released) {
        cluster.tell_node(
            &share.node,
            id.attempt,
            Control::Step(id.number, StepOrder::Stop),
        );
    }
    cluster.steps.put(step);
}

/// A worker has connected, and may have missed orders. A supervisor starts no step twice.
pub fn repeat_orders(cluster: &mut Cluster, node: &str) {
    let mut on_node = Vec::new();
    for (id, step) in cluster.steps.iter() {
        if let Some(position) = step
            .layout
            .iter()
            .position(|share| share.node == node && !share.released)
        {
            on_node.push((id, position, step.clone()));
        }
    }
    for (id, position, step) in on_node {
        send_start(cluster, &step, position);
        if step.plan.is_some_and(|plan| {
            plan.stop.is_some() || matches!(plan.ending, Some(StepEnding::Stopped(_)))
        }) {
            cluster.tell_node(node, id.attempt, Control::Step(id.number, StepOrder::Stop));
        }
    }
}

/// The step's ranks on the node have ended.
pub fn record_outcome(cluster: &mut Cluster, node: &str, outcome: &StepOutcome) {
    cluster.tell_node(
        node,
        outcome.attempt,
        Control::Step(outcome.number, StepOrder::Acknowledge),
    );
    release(cluster, node, outcome);
}

/// The node holds nothing of the attempt any more, so what it has not reported of its steps is lost.
pub fn release_all(cluster: &mut Cluster, node: &str, attempt: AttemptId) {
    let numbers: Vec<u32> = cluster
        .steps
        .of_attempt(attempt)
        .map(|(id, _)| id.number)
        .collect();
    for number in numbers {
        let ending = Some(StepEnding::JobEnded);
        let outcome = StepOutcome {
            attempt,
            number,
            ending,
            exit: None,
            elapsed_ms: None,
            usage: Usage::default(),
        };
        release(cluster, node, &outcome);
    }
}

fn release(cluster: &mut Cluster, node: &str, outcome: &StepOutcome) {
    let id = StepId {
        attempt: outcome.attempt,
        number: outcome.number,
    };
    let Some(mut step) = cluster.steps.get(id).cloned() else {
        return;
    };
    let share = step
        .layout
        .iter_mut()
        .find(|share| share.node == node && !share.released);
    let (Some(share), Some(plan)) = (share, &mut step.plan) else {
        return;
    };
    share.released = true;
    step.exit = Exit::worst(step.exit.into_iter().chain(outcome.exit));
    step.usage.merge(node, &outcome.usage);
    if plan.ending.is_none() {
        plan.ending = outcome.ending.clone();
    }
    if step.layout.iter().all(|share| share.released) {
        if plan.ending.is_none() {
            // Every rank had ended by itself before any order to stop came.
            plan.stop = None;
        }
        step.ended_at = Some(
            step.started_at
                .after_elapsed(outcome.elapsed_ms, cluster.now()),
        );
        step.state = final_state(plan, step.exit);
        let request = Arc::make_mut(&mut plan.request);
        request.env.clear();
        for further in &mut request.further {
            further.env.clear();
        }
        if plan.request.ends_job {
            end_job_with_step(cluster, id.attempt, plan, step.state, step.exit);
        }
    }
    cluster.steps.put(step);
}

fn final_state(plan: &StepPlan, exit: Option<Exit>) -> State {
    match &plan.ending {
        _ if plan.stop.is_some() => State::Cancelled,
        None | Some(StepEnding::JobEnded) if exit == Some(Exit::Code(0)) => State::Completed,
        None | Some(StepEnding::Lost(_)) => State::Failed,
        Some(StepEnding::Stopped(_) | StepEnding::JobEnded) => State::Cancelled,
        Some(StepEnding::TimedOut) => State::Timeout,
        Some(StepEnding::OutOfMemory) => State::OutOfMemory,
    }
}

fn end_job_with_step(
    cluster: &mut Cluster,
    id: AttemptId,
    plan: &StepPlan,
    state: State,
    exit: Option<Exit>,
) {
    let cause = match plan.ending.clone() {
        _ if plan.stop.is_some() => plan.stop.clone(),
        // The job's supervisor is about to say why.
        Some(StepEnding::JobEnded | StepEnding::OutOfMemory) => return,
        Some(StepEnding::TimedOut) => Some(Cause::StepTimeLimit),
        Some(StepEnding::Stopped(error) | StepEnding::Lost(error)) => {
            Some(Cause::StepFailed { error })
        }
        None => None,
    };
    end_interactive_job(
        cluster,
        id,
        exit,
        cause.map(|cause| verdicts::verdict(state, cause)),
    );
}

/// Ends an interactive job as if a script had ended so.
pub fn finish_job(
    cluster: &mut Cluster,
    actor: &Actor,
    id: TaskId,
    exit: Exit,
) -> Result<(), Rejection> {
    let (_, task, attempt) = cluster.running_task(actor, id)?;
    if !task.request.interactive {
        return Err(Rejection::FinishOfBatchJob(id));
    }
    end_interactive_job(cluster, attempt.id, Some(exit), None);
    Ok(())
}

/// Without a verdict, the exit status gives one.
fn end_interactive_job(
    cluster: &mut Cluster,
    id: AttemptId,
    exit: Option<Exit>,
    verdict: Option<Verdict>,
) {
    let Some(attempt) = cluster.attempt(id.task).cloned() else {
        return;
    };
    if attempt.id != id || attempt.verdict.is_some() {
        return;
    }
    let verdict = verdict.unwrap_or_else(|| {
        let outcome = Outcome {
            exit,
            ..Outcome::unmeasured(id, Ending::Exited)
        };
        verdicts::judge(cluster, &attempt, attempt.first_node(), &outcome)
    });
    cluster.edit_attempt(id.task, |attempt| {
        attempt.exit = exit;
        attempt.verdict = Some(verdict);
    });
    attempts::begin_completing(cluster, id.task);
}
