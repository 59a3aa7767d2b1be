//! Forwards tasks to other clusters, and follows what their forwarders report.
//!
//! Only the other cluster's word ends a job that may be there. If its forwarder is lost, the task keeps its state, and a
//! further attempt follows the same remote job.

use super::{attempts, tasks, verdicts::verdict};
use crate::{
    cluster::{order::OrderKind, state::Cluster},
    model::{
        Attempt, AttemptId, Cause, Change, Ending, EventKind, Exit, NodeAllocation, Outcome,
        RemoteEnd, RemoteJob, RemoteStatus, State, TaskId, Verdict, limits,
    },
    scheduler,
};

/// For the end of a scheduling pass.
pub fn forward_those_due(cluster: &mut Cluster) {
    let plan = scheduler::plan_forwardings(cluster.view());
    for (id, node) in plan.handovers {
        hand_over(cluster, id, node);
    }
    for (id, node) in plan.new {
        forward(cluster, id, node);
    }
    cluster.passes.next_forwarding = plan.next;
}

fn forward(cluster: &mut Cluster, id: TaskId, node: String) -> Option<()> {
    let id = attempts::split_off_first(cluster, id)?;
    let task = cluster.known_task(id);
    let job = cluster.view().job_of(task);
    let name = task.request.remote.as_ref()?.cluster.clone();
    let index = task.index().map(|index| format!("_{index}"));
    let remote = RemoteJob {
        login: cluster.settings().clusters.get(&name)?.login.clone(),
        // It is the same after a restore from a backup, and differs from that of any other lab.
        key: format!(
            "{}{}-{}-{}",
            job.id,
            index.unwrap_or_default(),
            task.attempts + 1,
            job.submitted_at.0
        ),
        cluster: name.clone(),
        forwarded_at: cluster.now(),
        status: RemoteStatus::default(),
        may_exist: false,
        losses: 0,
        lost: None,
    };
    let attempt = Attempt {
        state: State::Pending,
        time_limit: task.request.resources.time_limit,
        ..attempts::new_attempt(cluster, task, name, vec![share(node, remote)])
    };
    launch(cluster, attempt);
    Some(())
}

fn share(node: String, remote: RemoteJob) -> NodeAllocation {
    NodeAllocation {
        node,
        remote: Some(remote.into()),
        ..NodeAllocation::default()
    }
}

fn launch(cluster: &mut Cluster, attempt: Attempt) {
    let id = attempt.id;
    let node = attempt.first_node().to_string();
    cluster.order(&node, OrderKind::Launch(id));
    let to = attempt.partition.clone();
    cluster.log(id.task, None, EventKind::Forwarded { to, node });
    cluster.edit_task(id.task, |task| {
        task.attempts = id.number;
        task.attempt = Some(attempt.into());
    });
}

fn hand_over(cluster: &mut Cluster, id: TaskId, node: String) -> Option<()> {
    let task = cluster.known_task(id);
    let (earlier, remote) = task.forwarded()?;
    let (cause, _) = remote.lost.clone()?;
    let mut remote = remote.clone();
    remote.lost = None;
    remote.status.trouble = None;
    let next = Attempt {
        id: attempts::next_attempt_id(cluster, task),
        allocation: vec![share(node, remote)],
        ..earlier.clone()
    };
    let left_behind = Attempt {
        state: State::NodeFail,
        ended_at: Some(cluster.now().max(earlier.started_at)),
        request: Some(task.request.clone()),
        verdict: Some(Verdict {
            requeue: true,
            ..verdict(State::NodeFail, cause)
        }),
        ..earlier.clone()
    };
    cluster.record(Change::Attempt(left_behind.into()));
    launch(cluster, next);
    Some(())
}

fn edit(cluster: &mut Cluster, id: TaskId, change: impl FnOnce(&mut RemoteJob)) {
    cluster.edit_attempt(id, |attempt| {
        if let Some(remote) = &mut attempt.allocation[0].remote {
            change(remote);
        }
    });
}

/// For an attempt that is booked on the node that reports it.
pub fn note_status(cluster: &mut Cluster, id: AttemptId, mut status: RemoteStatus) {
    let now = cluster.now();
    let Some(before) = cluster.attempt(id.task).and_then(Attempt::remote).cloned() else {
        return;
    };
    // A forwarder that has just taken over knows less. Only an outcome ends the attempt.
    status.id = status.id.or(before.status.id.clone());
    status.run = status.run.or(before.status.run.clone());
    status.end = None;
    if status == before.status {
        return;
    }
    let has_news = status.id != before.status.id || status.run != before.status.run;
    let remote = RemoteJob {
        status,
        losses: if has_news { 0 } else { before.losses },
        ..before.clone()
    };
    let place = format!(
        "{} as job {}",
        remote.cluster,
        remote.number().unwrap_or_default()
    );
    if before.status.id.is_none() && remote.status.id.is_some() {
        cluster.log(id.task, None, EventKind::QueuedRemotely(place.clone()));
    }
    if let Some(run) = remote.status.run.as_ref().filter(|_| has_news) {
        if before.status.run.is_none() {
            cluster.log(id.task, None, EventKind::Started(place));
        }
        // The clock there may differ.
        let started_at = run.started_at.max(remote.forwarded_at).min(now);
        cluster.edit_task(id.task, |task| {
            if task.state == State::Pending {
                task.state = State::Running;
            }
            if let Some(attempt) = &mut task.attempt {
                attempt.state = task.state;
                attempt.started_at = started_at;
            }
        });
    }
    edit(cluster, id.task, |stored| *stored = remote);
}

/// Takes a node's outcome for a forwarded attempt. If that ends the attempt, it has its verdict or its stop by then,
/// and the outcome that is returned says no more than how long it ran.
pub fn judge(cluster: &mut Cluster, node: &str, outcome: &Outcome) -> Option<Outcome> {
    let id = outcome.attempt.task;
    let node = node.to_string();
    let (mut exit, mut seconds) = (None, 0);
    let own = match &outcome.ending {
        Ending::Remote(status) if let Some(end) = &status.end => {
            note_status(cluster, outcome.attempt, RemoteStatus::clone(status));
            (exit, seconds) = end.of_script();
            judge_end(cluster.attempt(id)?, end)
        }
        ending => {
            let attempt = cluster.attempt(id)?;
            let remote = attempt.remote()?;
            let (cause, has_run) = cause_of_loss(node, ending, outcome.exit);
            let is_hopeless = matches!(cause, Cause::CouldNotStart { .. })
                || remote.losses >= limits::AUTOMATIC_REQUEUES;
            if has_run || remote.may_exist || !(is_hopeless || attempt.stop.is_some()) {
                lose(cluster, id, cause, has_run);
                return None;
            }
            attempt
                .stop
                .is_none()
                .then(|| verdict(State::Failed, cause))
        }
    };
    let now = cluster.now();
    cluster.edit_attempt(id, |attempt| {
        attempt.verdict = own;
        if !attempt.has_begun() {
            attempt.started_at = now;
        }
    });
    Some(Outcome {
        exit,
        elapsed_ms: Some(seconds * 1000),
        log_ends: outcome.log_ends.clone(),
        ..Outcome::unmeasured(outcome.attempt, Ending::Stopped)
    })
}

/// Also says whether the forwarder may have run.
fn cause_of_loss(node: String, ending: &Ending, exit: Option<Exit>) -> (Cause, bool) {
    match ending.clone() {
        Ending::BadJob(error) => (Cause::CouldNotStart { node, error }, false),
        Ending::BadNode(error)
        | Ending::NoAccount(error)
        | Ending::NoFolder(error)
        | Ending::Declined(error) => (Cause::LaunchFailed { node, error }, false),
        Ending::Stopped => (Cause::StoppedUnasked { node }, exit.is_some()),
        Ending::Lost(error) => (Cause::NodeFailed { node, error }, true),
        _ => (Cause::ForwarderEnded { node }, true),
    }
}

/// `None` if it only did as the head asked.
fn judge_end(attempt: &Attempt, end: &RemoteEnd) -> Option<Verdict> {
    let cause = Cause::Remote {
        cluster: attempt.partition.clone(),
        id: attempt.remote()?.number().map(String::from),
        end: end.clone(),
    };
    let state = match end {
        RemoteEnd::Finished {
            state,
            exit,
            seconds,
        } => match (state.as_str(), *exit) {
            ("COMPLETED", Some(exit)) => {
                return Some(verdict(State::Completed, Cause::Exited { exit }));
            }
            ("FAILED", Some(exit)) if exit != Exit::Code(0) => {
                return Some(verdict(State::Failed, Cause::Exited { exit }));
            }
            ("TIMEOUT", _) => {
                let seconds = attempt.time_limit.unwrap_or(*seconds);
                return Some(verdict(State::Timeout, Cause::TimeLimit { seconds }));
            }
            ("CANCELLED", _) => State::Cancelled,
            ("OUT_OF_MEMORY", _) => State::OutOfMemory,
            ("NODE_FAIL" | "BOOT_FAIL" | "PREEMPTED", _) => State::NodeFail,
            _ => State::Failed,
        },
        RemoteEnd::Withdrawn => State::Cancelled,
        _ => State::Failed,
    };
    (state != State::Cancelled || attempt.stop.is_none()).then(|| verdict(state, cause))
}

/// The attempt's forwarder is gone. The task waits for the next, with a pause if that keeps happening.
pub fn lose(cluster: &mut Cluster, id: TaskId, cause: Cause, has_run: bool) {
    let now = cluster.now();
    cluster.log(id, None, EventKind::ForwarderLost(cause.clone()));
    cluster.edit_attempt(id, |attempt| attempt.allocation[0].released = true);
    edit(cluster, id, |remote| {
        remote.lost = Some((cause, now.plus_seconds(tasks::pause_seconds(remote.losses))));
        remote.losses += 1;
        remote.may_exist |= has_run;
    });
}
