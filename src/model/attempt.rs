use super::{AttemptId, Request, SignalTarget, State, Time, Usage, is_default};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use utoipa::ToSchema;

/// One start of a task.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub id: AttemptId,
    pub state: State,
    pub partition: String,
    /// The batch script runs on the first share's node.
    pub allocation: Vec<Share>,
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
    pub fn node_list(&self) -> String {
        node_list(&self.allocation)
    }

    /// Why it ends or has ended.
    pub fn cause(&self) -> Option<&String> {
        let verdict = self.verdict.as_ref().map(|verdict| &verdict.cause);
        verdict.or(self.stop.as_ref().map(|stop| &stop.cause))
    }

    /// Its first node did not take it, so the script never ran.
    pub fn was_turned_away(&self) -> bool {
        let start = self.allocation.first().map(|share| turned_away_by(&share.node, ""));
        self.verdict.as_ref().zip(start).is_some_and(|(verdict, start)| verdict.cause.starts_with(&start))
    }
}

pub fn turned_away_by(node: &str, why: &str) -> String {
    format!("{node} could not launch it: {why}")
}

pub fn node_list(shares: &[Share]) -> String {
    super::hostlist::compress(shares.iter().map(|share| &share.node))
}

/// A number for each node, as Slurm writes it: `2(x3),1`.
pub fn per_node(shares: &[Share], count: impl Fn(&Share) -> u32) -> String {
    let counts: Vec<u32> = shares.iter().map(count).collect();
    let runs = counts.chunk_by(|a, b| a == b).map(|run| match run.len() {
        1 => run[0].to_string(),
        nodes => format!("{}(x{nodes})", run[0]),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// The part of an allocation that is on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub node: String,
    pub ranks: u32,
    pub cpus: u32,
    pub memory_mib: u64,
    /// Of the node's scratch disk.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tmp_mib: u64,
    /// Indices into the node's GPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_type: Option<String>,
    /// Its one card is shared, and this much of it is the job's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_memory_mib: Option<u64>,
    /// No other job may use the node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive: bool,
    /// A TCP port for the job's ranks to meet at, which no other job on the node is given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub port: Option<u16>,
    /// The node has reported that nothing of the attempt is left there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub state: State,
    pub cause: String,
    pub by: Option<String>,
    /// The task goes back into the queue.
    pub requeue: bool,
}

/// The head's wish that an attempt end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub kind: StopKind,
    pub cause: String,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SentSignal {
    /// From 1, within its attempt.
    pub number: u32,
    pub signal: i32,
    pub target: SignalTarget,
    /// With one, it is only for that step.
    pub step: Option<u32>,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// As a shell reports it.
    pub fn status(self) -> i32 {
        match self {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
        }
    }

    pub fn signal(self) -> Option<i32> {
        match self {
            Exit::Code(_) => None,
            Exit::Signal(signal) => Some(signal),
        }
    }
}

/// A node's last word on its share of an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub attempt: AttemptId,
    pub ending: Ending,
    /// Of the batch script, where it ran.
    pub exit: Option<Exit>,
    /// By the node's own clock.
    pub elapsed_ms: Option<u64>,
    pub usage: Usage,
    #[serde(default)]
    pub series: super::Series,
    #[serde(default)]
    pub log_ends: Vec<super::LogEnd>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The script ended by itself.
    Exited,
    /// The head asked for it.
    Stopped,
    TimedOut,
    OutOfMemory {
        limit_mib: u64,
        peak_mib: Option<u64>,
    },
    /// It stayed over the slice of a card that it had declared.
    OutOfGpuMemory {
        limit_mib: u64,
        used_mib: u64,
    },
    /// It put far more in its `$TMPDIR` than it had asked for.
    OutOfScratch {
        limit_mib: u64,
        used_mib: u64,
    },
    /// A card that it held was lost, or had a fatal error.
    GpuFailed(String),
    /// The script never started, because what it was given had been taken meanwhile.
    Declined(String),
    /// The script never started, because this node does not run its user's jobs.
    NoAccount(String),
    /// The script never started, because this node lacks the folder with this path.
    NoFolder(String),
    /// It would fail on any node: a bad folder, a missing interpreter.
    BadJob(String),
    /// The script never started, and no other job would have.
    BadNode(String),
    /// The node failed while the script may have been running.
    Lost(String),
}

impl Ending {
    /// Whether the job brought it about, and neither the head nor a fault of the node did.
    pub fn is_jobs_own(&self) -> bool {
        use Ending::{BadJob, Exited, OutOfGpuMemory, OutOfMemory, OutOfScratch, TimedOut};
        matches!(self, Exited | TimedOut | OutOfMemory { .. } | OutOfGpuMemory { .. } | OutOfScratch { .. } | BadJob(_))
    }
}

impl Outcome {
    /// For an attempt of which nothing was measured.
    pub fn unmeasured(attempt: AttemptId, ending: Ending) -> Outcome {
        let (usage, series, log_ends) = Default::default();
        Outcome { attempt, ending, exit: None, elapsed_ms: None, usage, series, log_ends }
    }
}

/// What the head tells a node about an attempt that it runs. Repeating one does no harm, but for a signal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Stop,
    /// From the worker itself: end soon, for this reason.
    Abort(Ending),
    Signal {
        signal: i32,
        target: SignalTarget,
    },
    /// Sent at reconciliation. A supervisor counts the signals that it has had, and delivers this one only if it is new.
    MissedSignal(SentSignal),
    /// In seconds from the start.
    TimeLimit(Option<u64>),
    StartStep(Box<super::StepStart>),
    Step(u32, super::StepOrder),
    /// Comes before the `Stop` of a preemption: a job that has a warning signal gets it, and its grace, first.
    Yield,
}

impl Control {
    /// Whether a supervisor counts it among the signals that it has had.
    pub fn is_signal(&self) -> bool {
        matches!(self, Control::Signal { .. } | Control::Step(_, super::StepOrder::Signal(_)))
    }
}

/// What a worker knows when it connects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeReport {
    pub inventory: super::Inventory,
    pub observation: super::Observation,
    pub incarnation: String,
    pub live: Vec<(AttemptId, Share)>,
    /// Not yet acknowledged.
    pub ended: Vec<Outcome>,
}
