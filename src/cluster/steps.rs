//! A step's life: laid out, started on its nodes, perhaps stopped, reported by each of them, ended.

use super::{Cluster, OrderKind, step_layout};
use crate::model::{
    Actor, Attempt, AttemptId, Change, Code, Control, Ending, Exit, Job, NodeAllocation, Outcome,
    Refusal, SignalTarget, State, Step, StepEnding, StepOrder, StepOutcome, StepPlan, StepRequest,
    StepStart, Stop, StopKind, Task, TaskId, Usage, Verdict, limits,
    output::{Names, RankNames},
    units,
};
use std::{collections::BTreeMap, ops::Range, sync::Arc};

/// Above Lightning's own ports, and below torchrun's and those that the kernel hands out.
const PORTS: Range<u16> = 25_000..29_400;

/// The steps that run, other than batch scripts.
pub(super) type Steps = BTreeMap<(AttemptId, u32), Step>;

pub struct NewStep {
    pub attempt: AttemptId,
    /// One more than the attempt's last.
    pub number: u32,
    pub request: Arc<StepRequest>,
    pub key: Option<String>,
    pub relay: Option<String>,
}

/// An interactive job, or a step, that is of use only while a client attends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attended {
    pub task: TaskId,
    pub step: Option<u32>,
}

impl Cluster {
    /// A task that runs and is not ending, if the actor may control it.
    pub fn running(&self, actor: &Actor, id: TaskId) -> Result<(&Job, &Task, &Attempt), Refusal> {
        let ended = || {
            Code::AlreadyEnded.because(format!(
                "job {id} has ended or is ending; `labq show {id}` says how"
            ))
        };
        let task = self.tasks.get(&id).ok_or_else(ended)?;
        let job = &self.jobs[&task.job];
        match &task.attempt {
            _ if !actor.may_control(&job.user) => Err(Refusal::not_owner(id, &job.user)),
            Some(attempt) if task.state == State::Running => Ok((job, task, attempt)),
            None if task.state == State::Pending => Err(Code::Conflict
                .because(format!("job {id} is not running yet; try again once it is"))),
            _ => Err(ended()),
        }
    }

    fn steps_of(&self, attempt: AttemptId) -> impl Iterator<Item = (u32, &Step)> {
        self.steps
            .range((attempt, 0)..=(attempt, u32::MAX))
            .map(|((_, number), step)| (*number, step))
    }

    /// False while other steps hold what it needs.
    pub fn start_step(&mut self, actor: &Actor, new: NewStep) -> Result<bool, Refusal> {
        let NewStep {
            attempt: id,
            number,
            request,
            key,
            relay,
        } = new;
        let (_, task, attempt) = self.running(actor, id.task)?;
        if attempt.id != id {
            return Err(
                Code::AlreadyEnded.because(format!("job {} has been requeued since", id.task))
            );
        }
        if request.ends_job && !task.request.interactive {
            return Err(Refusal::invalid(
                "ends_job: a job that has a script ends with that; remove it",
            ));
        }
        let others: Vec<&Step> = self
            .steps_of(id)
            .filter(|(number, _)| Some(*number) != request.parent)
            .map(|(_, step)| step)
            .collect();
        let laid_out = step_layout::lay_out(
            &request,
            &task.request.resources,
            &attempt.allocation,
            &others,
        )?;
        let Some((layout, parts)) = laid_out.filter(|_| others.len() < limits::RUNNING_STEPS)
        else {
            return Ok(false);
        };
        let ranks: u32 = layout.iter().map(|share| share.ranks).sum();
        if let Some(rank) = request.input_rank.filter(|&rank| rank >= ranks) {
            let ranks = units::counted(ranks, "task");
            return Err(Refusal::invalid(format!(
                "--input: there is no task {rank} among {ranks}; count from 0"
            )));
        }
        let step = Step {
            attempt: id,
            number: Some(number),
            name: request.name.clone(),
            state: State::Running,
            layout,
            started_at: self.now,
            ended_at: None,
            exit: None,
            usage: Usage::default(),
            plan: Some(StepPlan {
                request,
                parts,
                key,
                relay,
                ending: None,
                was_interrupted: false,
            }),
        };
        for position in 0..step.layout.len() {
            self.send_start(&step, position);
        }
        self.keep_step(step);
        Ok(true)
    }

    fn send_start(&mut self, step: &Step, position: usize) {
        let (Some(task), Some(plan), Some(number)) =
            (self.tasks.get(&step.attempt.task), &step.plan, step.number)
        else {
            return;
        };
        let request = &plan.request;
        let node = &step.layout[position].node;
        let names = Names {
            request: &task.request,
            user: &self.jobs[&task.job].user,
            job: task.job,
            task: Some(task.id),
            index: task.index(),
            node: Some(node),
        };
        let files = |&rank: &u32| {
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
            [&request.input, &request.output, &request.error]
                .map(|pattern| pattern.as_ref().map(fill))
        };
        let start = StepStart {
            number,
            request: request.clone(),
            layout: step.layout.clone(),
            parts: plan.parts.clone(),
            position,
            files: plan.parts[position].ranks.iter().map(files).collect(),
        };
        self.order(
            node,
            step.attempt,
            OrderKind::Control(Control::StartStep(start.into())),
        );
    }

    fn keep_step(&mut self, step: Step) {
        self.changes.push(Change::Step(step.clone()));
        if let Some(number) = step.number.filter(|_| !step.state.is_final()) {
            self.steps.insert((step.attempt, number), step);
        }
    }

    /// Signals a step's ranks, or with `None` stops it.
    pub fn signal_step(
        &mut self,
        actor: &Actor,
        id: TaskId,
        number: u32,
        signal: Option<i32>,
    ) -> Result<(), Refusal> {
        let (_, task, attempt) = self.running(actor, id)?;
        let attempt = attempt.id;
        let Some(step) = self.steps.get(&(attempt, number)) else {
            let detail =
                format!("step {id}.{number} is not running; `squeue --steps` lists those that are");
            return Err(Code::AlreadyEnded.because(detail));
        };
        match signal {
            Some(signal) => {
                self.check_reachable(&task.label(), &step.layout, "the signal")?;
                self.send_signal(id, signal, SignalTarget::Steps, Some(number));
            }
            None => self.stop_step(attempt, number, format!("cancelled by {}", actor.user)),
        }
        Ok(())
    }

    fn stop_step(&mut self, attempt: AttemptId, number: u32, why: String) {
        let Some(mut step) = self.steps.remove(&(attempt, number)) else {
            return;
        };
        if let Some(plan) = &mut step.plan {
            plan.ending.get_or_insert(StepEnding::Stopped(why));
        }
        for share in step.layout.iter().filter(|share| !share.released) {
            self.order(
                &share.node,
                attempt,
                OrderKind::Control(Control::Step(number, StepOrder::Stop)),
            );
        }
        self.keep_step(step);
    }

    /// A node's report that a step's ranks there have ended. One that is repeated or stale changes nothing.
    pub fn record_step_outcome(&mut self, node: &str, outcome: &StepOutcome) {
        self.order(
            node,
            outcome.attempt,
            OrderKind::Control(Control::Step(outcome.number, StepOrder::Acknowledge)),
        );
        self.release_step(node, outcome);
    }

    fn release_step(&mut self, node: &str, outcome: &StepOutcome) {
        let Some(mut step) = self.steps.get(&(outcome.attempt, outcome.number)).cloned() else {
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
        // The report can be late, as when the head was down. The node's stopwatch is not.
        let at = outcome
            .elapsed_ms
            .map_or(self.now, |ms| step.started_at.plus_millis(ms).min(self.now));
        step.exit = Exit::worst(step.exit.into_iter().chain(outcome.exit));
        step.usage.merge(node, &outcome.usage);
        let was_stopped_late =
            matches!(plan.ending, Some(StepEnding::Stopped(_))) && outcome.ending.is_none();
        if was_stopped_late
            && step.layout.iter().all(|share| share.released)
            && !plan.was_interrupted
        {
            // Every rank had ended by itself before the order came.
            plan.ending = None;
        }
        plan.was_interrupted |= outcome.ending.is_some();
        plan.ending = plan.ending.take().or(outcome.ending.clone());
        if step.layout.iter().any(|share| !share.released) {
            return self.keep_step(step);
        }
        step.ended_at = Some(at);
        step.state = match (&plan.ending, step.exit) {
            (None | Some(StepEnding::JobEnded), Some(Exit::Code(0))) => State::Completed,
            (None | Some(StepEnding::Lost(_)), _) => State::Failed,
            (Some(StepEnding::Stopped(_) | StepEnding::JobEnded), _) => State::Cancelled,
            (Some(StepEnding::TimedOut), _) => State::Timeout,
            (Some(StepEnding::OutOfMemory), _) => State::OutOfMemory,
        };
        Arc::make_mut(&mut plan.request).env.clear();
        match &plan.ending {
            // The supervisor is about to say why.
            _ if !plan.request.ends_job => {}
            Some(StepEnding::JobEnded | StepEnding::OutOfMemory) => {}
            Some(ending) => self.conclude(
                outcome.attempt,
                step.exit,
                Some((step.state, ending.to_string())),
            ),
            None => self.conclude(outcome.attempt, step.exit, None),
        }
        self.steps.remove(&(outcome.attempt, outcome.number));
        self.keep_step(step);
    }

    /// The node holds nothing of the attempt any more, so what it has not reported of its steps is lost.
    pub(super) fn release_steps(&mut self, node: &str, attempt: AttemptId) {
        for number in self
            .steps_of(attempt)
            .map(|(number, _)| number)
            .collect::<Vec<_>>()
        {
            let ending = Some(StepEnding::JobEnded);
            let usage = Usage::default();
            self.release_step(
                node,
                &StepOutcome {
                    attempt,
                    number,
                    ending,
                    exit: None,
                    elapsed_ms: None,
                    usage,
                },
            );
        }
    }

    /// A worker has connected, and may have missed orders. A supervisor starts no step twice.
    pub(super) fn repeat_step_orders(&mut self, node: &str) {
        let here = |step: &Step| {
            step.layout
                .iter()
                .position(|share| share.node == node && !share.released)
        };
        let open: Vec<_> = self
            .steps
            .iter()
            .filter_map(|(id, step)| Some((*id, here(step)?, step.clone())))
            .collect();
        for ((attempt, number), position, step) in open {
            self.send_start(&step, position);
            if matches!(
                step.plan.and_then(|plan| plan.ending),
                Some(StepEnding::Stopped(_))
            ) {
                self.order(
                    node,
                    attempt,
                    OrderKind::Control(Control::Step(number, StepOrder::Stop)),
                );
            }
        }
    }

    /// Ends an interactive job as if a script had ended so.
    pub fn finish(&mut self, actor: &Actor, id: TaskId, exit: Exit) -> Result<(), Refusal> {
        let (_, task, attempt) = self.running(actor, id)?;
        if !task.request.interactive {
            return Err(
                Code::Conflict.because(format!("job {id} ends with its script; cancel it instead"))
            );
        }
        self.conclude(attempt.id, Some(exit), None);
        Ok(())
    }

    /// Without a state and a cause, the exit status gives them.
    fn conclude(&mut self, id: AttemptId, exit: Option<Exit>, instead: Option<(State, String)>) {
        let Some(attempt) = self
            .tasks
            .get(&id.task)
            .and_then(|task| task.attempt.clone())
        else {
            return;
        };
        if attempt.id != id || attempt.verdict.is_some() {
            return;
        }
        let verdict = match instead {
            Some((state, cause)) => Verdict {
                state,
                cause,
                by: None,
                requeue: false,
            },
            None => {
                let outcome = Outcome {
                    exit,
                    ..Outcome::unmeasured(id, Ending::Exited)
                };
                self.judge_outcome(id.task, &attempt, &attempt.allocation[0].node, &outcome)
            }
        };
        self.edit_attempt(id.task, |attempt| {
            (attempt.exit, attempt.verdict) = (exit, Some(verdict))
        });
        self.begin_completing(id.task);
    }

    /// All that needs a client, each with the node whose worker relayed that client at first.
    pub fn attended(&self) -> Vec<(Attended, Option<&str>)> {
        let jobs = self.needing_a_client.iter().map(|id| &self.tasks[id]);
        let jobs = jobs.map(|task| {
            (
                Attended {
                    task: task.id,
                    step: None,
                },
                task.request.relay.as_deref(),
            )
        });
        let steps = self.steps.iter().filter_map(|((attempt, number), step)| {
            let plan = step
                .plan
                .as_ref()
                .filter(|plan| plan.ending.is_none() && !plan.request.ends_job)?;
            Some((
                Attended {
                    task: attempt.task,
                    step: Some(*number),
                },
                plan.relay.as_deref(),
            ))
        });
        jobs.chain(steps).collect()
    }

    /// Its client has been away for the whole grace period.
    pub fn abandon(&mut self, Attended { task: id, step }: Attended) {
        let Some(task) = self.tasks.get(&id) else {
            return;
        };
        let cause = format!(
            "its client was gone for {}",
            units::duration(self.settings.reattach_grace)
        );
        match (&task.attempt, step) {
            (Some(attempt), Some(number)) => self.stop_step(attempt.id, number, cause),
            (Some(_), None) => self.stop(
                id,
                Stop {
                    kind: StopKind::Cancel,
                    cause,
                    by: None,
                },
            ),
            (None, None) => self.end_task(
                id,
                State::Cancelled,
                crate::model::End {
                    at: self.now,
                    cause,
                    by: None,
                },
            ),
            (None, Some(_)) => {}
        }
    }

    /// Gives a new allocation a port that no other job on any of its nodes has.
    pub(super) fn with_port(
        &self,
        id: TaskId,
        allocation: Vec<NodeAllocation>,
    ) -> Vec<NodeAllocation> {
        let nodes = allocation
            .iter()
            .filter_map(|share| self.nodes.get(&share.node));
        let taken: Vec<u16> = nodes
            .flat_map(|node| node.shares.values())
            .filter_map(|share| share.port)
            .collect();
        let mut ports = PORTS
            .cycle()
            .skip((id % PORTS.len() as u64) as usize)
            .take(PORTS.len());
        let port = ports.find(|port| !taken.contains(port));
        allocation
            .into_iter()
            .map(|share| NodeAllocation { port, ..share })
            .collect()
    }
}
