//! Jobs, tasks and attempts as callers see them, from what the database has of them.

use crate::{
    api::{ArrayView, AttemptView, Awaited, JobView, RemoteView, RunView, StepView},
    explain,
    model::{
        Actor, Attempt, Dependency, Exit, IndexSet, Job, NodeAllocation, Parameters, Refusal,
        Request, Selector, State, StateCounts, Step, Task, TermStatus, Time, Usage, hostlist,
        node_list, output::Names,
    },
    store::{self, Store},
};
use std::{collections::BTreeSet, path::Path, sync::Arc};

pub struct Viewer<'a> {
    pub store: &'a Store,
    pub actor: &'a Actor,
    pub now: Time,
    pub with_attempts: bool,
}

/// A view, and the task whose reason only the cluster can give.
pub type Unexplained = (JobView, Option<u64>);

/// The job that a selector names, and the tasks if it names only some.
pub fn find(store: &Store, selector: &Selector) -> Result<(Job, Option<Vec<Task>>), Refusal> {
    let found = match (store.find_job(selector.id)?, &selector.indices) {
        (Some(job), None) => Some((job, None)),
        (Some(job), Some(indices)) => {
            let mut tasks = store.tasks_among(&job, indices)?;
            for task in tasks.iter_mut() {
                task.indices = task.indices.as_ref().map(|own| own.intersection(indices));
            }
            (!tasks.is_empty()).then_some((job, Some(tasks)))
        }
        (None, None) => store
            .find_task(selector.id)?
            .map(|(job, task)| (job, Some(vec![task]))),
        (None, Some(_)) => None,
    };
    found.ok_or_else(|| Refusal::no_job(selector))
}

pub fn names<'a>(
    job: &'a Job,
    task: &'a Task,
    attempt: Option<&'a Attempt>,
    parameters: Parameters,
) -> Names<'a> {
    let has_own_id = task.indices.is_none() || task.attempts > 0;
    let node = attempt
        .and_then(|attempt| attempt.allocation.first())
        .map(|share| share.node.as_str());
    Names {
        request: attempt.map_or(&task.request, |attempt| task.request_of(attempt)),
        user: &job.user,
        job: job.id,
        task: has_own_id.then_some(task.id),
        index: task.index(),
        node,
        parameters,
    }
}

/// Adds what only the cluster knows of a running task.
pub fn with_live_use(mut view: JobView, live: Option<crate::cluster::LiveUse>) -> JobView {
    let Some(mut live) = live.filter(|_| view.state.holds_allocation()) else {
        return view;
    };
    if view.allocation.is_empty() {
        return JobView {
            gpu_idle_for: live.idle_in_array,
            ..view
        };
    }
    if let Some(attempt) = view.attempts.last_mut() {
        for step in attempt
            .steps
            .iter_mut()
            .filter(|step| step.run.ended_at.is_none())
        {
            step.run.usage = step
                .number
                .map_or(Some(live.usage.clone()), |number| {
                    live.steps.remove(&number)
                })
                .unwrap_or_default();
        }
        attempt.run.usage = live.usage.clone();
    }
    JobView {
        usage: live.usage,
        gpu_idle_for: live.idle_for,
        warnings: live.warnings.iter().map(explain::event_detail).collect(),
        ..view
    }
}

fn path_of(request: &Request, attempt: Option<&Attempt>, file: String) -> String {
    let named = (request.chdir.as_deref(), file.as_str());
    let (folder, file) = attempt.map_or(named, |attempt| attempt.log_place(named.0, named.1));
    let is_in_folder = request.snapshot.is_none() && !Path::new(file).starts_with("~");
    Path::new(folder.filter(|_| is_in_folder).unwrap_or_default())
        .join(file)
        .display()
        .to_string()
}

impl Viewer<'_> {
    pub fn selection(&self, selector: &Selector) -> Result<Unexplained, Refusal> {
        let (job, tasks) = find(self.store, selector)?;
        let Some(tasks) = tasks else {
            let task = self
                .store
                .typical_task(&job)?
                .ok_or_else(|| Refusal::no_job(selector))?;
            return Ok(self.job(&job, &task)?);
        };
        if let [task] = &tasks[..] {
            return Ok(self.task(&job, task)?);
        }
        let mut counts = StateCounts::default();
        for task in tasks.iter() {
            counts.add(task.state, task.count());
        }
        let status = |task: &&Task| {
            task.attempt
                .as_ref()
                .and_then(|attempt| attempt.exit)
                .map(Exit::status)
        };
        let typical = tasks
            .iter()
            .filter(|task| task.state == counts.summary())
            .max_by_key(status)
            .unwrap_or(&tasks[0]);
        let indices: IndexSet = tasks
            .iter()
            .flat_map(|task| &task.indices)
            .flat_map(IndexSet::iter)
            .collect();
        let (mut view, unexplained) = self.summary(&job, typical, indices.clone(), counts)?;
        view.label.indices = Some(indices);
        view.started_at = tasks
            .iter()
            .filter_map(|task| Some(task.attempt.as_ref()?.started_at))
            .min();
        view.ended_at = tasks
            .iter()
            .filter_map(|task| Some(task.end.as_ref()?.at))
            .max()
            .filter(|_| view.state.is_final());
        view.elapsed = view
            .started_at
            .map(|start| view.ended_at.unwrap_or(self.now).seconds_since(start));
        Ok((view, unexplained))
    }

    /// A whole job, for which `typical` stands.
    pub fn job(&self, job: &Job, typical: &Task) -> store::Result<Unexplained> {
        let Some(indices) = &job.request.array else {
            return self.task(job, typical);
        };
        let (mut view, unexplained) =
            self.summary(job, typical, indices.clone(), job.counts.clone())?;
        if view.state.holds_allocation() {
            let running = self
                .store
                .tasks_in_states(job, &[State::Running, State::Completing])?;
            let shares = running
                .iter()
                .flat_map(|task| &task.attempt)
                .flat_map(|attempt| attempt.shown_allocation());
            let shares = Vec::from_iter(shares);
            let nodes: BTreeSet<_> = shares
                .iter()
                .map(|share| hostlist::natural_order(&share.node))
                .collect();
            view.nodes = hostlist::compress(nodes.iter().map(|(_, _, name)| name));
        }
        if job.counts.of(State::Pending) > 0 && view.hold.is_none() {
            let pending = self.store.tasks_in_states(job, &[State::Pending])?;
            view.hold = pending.into_iter().find_map(|task| task.hold);
        }
        view.started_at = job.started_at;
        view.ended_at = job.ended_at;
        view.elapsed = job
            .started_at
            .map(|start| job.ended_at.unwrap_or(self.now).seconds_since(start));
        Ok((view, unexplained))
    }

    /// Several tasks as one row, without what belongs to only one of them.
    fn summary(
        &self,
        job: &Job,
        typical: &Task,
        indices: IndexSet,
        states: StateCounts,
    ) -> store::Result<Unexplained> {
        let (mut view, unexplained) = Viewer {
            with_attempts: false,
            ..*self
        }
        .task(job, typical)?;
        let names = Names {
            task: None,
            index: None,
            node: None,
            ..names(job, typical, None, Parameters::new())
        };
        let file = |name| path_of(&typical.request, typical.attempt.as_deref(), name);
        view.stdout = file(names.stdout());
        view.stderr = file(names.stderr());
        view.stdin = file(names.stdin());
        if let Some(reason) = view.reason.as_mut().filter(|_| view.state.is_final()) {
            reason.text = match states.of(view.state) {
                _ if view.state == State::Completed => {
                    "every task exited with status 0".to_string()
                }
                count if count <= typical.count() => {
                    format!("{}: {}", view.label.brief(), reason.text)
                }
                count if self.store.all_ended_like(typical)? => {
                    format!(
                        "{} and {} more: {}",
                        view.label.brief(),
                        count - typical.count(),
                        reason.text
                    )
                }
                count => format!(
                    "{count} tasks ended for different causes; `labq show {}` has them",
                    job.id
                ),
            };
        }
        view.id = job.id;
        view.label = job.id.into();
        view.nodes = String::new();
        view.allocation = Vec::new();
        view.remote = None;
        view.usage = Usage::default();
        view.array = Some(ArrayView {
            job_id: job.id,
            tasks: indices.len(),
            indices,
            states,
            throttle: job.request.throttle,
        });
        Ok((view, unexplained))
    }

    pub fn task(&self, job: &Job, task: &Task) -> store::Result<Unexplained> {
        let request = &task.request;
        let latest = task.attempt.as_deref();
        let attempt = latest.filter(|attempt| attempt.has_begun());
        let remote_run = attempt.and_then(|attempt| attempt.remote()?.status.run.as_ref());
        let names = names(job, task, latest, self.parameters(job, task)?);
        let least = request.resources.least();
        let allocation = attempt.map(Attempt::shown_allocation).unwrap_or_default();
        let exit = attempt.and_then(|attempt| attempt.exit);
        let ended_at = task.end.as_ref().map(|end| end.at);
        let view = JobView {
            id: task.id,
            label: task.label(),
            name: request.name.clone(),
            user: job.user.clone(),
            state: task.state,
            reason: explain::end_reason(task),
            exit_code: exit.map(Exit::status),
            signal: exit.and_then(Exit::signal),
            array: task.indices.clone().map(|indices| ArrayView {
                job_id: job.id,
                indices,
                tasks: task.count(),
                states: StateCounts::of_one_state(task.state, task.count()),
                throttle: job.request.throttle,
            }),
            partition: latest.map_or_else(
                || match request.only_cluster() {
                    Some(cluster) => cluster.to_string(),
                    None => request.resources.partitions.join(","),
                },
                |attempt| attempt.partition.clone(),
            ),
            nodes: node_list(&allocation),
            cpus: attempt.map_or(least.cpus, |_| {
                allocation.iter().map(|share| share.cpus).sum()
            }),
            gpus: attempt.map_or(least.gpus, |_| {
                let in_lab = allocation.iter().map(|share| share.gpus.len() as u32);
                remote_run.map_or(in_lab.sum(), |run| run.gpus)
            }),
            memory_mib: attempt.map_or(least.memory_mib, |_| {
                Some(allocation.iter().map(|share| share.memory_mib).sum())
            }),
            time_limit: attempt.map_or(request.resources.time_limit, |attempt| attempt.time_limit),
            submitted_at: job.submitted_at,
            queued_at: task.queued_at,
            started_at: attempt.map(|attempt| attempt.started_at),
            ended_at,
            elapsed: attempt.map(|attempt| {
                ended_at
                    .unwrap_or(self.now)
                    .seconds_since(attempt.started_at)
            }),
            starts: task.attempts,
            hold: task.hold.clone(),
            ended_by: task.end.as_ref().and_then(|end| end.by.clone()),
            waiting_for: self.awaited(task)?,
            stdout: path_of(request, latest, names.stdout()),
            stderr: path_of(request, latest, names.stderr()),
            stdin: path_of(request, None, names.stdin()),
            remote: latest.and_then(RemoteView::of),
            results_kept_until: job.results_kept_until(),
            allocation,
            usage: attempt
                .map(|attempt| attempt.usage.clone())
                .unwrap_or_default(),
            gpu_idle_for: None,
            warnings: Vec::new(),
            request: self.visible(job, request),
            attempts: if self.with_attempts && task.attempts > 0 {
                self.attempts(job, task)?
            } else {
                Vec::new()
            },
        };
        Ok((view, (!task.state.is_final()).then_some(task.id)))
    }

    /// They are as private as arguments, so others see `{name}` in a path.
    fn parameters(&self, job: &Job, task: &Task) -> store::Result<Parameters> {
        let index = task.index().filter(|_| self.actor.may_control(&job.user));
        self.store.parameters(job, index)
    }

    /// Arguments are as private as the script.
    fn visible(&self, job: &Job, request: &Arc<Request>) -> Arc<Request> {
        if request.args.is_empty() || self.actor.may_control(&job.user) {
            return request.clone();
        }
        Arc::new(Request {
            args: Vec::new(),
            ..Request::clone(request)
        })
    }

    fn awaited(&self, task: &Task) -> store::Result<Vec<Awaited>> {
        let terms = task
            .dependency
            .iter()
            .filter(|_| task.attempt.is_none())
            .flat_map(Dependency::unmet);
        terms
            .map(|term| {
                let array = term.index.is_none()
                    && self
                        .store
                        .find_job(term.job)?
                        .is_some_and(|job| job.request.array.is_some());
                Ok(Awaited {
                    term: term.to_string(),
                    array,
                    failed: term.status == TermStatus::Failed,
                })
            })
            .collect()
    }

    fn attempts(&self, job: &Job, task: &Task) -> store::Result<Vec<AttemptView>> {
        let view = |attempt: Attempt| {
            let step = |Step {
                            number,
                            name,
                            state,
                            layout,
                            started_at,
                            ended_at,
                            exit,
                            usage,
                            ..
                        }| StepView {
                number,
                name,
                run: self.run(state, layout, (started_at, ended_at), exit, usage),
            };
            let request = task.request_of(&attempt);
            let names = names(job, task, Some(&attempt), self.parameters(job, task)?);
            Ok(AttemptView {
                request: (*request != task.request).then(|| self.visible(job, request)),
                stdout: path_of(request, Some(&attempt), names.stdout()),
                stderr: path_of(request, Some(&attempt), names.stderr()),
                remote: RemoteView::of(&attempt),
                cause: attempt.cause().map(ToString::to_string),
                steps: self
                    .store
                    .steps(attempt.id)?
                    .into_iter()
                    .map(step)
                    .collect(),
                number: attempt.id.number,
                partition: attempt.partition.clone(),
                time_limit: attempt.time_limit,
                queued_at: attempt.queued_at,
                ended_by: attempt
                    .verdict
                    .as_ref()
                    .and_then(|verdict| verdict.by.clone()),

                run: self.run(
                    attempt.state,
                    attempt.shown_allocation(),
                    (attempt.started_at, attempt.ended_at),
                    attempt.exit,
                    attempt.usage,
                ),
            })
        };
        self.store
            .attempts(task.id)?
            .into_iter()
            // To those who look at a job, it has one run on another cluster, however many forwarders followed that.
            .filter(|attempt| !attempt.was_handed_over() || attempt.ended_at.is_none())
            .map(view)
            .collect()
    }

    fn run(
        &self,
        state: State,
        allocation: Vec<NodeAllocation>,
        span: (Time, Option<Time>),
        exit: Option<Exit>,
        usage: Usage,
    ) -> RunView {
        let (started_at, ended_at) = span;
        let elapsed = ended_at.unwrap_or(self.now).seconds_since(started_at);
        let exit_code = exit.map(Exit::status);
        let signal = exit.and_then(Exit::signal);
        RunView {
            state,
            allocation,
            started_at,
            ended_at,
            elapsed,
            exit_code,
            signal,
            usage,
        }
    }
}
