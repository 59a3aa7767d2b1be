//! An attempt's life: started, perhaps stopped, let go by each of its nodes, ended.

use super::{Cluster, OrderKind};
use crate::model::{
    Attempt, AttemptId, Change, Control, End, Ending, Exit, IndexSet, NodeAllocation, Outcome,
    Request, State, Step, Stop, StopKind, Task, TaskId, Time, Usage, Verdict, limits, signals,
    turned_away_by, units,
};

impl Cluster {
    /// Starts the task, or the first of its indices.
    pub(super) fn start(&mut self, id: TaskId, partition: String, allocation: Vec<NodeAllocation>) {
        let first = self.tasks[&id]
            .indices
            .as_ref()
            .and_then(IndexSet::first)
            .map(IndexSet::one);
        let Some(id) = self.isolate(id, first.as_ref()) else {
            return;
        };
        let task = &self.tasks[&id];
        let attempt = Attempt {
            id: self.next_attempt(task),
            state: State::Running,
            time_limit: self.time_limit(&task.request, &partition, self.now),
            partition,
            allocation: self.with_port(id, allocation),
            queued_at: task.queued_at,
            started_at: self.now,
            ended_at: None,
            request: None,
            stop: None,
            signals: Vec::new(),
            verdict: None,
            exit: None,
            usage: Usage::default(),
        };
        self.changes
            .extend(batch_step(task, &attempt).map(Change::Step));
        for share in attempt.allocation.iter() {
            self.order(&share.node, attempt.id, OrderKind::Launch);
        }
        self.log(id, "started", None, format!("on {}", attempt.node_list()));
        self.edit(id, |task| {
            (task.state, task.attempts, task.attempt) =
                (State::Running, attempt.id.number, Some(attempt.into()))
        });
    }

    pub(super) fn time_limit(
        &self,
        request: &Request,
        partition: &str,
        started_at: Time,
    ) -> Option<u64> {
        let asked = request.resources.time_limit;
        let given = self
            .settings
            .partition(partition)
            .map_or(asked, |partition| partition.time_limit(asked));
        let to_deadline = request
            .deadline
            .map(|deadline| deadline.seconds_since(started_at).max(1));
        [given, to_deadline].into_iter().flatten().min()
    }

    pub(super) fn tell_nodes(&mut self, id: TaskId, control: &Control) {
        let Some(attempt) = self.tasks[&id].attempt.clone() else {
            return;
        };
        for share in attempt.allocation.iter().filter(|share| !share.released) {
            self.order(&share.node, attempt.id, OrderKind::Control(control.clone()));
        }
    }

    /// Tells the nodes to end a running task. What that comes to is decided once they have reported.
    pub(super) fn stop(&mut self, id: TaskId, stop: Stop) {
        self.log(id, "stopping", stop.by.as_deref(), stop.cause.clone());
        if stop.kind == StopKind::Preempt {
            self.tell_nodes(id, &Control::Yield);
        }
        self.edit_attempt(id, |attempt| {
            attempt.stop = Some(match attempt.stop.take() {
                Some(earlier) if earlier.kind == StopKind::Cancel => earlier,
                // The job only reacts to being stopped, so the cause is still the first.
                Some(earlier) if stop.kind == StopKind::OwnRequeue => Stop {
                    kind: stop.kind,
                    ..earlier
                },
                _ => stop,
            });
        });
        self.begin_completing(id);
    }

    pub(super) fn begin_completing(&mut self, id: TaskId) {
        self.edit_attempt(id, |attempt| attempt.state = State::Completing);
        self.edit(id, |task| task.state = State::Completing);
        self.tell_nodes(id, &Control::Stop);
    }

    pub(super) fn edit_attempt(&mut self, id: TaskId, change: impl FnOnce(&mut Attempt)) {
        self.edit(id, |task| task.attempt.as_deref_mut().map(change));
    }

    /// After a restore, a node may still run an attempt of the task that the head has no record of.
    fn next_attempt(&self, task: &Task) -> AttemptId {
        let unbooked = self
            .nodes
            .values()
            .flat_map(|state| state.unbooked.keys())
            .filter(|other| other.task == task.id);
        AttemptId {
            task: task.id,
            number: unbooked
                .map(|other| other.number)
                .fold(task.attempts, u32::max)
                + 1,
        }
    }

    /// A node's report that its share has ended. One that is repeated or stale changes nothing.
    pub fn record_outcome(&mut self, node: &str, outcome: &Outcome) {
        self.order(node, outcome.attempt, OrderKind::Acknowledge);
        self.may_schedule |= self
            .nodes
            .get_mut(node)
            .is_some_and(|state| state.unbooked.remove(&outcome.attempt).is_some());
        self.release(node, outcome);
    }

    /// A node's word that the attempt has ended by itself, and that some of its processes have yet to go.
    pub fn record_ending(&mut self, node: &str, outcome: &Outcome) {
        let id = outcome.attempt.task;
        if self
            .nodes
            .get(node)
            .is_some_and(|state| state.shares.contains_key(&outcome.attempt))
        {
            self.note_ending(node, outcome);
            self.begin_completing(id);
        }
    }

    /// The first ending that is reported decides, unless it is the one that the head asked for.
    fn note_ending(&mut self, node: &str, outcome: &Outcome) {
        let id = outcome.attempt.task;
        let Some(attempt) = self.tasks[&id].attempt.clone() else {
            return;
        };
        let has_succeeded = outcome.ending == Ending::Exited && outcome.exit == Some(Exit::Code(0));
        let decides = match &attempt.verdict {
            None => attempt.stop.is_none() || outcome.ending.is_jobs_own(),
            // Work that was finished is not repeated for another node's failure.
            Some(verdict) => verdict.state == State::NodeFail && has_succeeded,
        };
        let verdict = if decides {
            Some(self.judge_outcome(id, &attempt, node, outcome))
        } else {
            attempt.verdict
        };
        let exit = outcome
            .exit
            .filter(|_| attempt.allocation[0].node == node)
            .or(attempt.exit);
        self.edit_attempt(id, |attempt| {
            (attempt.verdict, attempt.exit) = (verdict, exit)
        });
    }

    /// Nothing of the attempt is left on the node.
    pub(super) fn release(&mut self, node: &str, outcome: &Outcome) {
        let Some(state) = self
            .nodes
            .get_mut(node)
            .filter(|state| state.shares.contains_key(&outcome.attempt))
        else {
            return;
        };
        state.launches.note(&outcome.ending, self.now);
        self.release_steps(node, outcome.attempt);
        self.note_ending(node, outcome);
        let id = outcome.attempt.task;
        let now = self.now;
        let Some(mut attempt) = self.tasks[&id].attempt.clone() else {
            return;
        };
        let Some(verdict) = final_verdict(&attempt, &self.tasks[&id].request) else {
            return;
        };
        for share in attempt
            .allocation
            .iter_mut()
            .filter(|share| share.node == node)
        {
            share.released = true;
        }
        let mut usage = Usage::default();
        usage.merge(node, &self.final_usage(node, outcome));
        super::activity::add_node(&mut attempt.usage, attempt.allocation.len(), node, &usage);
        if attempt.allocation[0].node == node {
            // The report can be late, as when the head was down. The node's stopwatch is not.
            attempt.ended_at = Some(
                outcome
                    .elapsed_ms
                    .map_or(now, |ms| attempt.started_at.plus_millis(ms).min(now)),
            );
            let state = if verdict.state == State::Requeued {
                State::Cancelled
            } else {
                verdict.state
            };
            let step = batch_step(&self.tasks[&id], &attempt).map(|step| Step {
                state,
                usage,
                ..step
            });
            self.changes.extend(step.map(Change::Step));
            self.changes.extend(
                outcome
                    .log_ends
                    .iter()
                    .map(|end| Change::LogEnd(attempt.id, end.clone(), now)),
            );
        }
        if attempt.allocation.iter().any(|share| !share.released) {
            self.edit(id, |task| task.attempt = Some(attempt));
            return self.begin_completing(id);
        }

        let at = *attempt.ended_at.get_or_insert(now);
        attempt.state = verdict.state;
        attempt.verdict = Some(verdict.clone());
        attempt.signals.clear();
        self.charge(id, at, verdict.state);
        let charges = self.charges_of(&attempt);
        self.changes.extend(charges.into_iter().map(Change::Charge));
        let stop = attempt.stop.clone();
        self.edit(id, |task| task.attempt = Some(attempt));
        match (verdict, stop) {
            (Verdict { requeue: true, .. }, Some(Stop { cause, by, .. }))
            | (
                Verdict {
                    requeue: true,
                    cause,
                    by,
                    ..
                },
                None,
            ) => self.return_to_queue(id, by.as_deref(), &cause),
            (
                Verdict {
                    state, cause, by, ..
                },
                _,
            ) => self.end_task(id, state, End { at, cause, by }),
        }
    }

    /// What the first ending that is reported means for the whole attempt.
    pub(super) fn judge_outcome(
        &mut self,
        id: TaskId,
        attempt: &Attempt,
        node: &str,
        outcome: &Outcome,
    ) -> Verdict {
        let verdict = |state, cause| Verdict {
            state,
            cause,
            by: None,
            requeue: false,
        };
        match (&outcome.ending, outcome.exit) {
            (Ending::Exited, Some(Exit::Code(0))) => {
                verdict(State::Completed, "it exited with status 0".into())
            }
            (Ending::Exited, Some(Exit::Code(code))) => {
                verdict(State::Failed, format!("it exited with status {code}"))
            }
            (Ending::Exited, Some(Exit::Signal(signal))) => verdict(
                State::Failed,
                format!("it was ended by {}", signals::name(signal)),
            ),
            (Ending::TimedOut, _) if !reached_limit(attempt, outcome) => verdict(
                State::Timeout,
                format!("it reached its time limit before the extension had reached {node}"),
            ),
            (Ending::TimedOut, _) => {
                let limit = units::duration(attempt.time_limit.unwrap_or_default());
                verdict(
                    State::Timeout,
                    format!("it reached its time limit of {limit}; raise --time"),
                )
            }
            (
                Ending::OutOfMemory {
                    limit_mib,
                    peak_mib,
                },
                _,
            ) => {
                let peak = peak_mib
                    .map(|mib| format!(", peak {}", units::size(mib)))
                    .unwrap_or_default();
                let limit = units::size(*limit_mib);
                verdict(
                    State::OutOfMemory,
                    format!("it ran out of memory on {node} (limit {limit}{peak}); raise --mem"),
                )
            }
            (Ending::BadJob(why), _) => verdict(
                State::Failed,
                format!("it could not start on {node}: {why}"),
            ),
            (
                Ending::OutOfGpuMemory {
                    limit_mib,
                    used_mib,
                },
                _,
            ) => {
                let used = units::exact_size(*used_mib);
                let limit = units::exact_size(*limit_mib);
                verdict(
                    State::OutOfMemory,
                    format!(
                        "it used {used} of a shared GPU on {node} and had declared {limit}; raise --gpu-mem"
                    ),
                )
            }
            (
                Ending::OutOfScratch {
                    limit_mib,
                    used_mib,
                },
                _,
            ) => {
                let used = units::size(*used_mib);
                let limit = units::size(*limit_mib);
                verdict(
                    State::Failed,
                    format!(
                        "it put {used} in $TMPDIR on {node} and had asked for {limit}; raise --tmp"
                    ),
                )
            }
            (ending @ Ending::NoFolder(path), _) => {
                let requeue = self.may_try_again(id, node, ending);
                let mend = if requeue {
                    ""
                } else {
                    ", nor on another node that the job may use; make it, or submit with --snapshot"
                };
                Verdict {
                    requeue,
                    ..verdict(
                        State::Failed,
                        turned_away_by(node, &format!("there is no folder {path} there{mend}")),
                    )
                }
            }
            (Ending::GpuFailed(why), _) => self.node_failure(id, format!("on {node}, {why}")),
            (
                ending @ (Ending::BadNode(why) | Ending::NoAccount(why) | Ending::Declined(why)),
                _,
            ) => {
                let nothing_ran = attempt.allocation[0].node == node;
                let requeue = self.may_try_again(id, node, ending)
                    && (nothing_ran || !self.tasks[&id].request.no_requeue);
                Verdict {
                    requeue,
                    ..verdict(State::NodeFail, turned_away_by(node, why))
                }
            }
            (Ending::Lost(why), _) => self.node_failure(id, format!("{node} failed: {why}")),
            (Ending::Stopped | Ending::Exited, _) => {
                self.node_failure(id, format!("{node} stopped it unasked"))
            }
        }
    }

    fn node_failure(&mut self, id: TaskId, cause: String) -> Verdict {
        let requeue = self.edit(id, |task: &mut Task| {
            task.node_failures += 1;
            !task.request.no_requeue && task.node_failures <= limits::AUTOMATIC_REQUEUES
        });
        Verdict {
            state: State::NodeFail,
            cause,
            by: None,
            requeue,
        }
    }
}

/// What the attempt's own ending and the head's wish come to together. `None` while it has neither.
fn final_verdict(attempt: &Attempt, request: &Request) -> Option<Verdict> {
    let Some(Stop { kind, cause, by }) = attempt.stop.clone() else {
        return attempt.verdict.clone();
    };
    let own = attempt
        .verdict
        .clone()
        .filter(|verdict| !verdict.requeue && kind != StopKind::OwnRequeue);
    if let Some(own) = own {
        return Some(Verdict {
            requeue: kind == StopKind::Requeue,
            ..own
        });
    }
    let requeue = match kind {
        StopKind::Cancel => false,
        StopKind::Preempt => !request.no_requeue,
        StopKind::Requeue | StopKind::OwnRequeue => true,
    };
    Some(Verdict {
        state: if requeue {
            State::Requeued
        } else {
            State::Cancelled
        },
        cause,
        by,
        requeue,
    })
}

/// Whether it ran for as long as the head now allows it.
fn reached_limit(attempt: &Attempt, outcome: &Outcome) -> bool {
    attempt
        .time_limit
        .is_some_and(|limit| outcome.elapsed_ms.is_none_or(|ms| ms >= limit * 1000))
}

/// An interactive job has none.
pub(super) fn batch_step(task: &Task, attempt: &Attempt) -> Option<Step> {
    (!task.request.interactive).then(|| Step {
        attempt: attempt.id,
        number: None,
        name: "batch".to_string(),
        state: attempt.state,
        layout: attempt
            .allocation
            .iter()
            .take(1)
            .map(|share| NodeAllocation {
                ranks: 1,
                released: false,
                ..share.clone()
            })
            .collect(),
        started_at: attempt.started_at,
        ended_at: attempt.ended_at,
        exit: attempt.exit,
        usage: attempt.usage.clone(),
        plan: None,
    })
}
