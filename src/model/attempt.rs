//! Attempts: each start of a task, what the head wants of it, and how it is judged to have ended.

use super::{
    AttemptId, Cause, Exit, NodeAllocation, RemoteJob, RemoteRun, Request, SentSignal, State, Time,
    Usage, node_list,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// One start of a task.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub id: AttemptId,
    pub state: State,
    pub partition: String,
    /// The batch script runs on the first share's node.
    pub allocation: Vec<NodeAllocation>,
    /// In seconds: the task's own, or its partition's.
    pub time_limit: Option<u64>,
    pub queued_at: Time,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    /// What it ran with, once its task has gone back into the queue. Until then that is the task's request.
    pub request: Option<Arc<Request>>,
    /// Set once the head wants it to end. It may end by itself before its nodes hear of that.
    pub stop: Option<Stop>,
    /// The latest that were sent, for a node that may have missed them.
    pub signals: Vec<SentSignal>,
    /// How it ended by itself, from when a node has said so. Once every node has let go, `stop` is taken into account.
    pub verdict: Option<Verdict>,
    pub exit: Option<Exit>,
    pub usage: Usage,
}

impl Attempt {
    /// For a forwarded attempt, the name of the cluster.
    pub fn node_list(&self) -> String {
        match self.remote() {
            Some(remote) => remote.cluster.clone(),
            None => node_list(&self.allocation),
        }
    }

    /// Set if it was forwarded to another cluster.
    pub fn remote(&self) -> Option<&RemoteJob> {
        self.allocation.first()?.remote.as_deref()
    }

    /// False for a forwarded attempt that has not started there.
    pub fn has_begun(&self) -> bool {
        self.remote()
            .is_none_or(|remote| remote.status.run.is_some())
    }

    /// A later attempt has taken over its remote job.
    pub fn was_handed_over(&self) -> bool {
        self.remote().is_some_and(|remote| remote.lost.is_some())
    }

    /// The folder and the name under which the lab has one of its logs, given those of its request.
    pub fn log_place<'a>(
        &self,
        folder: Option<&'a str>,
        path: &'a str,
    ) -> (Option<&'a str>, &'a str) {
        match self.remote() {
            Some(remote) if remote.status.logs_in_home => (None, super::fallback_log_name(path)),
            _ => (folder, path),
        }
    }

    /// Its allocation as people are told of it: for a forwarded attempt, what it has on the other cluster.
    pub fn shown_allocation(&self) -> Vec<NodeAllocation> {
        let Some(remote) = self.remote() else {
            return self.allocation.clone();
        };
        let share = |run: &RemoteRun| NodeAllocation {
            node: remote.cluster.clone(),
            ranks: 1,
            cpus: run.cpus,
            memory_mib: run.memory_mib,
            ..NodeAllocation::default()
        };
        remote.status.run.iter().map(share).collect()
    }

    /// Why it ends or has ended.
    pub fn cause(&self) -> Option<&Cause> {
        let verdict = self.verdict.as_ref().map(|verdict| &verdict.cause);
        verdict.or(self.stop.as_ref().map(|stop| &stop.cause))
    }

    /// Its first node did not take it, so the script never ran.
    pub fn was_turned_away(&self) -> bool {
        let refusing_node = self
            .verdict
            .as_ref()
            .and_then(|verdict| verdict.cause.refusing_node());
        refusing_node.is_some_and(|node| node == self.first_node())
    }

    /// Where the batch script runs.
    pub fn first_node(&self) -> &str {
        self.allocation.first().map_or("", |share| &share.node)
    }
}

/// How an attempt is judged to have ended, and what follows for its task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub state: State,
    pub cause: Cause,
    pub by: Option<String>,
    /// The task goes back into the queue.
    pub requeue: bool,
}

/// The head's wish that an attempt end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub kind: StopKind,
    pub cause: Cause,
    pub by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopKind {
    /// The task does not run again, whatever follows.
    Cancel,
    /// The task runs again, unless its script had ended by itself.
    Preempt,
    /// The task runs again.
    Requeue,
    /// The job asked for it, so it counts as requeued even if it exits before the TERM comes.
    OwnRequeue,
}
