//! Steps: the commands that run inside an allocation.

use super::{
    AttemptId, Cause, Exit, GpuBinding, NodeAllocation, NodeCount, ResourceRequest, State, Time,
    Usage, is_default,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};
use utoipa::ToSchema;

/// A step other than a batch script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId {
    pub attempt: AttemptId,
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub attempt: AttemptId,
    /// `None` is the batch script.
    pub number: Option<u32>,
    pub name: String,
    pub state: State,
    /// A share is released once its node has reported that the ranks there have ended.
    pub layout: Vec<NodeAllocation>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    /// The worst of its ranks'.
    pub exit: Option<Exit>,
    pub usage: Usage,
    /// The batch script has none.
    pub plan: Option<StepPlan>,
}

/// A command to start in a running job. What is left out is taken from the job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StepRequest {
    /// By default the program's.
    pub name: String,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Without a `PATH`, it goes on top of the user's login environment.
    pub env: BTreeMap<String, String>,
    /// By default the job's folder.
    pub chdir: Option<String>,
    pub umask: Option<u32>,
    /// What it does not say is as in the job's container, if the job has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<super::Container>)]
    pub container: Option<Box<super::Container>>,
    /// Nodes, ranks, CPUs, GPUs, memory and time, from those of the job.
    pub resources: ResourceRequest,
    /// It sees none of the job's GPUs.
    pub no_gpus: bool,
    /// Skip this many of the job's nodes.
    pub relative: usize,
    /// Deal the ranks to the nodes in turn, and not in blocks.
    pub cyclic: bool,
    /// Deal them in turn, so many at a time.
    #[serde(skip_serializing_if = "is_default")]
    pub plane: Option<u32>,
    /// The node of each rank. This takes the place of any other layout.
    #[serde(skip_serializing_if = "is_default")]
    pub rank_nodes: Vec<String>,
    /// As `--gpu-bind`.
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_binding: Option<GpuBinding>,
    /// The part of a heterogeneous job to run in; by default the first.
    #[serde(skip_serializing_if = "is_default")]
    pub job_part: Option<usize>,
    /// Further commands of the same step. Their ranks are numbered after this one's.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(no_recursion)]
    pub further: Vec<StepRequest>,
    /// It runs only on the CPUs that it books.
    pub exact: bool,
    /// It books all of the job's CPUs on its nodes.
    pub whole: bool,
    /// It books nothing, and waits for no other step.
    pub overlap: bool,
    /// Its ranks may outnumber the CPUs.
    pub overcommit: bool,
    /// Its ranks start the real ones, as MPI's daemons do, so each sees all that the job has on its node.
    pub launcher: bool,
    /// The step that starts this one, and lends it what it has booked.
    pub parent: Option<u32>,
    /// Files that each rank opens for itself, with `%` patterns. Without one, that stream is the client's.
    pub input: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub append: bool,
    /// The only rank that reads the client's input.
    pub input_rank: Option<u32>,
    /// Rank 0 gets a terminal of this size.
    pub terminal: Option<Window>,
    /// It gets the job's variables, and none that describe a step.
    pub plain: bool,
    /// The variables that count nodes and ranks stay the job's.
    pub preserve_counts: bool,
    /// Ranks get a connection to a PMI server.
    pub pmi: bool,
    /// The job ends with it.
    pub ends_job: bool,
}

/// The step that a kept job is made for.
pub const KEPT_STEP: u32 = 0;
/// In a job's process, this names the labq that supervises the job, wherever that is installed.
pub const OWN_EXECUTABLE: &str = "/proc/self/exe";
/// The helper that runs an ssh server on its standard input and output.
pub const SSH_SERVER: &str = "__ssh-server";

impl StepRequest {
    /// One process that sees all that the job has on one node, and holds up no other step.
    pub fn like_a_shell(command: Vec<String>, node: Option<String>) -> StepRequest {
        StepRequest {
            command,
            resources: ResourceRequest {
                nodes: Some(NodeCount { min: 1, max: 1 }),
                ranks: Some(1),
                nodelist: node.into_iter().collect(),
                ..ResourceRequest::default()
            },
            overlap: true,
            launcher: true,
            plain: true,
            ..StepRequest::default()
        }
    }

    /// Itself, and then the further ones.
    pub fn commands(&self) -> impl Iterator<Item = &StepRequest> {
        std::iter::once(self).chain(&self.further)
    }

    /// The one that a node's rank runs.
    pub fn of_rank(&self, part: &StepPart, local_index: usize) -> &StepRequest {
        let number = part.commands_of_ranks.get(local_index).copied();
        self.commands().nth(number.unwrap_or(0)).unwrap_or(self)
    }

    pub fn is_ssh_server(&self) -> bool {
        self.command == [OWN_EXECUTABLE, SSH_SERVER]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Window {
    pub rows: u16,
    pub columns: u16,
}

/// What the head needs to start a step again on a node that never heard of it, and to end it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepPlan {
    /// Its variables are dropped when the step ends.
    pub request: Arc<StepRequest>,
    /// One for each share of the layout.
    pub parts: Vec<StepPart>,
    /// Makes it safe to repeat the call that started it.
    pub key: Option<String>,
    /// The node whose worker relays its client.
    pub relay: Option<String>,
    /// Set once the head wants it to end, and taken back if every rank has ended by itself first.
    #[serde(default)]
    pub stop: Option<Cause>,
    /// The first report of a node whose ranks did not end by themselves.
    pub ending: Option<StepEnding>,
}

impl StepPlan {
    pub fn is_ending(&self) -> bool {
        self.stop.is_some() || self.ending.is_some()
    }
}

/// What a step has on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepPart {
    pub ranks: Vec<u32>,
    /// Booked, and counted from 0 within the job's.
    pub cpus: Vec<u32>,
    /// Booked, by the node's indices.
    pub gpus: Vec<u32>,
    pub memory_mib: u64,
    /// What each rank sees.
    pub gpus_of_ranks: Vec<Vec<u32>>,
    /// Which of the step's commands each rank runs, if there are several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commands_of_ranks: Vec<usize>,
}

/// One node's part in a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepStart {
    pub number: u32,
    pub request: Arc<StepRequest>,
    pub layout: Vec<NodeAllocation>,
    pub parts: Vec<StepPart>,
    /// This node's place in both lists.
    pub position: usize,
    /// For each rank here, the request's input, output and error with their patterns filled in.
    pub files: Vec<[Option<String>; 3]>,
    /// It is a kept shell: it never waits long for a client, and each new one is shown its screen.
    #[serde(default)]
    pub is_kept: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepOrder {
    Signal(i32),
    /// TERM, the grace period, then KILL.
    Stop,
    /// Its whole job is ending.
    EndWithJob,
    /// Its outcome is on the head's disk.
    Acknowledge,
    /// From the allocation's supervisor: a warning for the job's owner.
    Warn(String),
}

/// A node's last word on its part of a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepOutcome {
    pub attempt: AttemptId,
    pub number: u32,
    /// `None` if its ranks ended by themselves.
    pub ending: Option<StepEnding>,
    pub exit: Option<Exit>,
    /// By the node's own clock.
    pub elapsed_ms: Option<u64>,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepEnding {
    /// With the reason, in plain words.
    Stopped(String),
    TimedOut,
    OutOfMemory,
    JobEnded,
    /// The node could not run it, or lost it.
    Lost(String),
}
