//! Replaying a workload through the real scheduler, on a virtual clock.

pub mod history;
pub mod swf;

use crate::{
    cluster::{Cluster, OrderKind, Submission},
    model::{
        Actor, Archive, AttemptId, Capability, Control, Ending, Exit, IndexSet, Inventory, Job,
        JobId, NodeReport, Outcome, Period, Refusal, Request, Settings, State, StoredState, Task,
        TaskId, Time,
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

/// Replayed jobs depend on no others.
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
}

struct Replay<'a> {
    cluster: Cluster,
    arrivals: HashMap<JobId, &'a Arrival>,
    endings: BTreeSet<(Time, AttemptId)>,
    /// The wait and the run of each finished task, in seconds.
    finished: Vec<(f64, f64)>,
    cpu_seconds: f64,
    gpu_seconds: f64,
}

/// `workload` is in order of arrival. All events of one moment come before one round of scheduling.
pub fn replay(lab: &Lab, workload: &[Arrival]) -> Figures {
    let began = workload.first().map(|first| first.at).unwrap_or_default();
    let mut cluster = Cluster::restore(lab.settings.clone(), StoredState::default(), began);
    for (name, inventory) in lab.nodes.clone() {
        let (observation, incarnation, live, ended) = Default::default();
        cluster.reconcile(
            &name,
            NodeReport {
                inventory,
                observation,
                incarnation,
                live,
                ended,
                capabilities: Capability::ALL.into(),
            },
            |_| true,
        );
    }
    let (arrivals, endings, finished) = Default::default();
    let mut replay = Replay {
        cluster,
        arrivals,
        endings,
        finished,
        cpu_seconds: 0.0,
        gpu_seconds: 0.0,
    };
    let mut coming = workload.iter().peekable();
    let mut last_end = began;
    let mut idle_days = 0;
    loop {
        let next_end = replay.endings.first().map(|&(at, _)| at);
        // Budgets are renewed at midnight.
        let waits = idle_days < IDLE_DAYS
            && replay.cluster.next_timer().is_some()
            && replay.cluster.settings().has_budgets();
        let midnight = waits.then(|| Period::Day.around(replay.cluster.now()).1);
        let Some(now) = [next_end, coming.peek().map(|next| next.at), midnight]
            .into_iter()
            .flatten()
            .min()
        else {
            break;
        };
        idle_days = if next_end.is_some() || coming.peek().is_some() {
            0
        } else {
            idle_days + 1
        };
        replay.cluster.advance(now);
        while let Some(&(_, attempt)) = replay.endings.first().filter(|(at, _)| *at <= now) {
            replay.endings.pop_first();
            replay.end(attempt, Ending::Exited);
            last_end = now;
        }
        while let Some(arrival) = coming.next_if(|next| next.at <= now) {
            let submission = Submission {
                request: arrival.request.clone(),
                script: String::new(),
                environment: None,
            };
            let actor = Actor {
                user: arrival.user.clone(),
                admin: true,
            };
            replay.arrivals.extend(
                replay
                    .cluster
                    .submit(&actor, submission, &NoArchive)
                    .map(|id| (id, arrival)),
            );
        }
        replay.settle();
    }
    let tasks = workload
        .iter()
        .map(|arrival| arrival.seconds.len() as u64)
        .sum();
    replay.figures(lab, tasks, last_end.seconds_since(began).max(1) as f64)
}

impl Replay<'_> {
    fn settle(&mut self) {
        let mut may_have_room = true;
        while std::mem::take(&mut may_have_room) {
            self.cluster.schedule();
            for order in self.cluster.take_orders() {
                let end = self.end_of(order.attempt).map(|at| (at, order.attempt));
                match (order.kind, end) {
                    (OrderKind::Launch, Some(end)) => _ = self.endings.insert(end),
                    (OrderKind::Control(Control::Stop), Some(end)) if self.endings.remove(&end) => {
                        self.end(order.attempt, Ending::Stopped);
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
        let Some((job, attempt)) = self
            .cluster
            .task(id.task)
            .and_then(|task| Some((task.job, task.attempt.clone()?)))
        else {
            return;
        };
        let ran = self.cluster.now().seconds_since(attempt.started_at) as f64;
        let (cpus, gpus) = self.cluster.size_of(&attempt.allocation);
        self.cpu_seconds = self.cpu_seconds + ran * cpus;
        self.gpu_seconds = self.gpu_seconds + ran * gpus;
        if ending == Ending::Exited {
            // The work that a preemption threw away counts as waiting.
            self.finished.push((
                attempt.started_at.seconds_since(self.arrivals[&job].at) as f64,
                ran,
            ));
        }
        let outcome = Outcome {
            exit: Some(Exit::Code(0)),
            ..Outcome::unmeasured(id, ending)
        };
        for share in attempt.allocation.iter() {
            self.cluster.record_outcome(&share.node, &outcome);
        }
    }

    fn figures(mut self, lab: &Lab, tasks: u64, span_seconds: f64) -> Figures {
        self.finished.sort_by(|a, b| a.0.total_cmp(&b.0));
        let all = &self.finished;
        let count = self.finished.len();
        let mean = |of: fn(&(f64, f64)) -> f64| {
            all.iter().map(of).fold(0.0, |sum, one| sum + one) / count.max(1) as f64
        };
        let wait_hours = |place: usize| all.get(place).map_or(0.0, |(wait, _)| wait / 3600.0);
        let total = |of: fn(&Inventory) -> usize| {
            lab.nodes
                .iter()
                .map(|(_, inventory)| of(inventory))
                .sum::<usize>() as f64
        };
        let cpus = total(|all| all.cpus as usize);
        let gpus = total(|all| all.supported_gpus().count());
        Figures {
            jobs: count as u64,
            dropped: tasks - count as u64,
            mean_wait_minutes: mean(|(wait, _)| wait / 60.0),
            mean_bounded_slowdown: mean(|(wait, ran)| {
                ((wait + ran) / ran.max(SHORTEST_RUN_SECONDS)).max(1.0)
            }),
            p99_wait_hours: wait_hours(count * 99 / 100),
            max_wait_hours: wait_hours(count.saturating_sub(1)),
            utilization: self.cpu_seconds / cpus.max(1.0) / span_seconds,
            gpu_utilization: (gpus > 0.0).then(|| self.gpu_seconds / gpus / span_seconds),
        }
    }
}
