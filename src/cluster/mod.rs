//! The state machine and its policy: events in, changes and orders out. Nothing here reads a clock, file, socket or
//! database, so all of it runs under simulation.

mod activity;
mod alternatives;
mod attempts;
mod avoidance;
mod books;
mod control;
mod dependencies;
mod explain;
mod feasibility;
mod forecast;
mod health;
mod idle;
mod needs;
mod nodes;
mod outline;
mod outlook;
mod placement;
mod queue;
mod quotas;
mod rank;
mod requeue;
mod reservations;
mod room;
mod schedule;
mod signals;
mod step_layout;
mod steps;
mod storage;
mod submit;
mod tasks;
mod timeline;
mod update;
mod victims;
mod why;

pub use activity::LiveUse;
pub use control::{Action, Selection};
pub use explain::{Explainer, KnownReasons};
pub use nodes::NodeState;
pub use steps::{Attended, NewStep};
pub use submit::{Forecast, Submission, split_notice};
pub use update::Updated;

use crate::model::{
    AttemptId, Change, Control, Job, JobId, Reservation, Settings, StoredState, Task, TaskId, Time,
};
use std::collections::{BTreeMap, BTreeSet};

/// While jobs wait, time alone can let one start: predictions run out, waits grow long and budgets are renewed.
const SECONDS_BETWEEN_PLANS: u64 = 60;

/// Something to tell a node, once the changes that led to it are committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub node: String,
    pub attempt: AttemptId,
    pub kind: OrderKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderKind {
    Launch,
    Control(Control),
    /// The outcome is on disk, so the node may forget it.
    Acknowledge,
}

pub struct Cluster {
    settings: Settings,
    now: Time,
    last_id: TaskId,
    /// Unfinished work, and what has finished since the last [`Cluster::take_changes`].
    jobs: BTreeMap<JobId, Box<Job>>,
    recent_resources: crate::model::RecentResources,
    job_counts: BTreeMap<String, usize>,
    tasks: BTreeMap<TaskId, Box<Task>>,
    tasks_by_job: BTreeSet<(JobId, TaskId)>,
    needing_a_client: BTreeSet<TaskId>,
    steps: steps::Steps,
    nodes: BTreeMap<String, NodeState>,
    queue: queue::Queue,
    books: books::Books,
    reservations: BTreeMap<String, Reservation>,
    surveys: BTreeMap<String, crate::model::Survey>,
    planned_at: Time,
    /// Tasks that others are yielding to. They go first, or a change of order meanwhile would waste the sacrifice.
    heirs: Vec<TaskId>,
    restored_at: Option<Time>,
    spells: activity::Spells,
    idlers: idle::Idlers,
    waiting: dependencies::Waiting,
    /// When a pending task needs another look.
    timers: BTreeMap<TaskId, Time>,
    timers_in_order: BTreeSet<(Time, TaskId)>,
    /// Something has happened that may let a task start.
    may_schedule: bool,
    changed_jobs: BTreeSet<JobId>,
    changed_tasks: BTreeSet<TaskId>,
    changes: Vec<Change>,
    orders: Vec<Order>,
}

impl Cluster {
    /// Every node counts as silent until its worker connects.
    pub fn restore(settings: Settings, snapshot: StoredState, now: Time) -> Cluster {
        let mut cluster = Cluster {
            settings,
            now,
            last_id: snapshot.last_id,
            jobs: BTreeMap::new(),
            recent_resources: Default::default(),
            job_counts: BTreeMap::new(),
            tasks: BTreeMap::new(),
            tasks_by_job: BTreeSet::new(),
            needing_a_client: BTreeSet::new(),
            steps: snapshot
                .steps
                .into_iter()
                .filter_map(|step| Some(((step.attempt, step.number?), step)))
                .collect(),
            nodes: snapshot
                .nodes
                .into_iter()
                .map(|node| (node.name.clone(), NodeState::new(node, now)))
                .collect(),
            queue: queue::Queue::default(),
            books: books::Books::default(),
            reservations: snapshot
                .reservations
                .into_iter()
                .map(|one| (one.name.clone(), one))
                .collect(),
            surveys: snapshot.surveys,
            planned_at: now,
            heirs: Vec::new(),
            restored_at: snapshot.restored_at,
            spells: Default::default(),
            idlers: Default::default(),
            waiting: dependencies::Waiting::default(),
            timers: BTreeMap::new(),
            timers_in_order: BTreeSet::new(),
            may_schedule: true,
            changed_jobs: BTreeSet::new(),
            changed_tasks: BTreeSet::new(),
            changes: Vec::new(),
            orders: Vec::new(),
        };
        for (payer, ledger) in snapshot.ledgers {
            *cluster.books.ledger_mut(payer) = ledger;
        }
        for job in snapshot.jobs {
            cluster.insert_job(job);
        }
        for task in snapshot.tasks {
            cluster.insert_task(task);
        }
        cluster
    }

    /// What [`Cluster::restore`] would need. Meaningful right after [`Cluster::take_changes`].
    pub fn snapshot(&self) -> StoredState {
        StoredState {
            last_id: self.last_id,
            nodes: self
                .nodes
                .values()
                .map(|state| state.node.clone())
                .collect(),
            jobs: self.jobs.values().map(|job| Job::clone(job)).collect(),
            tasks: self.tasks.values().map(|task| Task::clone(task)).collect(),
            steps: self.steps.values().cloned().collect(),
            restored_at: self.restored_at,
            ledgers: self
                .books
                .ledgers()
                .map(|(payer, ledger)| (payer, ledger.clone()))
                .collect(),
            reservations: self.reservations.values().cloned().collect(),
            surveys: self.surveys.clone(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id).map(Box::as_ref)
    }

    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.tasks.get(&id).map(Box::as_ref)
    }

    /// Moves the clock, and does what has fallen due.
    pub fn advance(&mut self, now: Time) {
        self.now = now;
        let due: Vec<TaskId> = self
            .timers_in_order
            .range(..=(now, TaskId::MAX))
            .map(|&(_, task)| task)
            .collect();
        for task in due {
            self.wake(task);
        }
        self.give_up_on_silent_nodes();
        self.end_pauses();
        self.end_reservations();
        self.may_schedule |= self.next_plan().is_some_and(|due| due <= now);
    }

    fn next_plan(&self) -> Option<Time> {
        (!self.queue.is_empty()).then(|| self.planned_at.plus_seconds(SECONDS_BETWEEN_PLANS))
    }

    /// Running jobs keep what they have.
    pub fn reconfigure(&mut self, settings: Settings) {
        self.settings = settings;
        self.may_schedule = true;
        for state in self.nodes.values_mut() {
            state.check_mounts(&self.settings);
        }
    }

    /// When [`Cluster::advance`] next has something to do.
    pub fn next_timer(&self) -> Option<Time> {
        let nodes = self
            .nodes
            .values()
            .flat_map(|node| [node.give_up_at(&self.settings), node.launches.paused_until])
            .flatten();
        let others = self
            .reservations()
            .map(|one| one.until)
            .chain(self.next_plan())
            .chain(self.may_schedule.then_some(self.now));
        nodes
            .chain(others)
            .chain(self.timers_in_order.first().map(|&(time, _)| time))
            .min()
    }

    /// What the store must write. Finished work leaves memory here, so from now on it is looked for in the archive.
    pub fn take_changes(&mut self) -> Vec<Change> {
        self.settle_dependencies();
        let jobs = std::mem::take(&mut self.changed_jobs);
        let mut changes: Vec<Change> = jobs
            .iter()
            .map(|id| Change::Job(Job::clone(&self.jobs[id])))
            .collect();
        for id in std::mem::take(&mut self.changed_tasks) {
            let task = self.tasks[&id].clone();
            if task.state.is_final() {
                self.tasks.remove(&id);
                self.tasks_by_job.remove(&(task.job, id));
            }
            changes.push(Change::Task {
                own_request: task.request != self.jobs[&task.job].first_request,
                task,
            });
        }
        for id in jobs {
            if self.jobs[&id].ended_at.is_some() {
                self.remove_job(id);
            }
        }
        for payer in std::mem::take(&mut self.books.changed) {
            changes.extend(
                self.books
                    .ledger(&payer)
                    .cloned()
                    .map(|ledger| Change::Ledger(payer, ledger)),
            );
        }
        changes.append(&mut self.changes);
        changes
    }

    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.orders)
    }

    fn order(&mut self, node: &str, attempt: AttemptId, kind: OrderKind) {
        self.orders.push(Order {
            node: node.to_string(),
            attempt,
            kind,
        });
    }
}
