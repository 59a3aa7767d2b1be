//! A job in Slurm's terms, for the commands that show one. It wraps the API's view, and derives the values that Slurm
//! has and labq lacks.

use super::{
    format::{self, Units},
    tres::Tres,
};
use crate::{
    api::{JobView, QueuePosition},
    model::{Gpus, IndexSet, JobPart, Memory, Settings, State, Time, node_list, shares_of_part},
};
use std::{ops::Deref, rc::Rc, sync::Arc};

/// The priority of the job whose turn is next.
const BASE_PRIORITY: i64 = 10_000;

#[derive(Clone)]
pub struct Job {
    /// `id` and `name` shadow those of the view, so that similar jobs can share one view.
    pub id: u64,
    pub name: String,
    view: Rc<JobView>,
    /// The one index of a waiting range that this row stands for.
    index: Option<u32>,
    /// The part of a heterogeneous job that this row stands for, and how many the job has.
    pub part: Option<(usize, usize)>,
    pub settings: Rc<Settings>,
    pub now: Time,
    pub units: Units,
    /// The most CPUs that a node has, where that decides how many nodes the job needs.
    pub largest_node: Option<u32>,
    pub queue_position: Option<Rc<QueuePosition>>,
}

impl Deref for Job {
    type Target = JobView;

    fn deref(&self) -> &JobView {
        &self.view
    }
}

impl Job {
    pub fn new(view: JobView, settings: Rc<Settings>, now: Time) -> Job {
        Job {
            id: view.id,
            name: view.name.clone(),
            view: Rc::new(view),
            index: None,
            part: None,
            settings,
            now,
            units: Units::default(),
            largest_node: None,
            queue_position: None,
        }
    }

    pub fn with_view(&self, view: JobView) -> Job {
        Job {
            id: view.id,
            name: view.name.clone(),
            view: Rc::new(view),
            ..self.clone()
        }
    }

    /// A row for a similar job, which shares this one's view. It is right only in the columns of squeue's default format,
    /// and only for a job that is no array.
    pub fn similar_job(&self, id: u64, name: String) -> Job {
        Job {
            id,
            name,
            view: self.view.clone(),
            settings: self.settings.clone(),
            queue_position: None,
            ..*self
        }
    }

    /// A row for each index.
    pub fn split_by_index(self) -> Vec<Job> {
        match &self.array {
            Some(array) => array
                .indices
                .iter()
                .map(|index| Job {
                    index: Some(index),
                    ..self.clone()
                })
                .collect(),
            None => vec![self],
        }
    }

    /// A row for each part of a heterogeneous job. The first has the job's steps and its use.
    pub fn split_by_part(self) -> Vec<Job> {
        let parts = &self.request.resources.parts;
        if parts.is_empty() {
            return vec![self];
        }
        let of_part = |(number, part): (usize, &JobPart)| {
            let allocation = shares_of_part(&self.allocation, number);
            let held = (!allocation.is_empty()).then(|| Tres::of(&allocation));
            let least = part.resources.least();
            let mut view = JobView {
                name: part.name.clone(),
                nodes: node_list(&allocation),
                cpus: held.as_ref().map_or(least.cpus, |held| held.cpus),
                gpus: held.as_ref().map_or(least.gpus, |held| held.gpus),
                memory_mib: held.map(|held| held.memory_mib).or(least.memory_mib),
                allocation,
                ..JobView::clone(&self)
            };
            *Arc::make_mut(&mut view.request).resources = part.resources.clone();
            for attempt in &mut view.attempts {
                attempt.run.allocation = shares_of_part(&attempt.run.allocation, number);
                attempt.steps.retain(|_| number == 0);
            }
            if number > 0 {
                view.usage = Default::default();
            }
            if part.resources.partitions != self.request.resources.partitions {
                view.partition = part.resources.partitions.join(",");
            }
            Job {
                id: self.id,
                part: Some((number, parts.len())),
                ..self.with_view(view)
            }
        };
        parts.iter().enumerate().map(of_part).collect()
    }

    pub fn array_job_id(&self) -> u64 {
        let shares_a_view = self.id != self.view.id;
        if shares_a_view {
            self.id
        } else {
            self.label.id
        }
    }

    pub fn first_index(&self) -> Option<u32> {
        self.index.or(self.array.as_ref()?.indices.first())
    }

    /// Slurm brackets the indices that have not left the array's own record, even if only one is left.
    fn range(&self) -> Option<&IndexSet> {
        if self.index.is_some() {
            return None;
        }
        let array = self.array.as_ref()?;
        let is_in_array_record = self.starts == 0 && self.id == array.job_id;
        (array.tasks > 1 || is_in_array_record).then_some(&array.indices)
    }

    pub fn throttle(&self) -> Option<u32> {
        self.array.as_ref()?.throttle
    }

    /// `3` or `4-9%2`.
    pub fn task_ids(&self) -> Option<String> {
        let throttle = self
            .throttle()
            .map(|most| format!("%{most}"))
            .unwrap_or_default();
        self.range()
            .map(|range| format::indices(range) + &throttle)
            .or(self.first_index().map(|i| i.to_string()))
    }

    /// `12`, `12+1`, `12_3` or `12_[4-9%2]`.
    pub fn full_id(&self) -> String {
        match (self.task_ids(), self.range()) {
            (None, _) if let Some((number, _)) = self.part => format!("{}+{number}", self.id),
            (None, _) => self.id.to_string(),
            (Some(index), None) => format!("{}_{index}", self.array_job_id()),
            (Some(range), Some(_)) => format!("{}_[{range}]", self.array_job_id()),
        }
    }

    pub fn is_in_any(&self, partitions: &[String]) -> bool {
        self.partition
            .split(',')
            .any(|own| partitions.iter().any(|wanted| wanted == own))
    }

    pub fn reason_code(&self) -> &str {
        self.reason.as_ref().map_or("None", |reason| &reason.code)
    }

    pub fn qos(&self) -> &str {
        self.request.qos.as_deref().unwrap_or("normal")
    }

    pub fn priority(&self) -> i64 {
        let before = self
            .queue_position
            .as_ref()
            .map_or(BASE_PRIORITY, |queue_position| {
                queue_position.position as i64 - 1
            });
        if self.hold.is_some() {
            0
        } else {
            (BASE_PRIORITY - before).max(1)
        }
    }

    pub fn restarts(&self) -> u32 {
        self.starts.saturating_sub(self.started_at.is_some().into())
    }

    pub fn batch_host(&self) -> Option<&str> {
        self.allocation.first().map(|share| share.node.as_str())
    }

    pub fn node_count(&self) -> u32 {
        if !self.allocation.is_empty() {
            return self.allocation.len() as u32;
        }
        let by_size = self
            .largest_node
            .map(|cpus| self.ranks().div_ceil((cpus / self.cpus_per_rank()).max(1)));
        self.request.resources.min_nodes().max(by_size.unwrap_or(1))
    }

    pub fn ranks(&self) -> u32 {
        let placed = self
            .allocation
            .iter()
            .map(|share| share.ranks)
            .reduce(u32::saturating_add);
        placed.unwrap_or_else(|| self.request.resources.least().ranks)
    }

    pub fn cpus_per_rank(&self) -> u32 {
        self.request.resources.cpus_per_rank.unwrap_or(1)
    }

    pub fn min_cpus_per_node(&self) -> u32 {
        let resources = &self.request.resources;
        self.cpus_per_rank()
            .saturating_mul(resources.ranks_per_node.unwrap_or(1))
            .max(resources.min_cpus_per_node.unwrap_or(0))
    }

    /// Whether it is counted by the CPU or by the node, and how many MiB.
    pub fn min_memory(&self) -> (&'static str, u64) {
        match (
            self.request.resources.memory,
            self.settings.memory_per_cpu_mib,
        ) {
            (Some(Memory::PerNode(mib)), _) => ("Node", mib),
            (Some(Memory::PerCpu(mib)), _) | (_, Some(mib)) => ("CPU", mib),
            _ => (
                "Node",
                self.allocation
                    .iter()
                    .map(|share| share.memory_mib)
                    .min()
                    .unwrap_or(0),
            ),
        }
    }

    pub fn oversubscribe(&self) -> &'static str {
        if self.request.resources.exclusive {
            "NO"
        } else if self.request.resources.exclusive_to_user {
            "USER"
        } else {
            "OK"
        }
    }

    pub fn exclusive(&self) -> &'static str {
        match self.oversubscribe() {
            "NO" => "NODE",
            "USER" => "USER",
            _ => "NO",
        }
    }

    /// In seconds: its own, or what its partitions allow.
    pub fn limit(&self) -> Option<u64> {
        let most = |name| self.settings.partition(name)?.max_time;
        self.time_limit.or_else(|| {
            self.partition
                .split(',')
                .map(most)
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .max()
        })
    }

    /// Slurm's limits are whole minutes, and programs read them so. The end and the time left stay exact.
    pub fn shown_limit(&self) -> Option<u64> {
        self.limit().map(|seconds| seconds.next_multiple_of(60))
    }

    pub fn seconds_used(&self) -> u64 {
        self.elapsed.unwrap_or(0)
    }

    /// Slurm's submit time, which only a requeue moves.
    pub fn submit_time(&self) -> Time {
        let earlier_attempts = self
            .starts
            .saturating_sub((self.state != State::Pending).into());
        if earlier_attempts == 0 {
            self.submitted_at
        } else {
            self.queued_at
        }
    }

    /// Unknown while a hold or a dependency keeps it back.
    pub fn eligible_at(&self) -> Option<Time> {
        let held = self.hold.is_some() || self.state.is_final() && self.request.hold;
        let kept_back = self.started_at.is_none() && (held || !self.waiting_for.is_empty());
        (!kept_back).then(|| self.queued_at.max(self.request.begin.unwrap_or_default()))
    }

    /// A job that ended in the queue started then, too.
    pub fn start(&self) -> Option<Time> {
        self.started_at.or(self.ended_at)
    }

    pub fn expected_start(&self) -> Option<Time> {
        self.start()
            .or(self.request.begin.filter(|&begin| begin > self.now))
            .or_else(|| self.queue_position.as_ref()?.start.expected_start)
    }

    pub fn expected_end(&self) -> Option<Time> {
        self.ended_at
            .or_else(|| Some(self.expected_start()?.plus_seconds(self.limit()?)))
    }

    pub fn dependency(&self) -> String {
        let terms = self.waiting_for.iter().map(|awaited| {
            let (term, delay) = awaited
                .term
                .split_at(awaited.term.find('+').unwrap_or(awaited.term.len()));
            let tasks = if awaited.array { "_*" } else { "" };
            let status = if awaited.failed {
                "failed"
            } else {
                "unfulfilled"
            };
            format!("{term}{tasks}{delay}({status})")
        });
        let any = self
            .request
            .dependency
            .as_ref()
            .is_some_and(|text| text.contains('?'));
        format::or_null(Some(terms.collect::<Vec<_>>().join(if any {
            "?"
        } else {
            ","
        })))
    }

    pub fn exit(&self) -> (i32, i32) {
        exit(self.state, self.exit_code, self.signal)
    }

    pub fn work_dir(&self) -> &str {
        self.request.chdir.as_deref().unwrap_or("~")
    }

    /// Only its owner and admins are told its arguments.
    pub fn command(&self) -> Option<String> {
        let words = [self.request.command.as_ref()?]
            .into_iter()
            .chain(&self.request.args);
        Some(words.map(String::as_str).collect::<Vec<_>>().join(" "))
    }

    pub fn requested(&self) -> Tres {
        let least = self.request.resources.least();
        let by_default = self
            .settings
            .memory_per_cpu_mib
            .map(|mib| mib * u64::from(least.cpus));
        let memory_mib = least
            .memory_mib
            .or(by_default)
            .filter(|&mib| mib > 0)
            .or(self.memory_mib);
        Tres {
            cpus: least.cpus,
            memory_mib: memory_mib.unwrap_or(0),
            nodes: least.nodes,
            gpus: least.gpus,
        }
    }

    /// What it holds or, while it waits, what it asks for.
    pub fn tres(&self) -> String {
        if self.allocation.is_empty() {
            self.requested()
        } else {
            Tres::of(&self.allocation)
        }
        .in_controller_order(self.units)
    }

    /// `gres:gpu:a100:2` and the like, each under the name that `scontrol show job` gives it.
    pub fn gpu_terms(&self) -> [(&'static str, Option<String>); 5] {
        let resources = &self.request.resources;
        let count = |count: u64| format!("gres:gpu:{count}");
        let typed = |gpus: &Option<Gpus>| gpus.as_ref().map(|gpus| format!("gres:gpu:{gpus}"));
        let memory = if let Some(Memory::PerGpu(mib)) = resources.memory {
            Some(mib)
        } else {
            None
        };
        [
            (
                "CpusPerTres",
                resources.cpus_per_gpu.map(u64::from).map(count),
            ),
            ("MemPerTres", memory.map(count)),
            ("TresPerJob", typed(&resources.gpus)),
            ("TresPerNode", typed(&resources.gpus_per_node)),
            ("TresPerTask", typed(&resources.gpus_per_rank)),
        ]
    }
}

/// The status and the signal, of which one is 0.
pub fn exit(state: State, exit_code: Option<i32>, signal: Option<i32>) -> (i32, i32) {
    match (state, signal) {
        (State::OutOfMemory, _) => (0, 125),
        (_, Some(signal)) => (0, signal),
        // A job that could not be launched must not look like a success.
        (State::Failed, None) => (exit_code.unwrap_or(1), 0),
        _ => (exit_code.unwrap_or(0), 0),
    }
}
