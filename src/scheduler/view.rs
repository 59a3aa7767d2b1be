//! The scheduler's only input: the cluster at one moment, read-only, with the lookups that several parts share.

use super::{
    blocked_times::BlockedTimes,
    free::FreeResources,
    namesakes::Namesakes,
    queue::Queue,
    running::{Amount, RunningTask, RunningTasks},
    usage::UsageLedger,
};
use crate::model::{
    Hours, Job, JobId, Node, NodeAllocation, NodeState, Payer, Period, Policy, Quota, Reservation,
    RuleKind, Settings, State, Survey, Task, TaskId, TaskName, TemporaryRule, Time,
};
use imbl::OrdMap;
use std::{collections::BTreeMap, sync::Arc};

/// So much memory counts as one CPU, for a job that takes more of the one than of the other.
const MIB_PER_CPU: f64 = 8192.0;
const RUNNING_TASKS_COMPARED: usize = 32;

pub type JobMap = OrdMap<JobId, Arc<Job>>;
pub type TaskMap = OrdMap<TaskId, Arc<Task>>;
/// By user and kind.
pub type RuleMap = BTreeMap<(String, RuleKind), TemporaryRule>;
pub type NodeMap = OrdMap<String, Arc<NodeState>>;

/// Every task in `queue` and `running` is in `tasks`, and every task's job is in `jobs`.
#[derive(Clone, Copy)]
pub struct ClusterView<'a> {
    pub settings: &'a Settings,
    pub now: Time,
    pub jobs: &'a JobMap,
    pub tasks: &'a TaskMap,
    pub nodes: &'a NodeMap,
    pub queue: &'a Queue,
    pub running: &'a RunningTasks,
    pub remote: &'a super::remote_tasks::RemoteTasks,
    pub usage: &'a UsageLedger,
    pub namesakes: &'a Namesakes,
    /// By name.
    pub reservations: &'a BTreeMap<String, Reservation>,
    pub temporary_rules: &'a RuleMap,
    pub blocked_times: &'a BlockedTimes,
    /// By the area's path.
    pub surveys: &'a BTreeMap<String, Survey>,
    /// Tasks for which others are being preempted. They go first, or a change of order meanwhile would waste that.
    pub preemptors: &'a [TaskId],
}

impl<'a> ClusterView<'a> {
    pub fn job_of(self, task: &Task) -> &'a Job {
        &self.jobs[&task.job]
    }

    pub fn name_of(self, id: TaskId) -> TaskName {
        let task = &self.tasks[&id];
        TaskName {
            user: self.job_of(task).user.clone(),
            label: task.label(),
        }
    }

    pub fn temporary_rule(self, user: &str, kind: RuleKind) -> Option<&'a TemporaryRule> {
        let mut rules = self.temporary_rules.values();
        rules.find(|rule| rule.kind == kind && rule.user == user)
    }

    /// As it is now, with a temporary limit.
    pub fn quota_of(self, user: &str) -> Quota {
        let temporary = self.temporary_rule(user, RuleKind::Limit);
        temporary
            .map(|rule| rule.max)
            .unwrap_or_default()
            .or(self.settings.quota_of(user))
    }

    fn computing_nodes(self) -> impl Iterator<Item = &'a NodeState> {
        self.nodes
            .values()
            .map(Arc::as_ref)
            .filter(|state| state.node.inventory.cpus > 0)
    }

    /// In order of name.
    pub fn nodes_in_service(self) -> impl Iterator<Item = &'a NodeState> {
        self.computing_nodes().filter(|state| state.is_in_service())
    }

    pub fn ideal_nodes(self, is_wanted: impl Fn(&Node) -> bool) -> Vec<FreeResources<'a>> {
        let nodes = self.computing_nodes().map(|state| &state.node);
        nodes
            .filter(|node| is_wanted(node))
            .map(FreeResources::ideal)
            .collect()
    }

    pub fn free_nodes(self) -> Vec<FreeResources<'a>> {
        self.nodes_in_service()
            .map(FreeResources::current)
            .collect()
    }

    /// A node that still holds part of the allocation, and whose worker is not connected.
    pub fn silent_node_among(self, allocation: &[NodeAllocation]) -> Option<String> {
        let mut held = allocation.iter().filter(|share| !share.released);
        let silent = held.find(|share| {
            self.nodes
                .get(&share.node)
                .is_some_and(|state| !state.is_connected())
        })?;
        Some(silent.node.clone())
    }

    /// The size of the share's first GPU.
    pub fn gpu_size_mib(self, share: &NodeAllocation) -> Option<u64> {
        self.nodes
            .get(&share.node)?
            .gpu(*share.gpus.first()?)?
            .memory_mib
    }

    pub fn amount_of(self, allocation: &[NodeAllocation]) -> Amount {
        let mut gpus = 0.0;
        let mut cpus = 0.0;
        let mut memory_mib = 0.0;
        let mut stranded_gpus = 0.0;
        for share in allocation {
            gpus += match share.gpu_memory_mib {
                Some(slice) if let Some(size) = self.gpu_size_mib(share) => {
                    slice as f64 / size as f64
                }
                _ => share.gpus.len() as f64,
            };
            cpus += f64::from(share.cpus);
            memory_mib += share.memory_mib as f64;
            stranded_gpus += f64::from(share.stranded_gpu_percent) / 100.0;
        }
        let cpu_equivalent = f64::max(cpus, memory_mib / MIB_PER_CPU)
            + (gpus + stranded_gpus) * self.settings.gpu_weight;
        Amount {
            gpus,
            cpus,
            cpu_equivalent,
        }
    }

    /// How the task counts if it runs there from `since`.
    pub fn as_running(
        self,
        task: &Task,
        partition: &str,
        allocation: &[NodeAllocation],
        since: Time,
    ) -> RunningTask {
        let limit = match &task.attempt {
            Some(attempt) => attempt.time_limit,
            None => self.settings.time_limit(&task.request, partition, since),
        };
        RunningTask {
            task: task.id,
            job: task.job,
            user: self.job_of(task).user.clone(),
            account: task.request.account.clone(),
            partition: partition.to_string(),
            amount: self.amount_of(allocation),
            since,
            limit,
            predicted: self.predict(task, limit),
            preemptible: task.request.preemptible,
            stopping: task.state == State::Completing,
        }
    }

    /// How many seconds the task is expected to run. It is never more than `limit`.
    pub fn predict(self, task: &Task, limit: Option<u64>) -> Option<u64> {
        let from_history = match self.settings.policy {
            Policy::Default => {
                let finished = self.usage.predict(&self.job_of(task).user, task, limit);
                finished.map(|seconds| {
                    seconds.max(
                        self.age_of_like_task(task)
                            .filter(|_| limit.is_none())
                            .unwrap_or(0),
                    )
                })
            }
            Policy::Fifo | Policy::Easy => None,
        };
        from_history.into_iter().chain(limit).min()
    }

    /// For how many seconds the owner's latest task with the same name and request has run. Of a sweep, the short tasks
    /// finish first, so those alone would make it look short.
    fn age_of_like_task(self, task: &Task) -> Option<u64> {
        let latest_first = self.running.of_user(&self.job_of(task).user).rev();
        let like = latest_first.take(RUNNING_TASKS_COMPARED).find(|running| {
            let other = &self.tasks[&running.task].request;
            running.task != task.id
                && other.name == task.request.name
                && other.resources == task.request.resources
        })?;
        Some(self.now.seconds_since(like.since))
    }

    pub fn recent_use(self, user: &str) -> f64 {
        self.usage
            .recent_use(user, self.running, self.settings, self.now)
    }

    pub fn spent(self, payer: &Payer, period: Period) -> Hours {
        self.usage.spent(payer, period, self.running, self.now)
    }

    /// The job that a `singleton` waits for: the earliest of its user and name, or a later singleton that started while
    /// this one was not in the queue.
    pub fn namesake_in_the_way(self, job: &Job) -> Option<JobId> {
        if let Some(earliest) = self.namesakes.of(job).next()
            && earliest < job.id
        {
            return Some(earliest);
        }
        let mut running = self
            .running
            .of_user(&job.user)
            .map(|running| running.task)
            .chain(self.remote.forwarded())
            .map(|id| &self.tasks[&id]);
        let later = running.find(|task| {
            task.job > job.id
                && self.job_of(task).user == job.user
                && task.is_singleton()
                && self.job_of(task).request.name == job.request.name
        });
        later.map(|task| task.job)
    }
}
