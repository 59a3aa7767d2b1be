//! What people do to jobs that exist: cancel, hold, release, requeue, signal.

use super::Cluster;
use crate::model::{
    Actor, Archive, AttemptId, Code, End, Hold, IndexSet, Job, Refusal, Selector, SignalTarget,
    State, Stop, StopKind, Task, TaskId, signals,
};

#[derive(Clone, Debug)]
pub struct Selection {
    pub selector: Selector,
    /// Only tasks in these states; empty for all.
    pub states: Vec<State>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Cancel,
    /// An admin's hold on another's job is one that only an admin may release, unless it is `for_owner`.
    Hold {
        for_owner: bool,
    },
    Release,
    Requeue {
        hold: bool,
        /// The attempt in which the command runs, if it runs in a job.
        from: Option<AttemptId>,
    },
    Signal {
        signal: i32,
        target: SignalTarget,
    },
}

impl Action {
    fn applies_to(self, task: &Task) -> bool {
        match self {
            Action::Cancel | Action::Hold { .. } | Action::Release => !task.state.is_final(),
            Action::Requeue { .. } => task.state != State::Pending,
            Action::Signal { .. } => task.state.holds_allocation(),
        }
    }
}

impl Cluster {
    /// Acts on all the selected tasks that it can apply to, or on none. Returns how many they are.
    pub fn control(
        &mut self,
        actor: &Actor,
        selection: &Selection,
        action: Action,
        archive: &dyn Archive,
    ) -> Result<u64, Refusal> {
        let (job, indices) = self.locate_own(actor, &selection.selector, archive)?;
        let wanted = |state| selection.states.is_empty() || selection.states.contains(&state);
        let mut tasks = self.unfinished_among(&job, indices.as_ref());
        let any_unfinished = !tasks.is_empty();
        if let Action::Requeue { .. } = action {
            let states = State::all_where(|state| state.is_final() && wanted(state));
            tasks.extend(archive.tasks(job.id, indices.as_ref(), &states)?);
        }
        tasks.retain(|task| wanted(task.state) && action.applies_to(task));
        if tasks.is_empty() {
            return Err(nothing_to_do(selection, action, any_unfinished));
        }
        tasks
            .iter()
            .try_for_each(|task| self.check_allowed(actor, task, action))?;
        // Nobody tells a finished task what becomes of the jobs that it depends on.
        let recheck = |task: &Task| {
            let stale = task.dependency.clone().filter(|_| task.state.is_final());
            stale
                .map(|dependency| self.resolve(dependency, &job, task.indices.as_ref(), archive))
                .transpose()
        };
        let dependencies = tasks.iter().map(recheck).collect::<Result<Vec<_>, _>>()?;

        let mut count = 0;
        let owner = job.user.clone();
        if !self.jobs.contains_key(&job.id) {
            self.insert_job(job);
        }
        for (task, dependency) in tasks.into_iter().zip(dependencies) {
            let id = task.id;
            if task.state.is_final() {
                self.insert_task(task);
            }
            let Some(id) = self.isolate(id, indices.as_ref()) else {
                continue;
            };
            count += self.tasks[&id].count();
            self.apply(actor, &owner, id, action);
            if let Some(dependency) = dependency {
                self.set_dependency(id, dependency);
            }
        }
        Ok(count)
    }

    pub(super) fn locate_own(
        &self,
        actor: &Actor,
        selector: &Selector,
        archive: &dyn Archive,
    ) -> Result<(Job, Option<IndexSet>), Refusal> {
        let (job, indices) = self.locate(selector, archive)?;
        if actor.may_control(&job.user) {
            Ok((job, indices))
        } else {
            Err(Refusal::not_owner(selector, &job.user))
        }
    }

    pub(super) fn unfinished_among(&self, job: &Job, indices: Option<&IndexSet>) -> Vec<Task> {
        self.tasks_of(job.id)
            .filter(|task| task.is_among(indices))
            .cloned()
            .collect()
    }

    fn apply(&mut self, actor: &Actor, owner: &str, id: TaskId, action: Action) {
        let by = Some(actor.user.as_str());
        let running = self.tasks[&id].state.holds_allocation();
        match action {
            Action::Cancel => {
                let cause = format!("cancelled by {}", actor.user);
                let by = Some(actor.user.clone());
                if running {
                    self.stop(
                        id,
                        Stop {
                            kind: StopKind::Cancel,
                            cause,
                            by,
                        },
                    );
                } else {
                    self.end_task(
                        id,
                        State::Cancelled,
                        End {
                            at: self.now,
                            cause,
                            by,
                        },
                    );
                }
            }
            Action::Hold { for_owner } => {
                let hold = Hold {
                    by: actor.user.clone(),
                    by_admin: actor.user != owner && !for_owner,
                };
                self.edit(id, |task| task.hold = Some(hold));
                self.log(id, "held", by, "");
            }
            Action::Release => {
                // Time spent held is no claim to go first.
                let now = self.now;
                let was_held = self.edit(id, |task| {
                    task.backoff = None;
                    task.hold.take().map(|_| task.queued_at = now).is_some()
                });
                if was_held {
                    self.log(id, "released", by, "");
                }
            }
            Action::Requeue { hold, from } => {
                self.requeue(actor, id, from);
                if hold {
                    self.apply(actor, owner, id, Action::Hold { for_owner: false });
                }
            }
            Action::Signal { signal, target } => {
                self.send_signal(id, signal, target, None);
                self.log(id, "signalled", by, signals::name(signal));
            }
        }
    }

    fn check_allowed(&self, actor: &Actor, task: &Task, action: Action) -> Result<(), Refusal> {
        let label = task.label();
        let admin_hold = task
            .hold
            .as_ref()
            .filter(|hold| hold.by_admin && !actor.admin);
        match (action, admin_hold, &task.attempt) {
            (
                Action::Release | Action::Hold { .. } | Action::Requeue { hold: true, .. },
                Some(hold),
                _,
            ) => Err(Code::Forbidden.because(format!(
                "job {label} was held by {}; ask an admin to release it",
                hold.by
            ))),
            (Action::Requeue { from, .. }, ..) => self.check_requeue(task, from),
            (Action::Signal { .. }, _, Some(attempt)) => {
                self.check_reachable(&label, &attempt.allocation, "the signal")
            }
            _ => Ok(()),
        }
    }
}

fn nothing_to_do(selection: &Selection, action: Action, any_unfinished: bool) -> Refusal {
    let id = &selection.selector;
    let states: Vec<&str> = selection.states.iter().map(|state| state.word()).collect();
    match action {
        _ if !states.is_empty() => Code::Conflict.because(format!(
            "job {id} has no such task that is {}; nothing was done",
            states.join(" or ")
        )),
        Action::Requeue { .. } => {
            Code::Conflict.because(format!("job {id} is already waiting in the queue"))
        }
        _ if any_unfinished => {
            Code::Conflict.because(format!("job {id} is not running yet; try again once it is"))
        }
        _ => Code::AlreadyEnded.because(format!(
            "job {id} has already ended; `labq show {id}` says how"
        )),
    }
}
