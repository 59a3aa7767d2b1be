//! Plays jobs and nodes against a cluster, and sums up how long the jobs waited. The same input gives the same figures.

use crate::{
    cluster::{Cluster, Command, NodeEvent, OrderKind, Submission},
    model::{
        Actor, Archive, AttemptId, Capability, Control, Ending, Exit, IndexSet, Inventory, Job,
        JobId, NodeReport, Observation, Outcome, Period, Refusal, Request, Settings, State, StepId,
        StoredState, Task, TaskId, Time,
    },
};
use serde::Serialize;
use std::collections::{BTreeSet, HashMap};

/// Shorter runs count as this long in a slowdown, or a job that crashes at once would outweigh all others.
const SHORTEST_RUN_SECONDS: f64 = 10.0;
/// No budget's period is longer, so what has waited this long in an idle lab never starts.
const IDLE_DAYS: u32 = 367;

#[derive(Clone)]
pub struct Arrival {
    pub at: Time,
    pub user: String,
    pub request: Request,
    /// How long each task runs. An array's are numbered from 0.
    pub seconds: Vec<u64>,
}

#[derive(Clone)]
pub struct Lab {
    pub settings: Settings,
    pub nodes: Vec<(String, Inventory)>,
}

#[derive(Default, Serialize)]
pub struct Figures {
    pub jobs: u64,
    /// Those that the workload leaves incomplete, or that this lab could never run.
    pub dropped: u64,
    pub mean_wait_minutes: f64,
    pub mean_bounded_slowdown: f64,
    pub p99_wait_hours: f64,
    pub max_wait_hours: f64,
    /// The part of all CPU time that was booked, from the first arrival to the last end.
    pub utilization: f64,
    pub gpu_utilization: Option<f64>,
}

/// Replayed jobs depend on no others, and have no steps.
struct NoArchive;

impl Archive for NoArchive {
    fn job(&self, _: JobId) -> Result<Option<Job>, Refusal> {
        Ok(None)
    }

    fn task(&self, _: TaskId) -> Result<Option<Task>, Refusal> {
        Ok(None)
    }

    fn tasks(&self, _: JobId, _: Option<&IndexSet>, _: &[State]) -> Result<Vec<Task>, Refusal> {
        Ok(Vec::new())
    }

    fn has_attempt(&self, _: AttemptId) -> Result<bool, Refusal> {
        Ok(false)
    }

    fn has_blob(&self, _: &str) -> Result<bool, Refusal> {
        Ok(true)
    }

    fn has_snapshot(&self, _: &str, _: &str) -> Result<bool, Refusal> {
        Ok(true)
    }

    fn submission_with_key(&self, _: &str, _: &str) -> Result<Option<(JobId, String)>, Refusal> {
        Ok(None)
    }

    fn step_with_key(&self, _: TaskId, _: &str) -> Result<Option<StepId>, Refusal> {
        Ok(None)
    }

    fn last_step_number(&self, _: AttemptId) -> Result<Option<u32>, Refusal> {
        Ok(None)
    }
}

struct Replay<'a> {
    cluster: Cluster,
    arrivals: HashMap<JobId, &'a Arrival>,
    endings: BTreeSet<(Time, AttemptId)>,
    finished: Vec<Finished>,
    cpu_seconds: f64,
    gpu_seconds: f64,
}

/// One task, in seconds.
struct Finished {
    waited: f64,
    ran: f64,
}

/// `workload` is in order of arrival. All events of one moment come before one round of scheduling.
pub fn replay(lab: &Lab, workload: &[Arrival]) -> Figures {
    let began = workload.first().map(|first| first.at).unwrap_or_default();
    let mut replay = Replay::new(lab, began);
    let mut coming = workload.iter().peekable();
    let mut last_end = began;
    let mut idle_days = 0;
    loop {
        let next_end = replay.endings.first().map(|&(at, _)| at);
        let next_arrival = coming.peek().map(|next| next.at);
        // Budgets are renewed at midnight.
        let cluster = &replay.cluster;
        let may_wait_for_budget = idle_days < IDLE_DAYS
            && cluster.next_timer().is_some()
            && cluster.settings().has_budgets();
        let midnight = may_wait_for_budget.then(|| Period::Day.around(cluster.now()).1);
        let Some(now) = [next_end, next_arrival, midnight]
            .into_iter()
            .flatten()
            .min()
        else {
            break;
        };
        idle_days = if next_end.is_some() || next_arrival.is_some() {
            0
        } else {
            idle_days + 1
        };

        replay.cluster.advance(now);
        while let Some(&(at, attempt)) = replay.endings.first()
            && at <= now
        {
            replay.endings.pop_first();
            replay.end(attempt, Ending::Exited);
            last_end = now;
        }
        while let Some(arrival) = coming.next_if(|next| next.at <= now) {
            replay.submit(arrival);
        }
        replay.settle();
    }
    let tasks = workload
        .iter()
        .map(|arrival| arrival.seconds.len() as u64)
        .sum();
    replay.figures(lab, tasks, last_end.seconds_since(began).max(1) as f64)
}

impl<'a> Replay<'a> {
    fn new(lab: &Lab, now: Time) -> Replay<'a> {
        // The workload's jobs were all accepted once.
        let settings = Settings {
            max_jobs_per_user: None,
            ..lab.settings.clone()
        };
        let mut replay = Replay {
            cluster: Cluster::restore(settings, StoredState::default(), now),
            arrivals: HashMap::new(),
            endings: BTreeSet::new(),
            finished: Vec::new(),
            cpu_seconds: 0.0,
            gpu_seconds: 0.0,
        };
        for (name, inventory) in lab.nodes.clone() {
            let report = NodeReport {
                inventory,
                observation: Observation::default(),
                incarnation: String::new(),
                live: Vec::new(),
                ended: Vec::new(),
                capabilities: Capability::ALL.into(),
            };
            replay.tell(name, NodeEvent::Connected(report.into(), Vec::new()));
        }
        replay
    }

    fn tell(&mut self, name: String, event: NodeEvent) {
        // Only an archive that fails can reject a node's event.
        _ = self
            .cluster
            .apply(Command::Node { name, event }, &NoArchive);
    }

    /// A job that is rejected counts as dropped.
    fn submit(&mut self, arrival: &'a Arrival) {
        let submission = Submission {
            request: arrival.request.clone(),
            ..Submission::default()
        }
        .into();
        let actor = Actor {
            user: arrival.user.clone(),
            admin: true,
        };
        if let Ok(applied) = self
            .cluster
            .apply(Command::Submit { actor, submission }, &NoArchive)
        {
            self.arrivals.extend(applied.job.map(|id| (id, arrival)));
        }
    }

    /// Schedules until nothing more starts. A preempted job stops at once.
    fn settle(&mut self) {
        let mut may_have_room = true;
        while may_have_room {
            may_have_room = false;
            self.cluster.schedule();
            for order in self.cluster.take_orders() {
                match order.kind {
                    OrderKind::Launch(id) if let Some(at) = self.end_of(id) => {
                        _ = self.endings.insert((at, id))
                    }
                    OrderKind::Control(id, Control::Stop)
                        if let Some(at) = self.end_of(id)
                            && self.endings.remove(&(at, id)) =>
                    {
                        self.end(id, Ending::Stopped);
                        may_have_room = true;
                    }
                    _ => {}
                }
            }
        }
        self.cluster.take_changes();
    }

    fn end_of(&self, id: AttemptId) -> Option<Time> {
        let task = self.cluster.task(id.task)?;
        let attempt = task.attempt.as_ref()?;
        let index = task.indices.as_ref().and_then(IndexSet::first).unwrap_or(0);
        let seconds = *self.arrivals.get(&task.job)?.seconds.get(index as usize)?;
        Some(
            attempt
                .started_at
                .plus_seconds(seconds.min(attempt.time_limit.unwrap_or(u64::MAX))),
        )
    }

    fn end(&mut self, id: AttemptId, ending: Ending) {
        let Some(Task {
            job,
            attempt: Some(attempt),
            ..
        }) = self.cluster.task(id.task).cloned()
        else {
            return;
        };
        let ran = self.cluster.now().seconds_since(attempt.started_at) as f64;
        let amount = self.cluster.view().amount_of(&attempt.allocation);
        self.cpu_seconds += ran * amount.cpus;
        self.gpu_seconds += ran * amount.gpus;
        if ending == Ending::Exited {
            // The work that a preemption threw away counts as waiting.
            let waited = attempt.started_at.seconds_since(self.arrivals[&job].at) as f64;
            self.finished.push(Finished { waited, ran });
        }
        let outcome = Outcome {
            exit: Some(Exit::Code(0)),
            ..Outcome::unmeasured(id, ending)
        };
        for share in attempt.allocation {
            self.tell(share.node, NodeEvent::Ended(outcome.clone()));
        }
    }

    fn figures(mut self, lab: &Lab, tasks: u64, span_seconds: f64) -> Figures {
        self.finished.sort_by(|a, b| a.waited.total_cmp(&b.waited));
        let count = self.finished.len();
        let mean = |figure: fn(&Finished) -> f64| {
            self.finished
                .iter()
                .map(figure)
                .fold(0.0, |sum, one| sum + one)
                / count.max(1) as f64
        };
        let wait_hours = |position: usize| {
            self.finished
                .get(position)
                .map_or(0.0, |task| task.waited / 3600.0)
        };
        let inventories = || lab.nodes.iter().map(|(_, inventory)| inventory);
        let cpus: f64 = inventories()
            .map(|inventory| f64::from(inventory.cpus))
            .sum();
        let gpus = inventories().flat_map(Inventory::supported_gpus).count() as f64;
        Figures {
            jobs: count as u64,
            dropped: tasks - count as u64,
            mean_wait_minutes: mean(|task| task.waited / 60.0),
            mean_bounded_slowdown: mean(|task| {
                ((task.waited + task.ran) / task.ran.max(SHORTEST_RUN_SECONDS)).max(1.0)
            }),
            p99_wait_hours: wait_hours(count * 99 / 100),
            max_wait_hours: wait_hours(count.saturating_sub(1)),
            utilization: self.cpu_seconds / cpus.max(1.0) / span_seconds,
            gpu_utilization: (gpus > 0.0).then(|| self.gpu_seconds / gpus / span_seconds),
        }
    }
}
