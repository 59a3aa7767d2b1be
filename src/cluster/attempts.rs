//! An attempt's life: started, perhaps stopped, let go by each of its nodes, ended.

use super::{Cluster, OrderKind};
use crate::model::{
    Attempt, AttemptId, Change, Control, End, Ending, Exit, IndexSet, Outcome, Request, Share, State, Step, Task,
    TaskId, Time, Usage, Verdict, limits, signals, turned_away_by, units,
};

impl Cluster {
    /// Starts the task, or the first of its indices.
    pub(super) fn start(&mut self, id: TaskId, partition: String, allocation: Vec<Share>) {
        let first = self.tasks[&id].indices.as_ref().and_then(IndexSet::first).map(IndexSet::one);
        let Some(id) = self.isolate(id, first.as_ref()) else { return };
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
            verdict: None,
            exit: None,
            usage: Usage::default(),
        };
        self.changes.extend(batch_step(task, &attempt).map(Change::Step));
        attempt.allocation.iter().for_each(|share| self.order(&share.node, attempt.id, OrderKind::Launch));
        self.log(id, "started", None, format!("on {}", attempt.node_list()));
        self.edit(id, |task| {
            (task.state, task.attempts, task.attempt) = (State::Running, attempt.id.number, Some(attempt.into()))
        });
    }

    pub(super) fn time_limit(&self, request: &Request, partition: &str, started_at: Time) -> Option<u64> {
        let asked = request.resources.time_limit;
        let given = self.settings.partition(partition).map_or(asked, |partition| partition.time_limit(asked));
        let to_deadline = request.deadline.map(|deadline| deadline.seconds_since(started_at).max(1));
        [given, to_deadline].into_iter().flatten().min()
    }

    pub(super) fn tell_nodes(&mut self, id: TaskId, control: &Control) {
        let Some(attempt) = self.tasks[&id].attempt.clone() else { return };
        for share in attempt.allocation.iter().filter(|share| !share.released) {
            self.order(&share.node, attempt.id, OrderKind::Control(control.clone()));
        }
    }

    /// Ends a running task with this verdict, whatever its script then exits with.
    pub(super) fn stop(&mut self, id: TaskId, verdict: Verdict) {
        self.log(id, "stopping", verdict.by.as_deref(), verdict.cause.clone());
        self.edit_attempt(id, |attempt| match &mut attempt.verdict {
            // The script's own ending stands. Only what follows it can still change.
            Some(earlier) if earlier.by.is_none() && !earlier.requeue => earlier.requeue = verdict.requeue,
            slot => *slot = Some(verdict),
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
        let unbooked =
            self.nodes.values().flat_map(|state| state.unbooked.keys()).filter(|other| other.task == task.id);
        AttemptId { task: task.id, number: unbooked.map(|other| other.number).fold(task.attempts, u32::max) + 1 }
    }

    /// A node's report that its share has ended. One that is repeated or stale changes nothing.
    pub fn record_outcome(&mut self, node: &str, outcome: &Outcome) {
        self.order(node, outcome.attempt, OrderKind::Acknowledge);
        self.may_schedule |=
            self.nodes.get_mut(node).is_some_and(|state| state.unbooked.remove(&outcome.attempt).is_some());
        self.release(node, outcome);
    }

    pub(super) fn release(&mut self, node: &str, outcome: &Outcome) {
        let Some(state) = self.nodes.get_mut(node).filter(|state| state.shares.contains_key(&outcome.attempt)) else {
            return;
        };
        state.launches.note(&outcome.ending, self.now);
        self.release_steps(node, outcome.attempt);
        let (id, now) = (outcome.attempt.task, self.now);
        let Some(mut attempt) = self.tasks[&id].attempt.clone() else { return };
        let verdict = attempt.verdict.take().unwrap_or_else(|| self.judge_outcome(id, &attempt, node, outcome));
        attempt.allocation.iter_mut().filter(|share| share.node == node).for_each(|share| share.released = true);
        let mut usage = Usage::default();
        usage.merge(node, &self.final_usage(node, outcome));
        super::activity::add_node(&mut attempt.usage, attempt.allocation.len(), node, &usage);
        if attempt.allocation[0].node == node {
            // The report can be late, as when the head was down. The node's stopwatch is not.
            attempt.ended_at = Some(outcome.elapsed_ms.map_or(now, |ms| attempt.started_at.plus_millis(ms).min(now)));
            attempt.exit = outcome.exit.or(attempt.exit);
            let state = if verdict.state == State::Requeued { State::Cancelled } else { verdict.state };
            let step = batch_step(&self.tasks[&id], &attempt).map(|step| Step { state, usage, ..step });
            self.changes.extend(step.map(Change::Step));
            self.changes.extend(outcome.log_ends.iter().map(|end| Change::LogEnd(attempt.id, end.clone(), now)));
        }
        let (at, finished) = (attempt.ended_at.unwrap_or(now), attempt.allocation.iter().all(|share| share.released));
        if finished {
            self.charge(id, at, verdict.state);
            let charges =
                self.charges_of(&Attempt { state: verdict.state, ended_at: Some(at), ..Attempt::clone(&attempt) });
            self.changes.extend(charges.into_iter().map(Change::Charge));
        }
        (attempt.state, attempt.verdict) = (verdict.state, Some(verdict.clone()));
        self.edit(id, |task| task.attempt = Some(attempt));
        match verdict {
            _ if !finished => self.begin_completing(id),
            Verdict { requeue: true, cause, by, .. } => self.return_to_queue(id, by.as_deref(), &cause),
            Verdict { state, cause, by, .. } => self.end_task(id, state, End { at, cause, by }),
        }
    }

    /// What the first ending that is reported means for the whole attempt.
    pub(super) fn judge_outcome(&mut self, id: TaskId, attempt: &Attempt, node: &str, outcome: &Outcome) -> Verdict {
        let verdict = |state, cause| Verdict { state, cause, by: None, requeue: false };
        match (&outcome.ending, outcome.exit) {
            (Ending::Exited, Some(Exit::Code(0))) => verdict(State::Completed, "it exited with status 0".into()),
            (Ending::Exited, Some(Exit::Code(code))) => verdict(State::Failed, format!("it exited with status {code}")),
            (Ending::Exited, Some(Exit::Signal(signal))) => {
                verdict(State::Failed, format!("it was ended by {}", signals::name(signal)))
            }
            (Ending::TimedOut, _) => {
                let limit = units::duration(attempt.time_limit.unwrap_or_default());
                verdict(State::Timeout, format!("it reached its time limit of {limit}; raise --time"))
            }
            (Ending::OutOfMemory { limit_mib, peak_mib }, _) => {
                let peak = peak_mib.map(|mib| format!(", peak {}", units::size(mib))).unwrap_or_default();
                let limit = units::size(*limit_mib);
                verdict(
                    State::OutOfMemory,
                    format!("it ran out of memory on {node} (limit {limit}{peak}); raise --mem"),
                )
            }
            (Ending::BadJob(why), _) => verdict(State::Failed, format!("it could not start on {node}: {why}")),
            (Ending::OutOfGpuMemory { limit_mib, used_mib }, _) => {
                let (used, limit) = (units::exact_size(*used_mib), units::exact_size(*limit_mib));
                verdict(
                    State::OutOfMemory,
                    format!("it used {used} of a shared GPU on {node} and had declared {limit}; raise --gpu-mem"),
                )
            }
            (Ending::OutOfScratch { limit_mib, used_mib }, _) => {
                let (used, limit) = (units::size(*used_mib), units::size(*limit_mib));
                verdict(
                    State::Failed,
                    format!("it put {used} in $TMPDIR on {node} and had asked for {limit}; raise --tmp"),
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
                    ..verdict(State::Failed, turned_away_by(node, &format!("there is no folder {path} there{mend}")))
                }
            }
            (Ending::GpuFailed(why), _) => self.node_failure(id, format!("on {node}, {why}")),
            (ending @ (Ending::BadNode(why) | Ending::NoAccount(why) | Ending::Declined(why)), _) => {
                let nothing_ran = attempt.allocation[0].node == node;
                let requeue =
                    self.may_try_again(id, node, ending) && (nothing_ran || !self.tasks[&id].request.no_requeue);
                Verdict { requeue, ..verdict(State::NodeFail, turned_away_by(node, why)) }
            }
            (Ending::Lost(why), _) => self.node_failure(id, format!("{node} failed: {why}")),
            (Ending::Stopped | Ending::Exited, _) => self.node_failure(id, format!("{node} stopped it unasked")),
        }
    }

    /// After a launch that failed, a task keeps away from the node if it has anywhere else to go.
    fn may_try_again(&mut self, id: TaskId, node: &str, ending: &Ending) -> bool {
        if matches!(ending, Ending::Declined(_)) {
            return true;
        }
        let Task { job, request, indices, .. } = Task::clone(&self.tasks[&id]);
        if indices.is_some() && matches!(ending, Ending::NoFolder(_) | Ending::NoAccount(_)) {
            // The rest of the array need not find that out one by one.
            self.keep_away(job, request.chdir.as_deref(), &[node.to_string()]);
        }
        let task = &self.tasks[&id];
        let avoided = [&task.avoided[..], &[node.to_string()]].concat();
        let elsewhere = self.check_feasible(&task.request.resources, &self.jobs[&task.job].user, &avoided).is_ok();
        self.edit(id, |task| {
            if elsewhere {
                task.avoided = avoided
            } else {
                task.node_failures += 1
            }
            elsewhere || (matches!(ending, Ending::BadNode(_)) && task.node_failures <= limits::AUTOMATIC_REQUEUES)
        })
    }

    fn node_failure(&mut self, id: TaskId, cause: String) -> Verdict {
        let requeue = self.edit(id, |task: &mut Task| {
            task.node_failures += 1;
            !task.request.no_requeue && task.node_failures <= limits::AUTOMATIC_REQUEUES
        });
        Verdict { state: State::NodeFail, cause, by: None, requeue }
    }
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
            .map(|share| Share { ranks: 1, released: false, ..share.clone() })
            .collect(),
        started_at: attempt.started_at,
        ended_at: attempt.ended_at,
        exit: attempt.exit,
        usage: attempt.usage.clone(),
        plan: None,
    })
}
