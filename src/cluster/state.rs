//! The cluster's state, and the only ways in which a job or a task can change.
//!
//! Several indexes follow from the tasks: the queue, the running tasks, the bookings on nodes, timers and dependents.
//! They are private to this file, which takes a task out of all of them before a change and puts it back afterwards.
//! The tables that the rules may use directly keep their own invariants.

use super::{
    order::{Order, OrderKind},
    rejection::Rejection,
    tables::{
        Awaited, Clients, DependencyEvent, Dependents, IdleNotices, Nodes, OutsideUse, Passes,
        Reservations, Steps, Surveys, Tasks, TemporaryRules, Timers, progress,
    },
};
use crate::{
    model::{
        Actor, Area, ArrayFailures, Attempt, AttemptId, CapacitySpell, Change, Control, Event,
        EventKind, IndexSet, Job, JobId, NodeState, Request, Reservation, Settings, State,
        StateCounts, StoredState, Survey, Task, TaskId, TermStatus, Time,
    },
    scheduler::{
        BlockedTimes, ClusterView, Namesakes, Queue, RemoteTasks, RunningTasks, UsageLedger,
    },
};
use std::{collections::BTreeSet, sync::Arc};

/// A copy takes constant time, and shares its memory with the original until that changes.
#[derive(Clone)]
pub struct Cluster {
    settings: Arc<Settings>,
    now: Time,
    restored_at: Option<Time>,
    tasks: Tasks,
    indexes: TaskIndexes,
    changes: Vec<Change>,
    orders: Vec<Order>,

    pub(super) nodes: Nodes,
    pub(super) steps: Steps,
    pub(super) usage: UsageLedger,
    pub(super) reservations: Reservations,
    pub(super) temporary_rules: TemporaryRules,
    pub(super) blocked_times: Arc<BlockedTimes>,
    pub(super) surveys: Surveys,
    pub(super) passes: Passes,
    pub(super) clients: Clients,
    pub(super) idle_notices: IdleNotices,
    pub(super) outside_use: OutsideUse,
    /// Since the last that was stored.
    pub(super) capacity: CapacitySpell,
}

#[derive(Clone, Default)]
struct TaskIndexes {
    queue: Queue,
    running: RunningTasks,
    remote: RemoteTasks,
    timers: Timers,
    time_warnings: Timers,
    dependents: Dependents,
    namesakes: Namesakes,
}

/// Starting, and handing over what must be stored and sent.
impl Cluster {
    /// Every node counts as silent until its worker connects.
    pub fn restore(settings: Settings, stored: StoredState, now: Time) -> Cluster {
        let mut cluster = Cluster {
            settings: settings.into(),
            now,
            restored_at: stored.restored_at,
            tasks: Tasks::starting_after(stored.last_id),
            indexes: TaskIndexes::default(),
            changes: Vec::new(),
            orders: Vec::new(),
            nodes: Nodes::restore(stored.nodes, now),
            steps: Steps::restore(stored.steps),
            usage: UsageLedger::restore(stored.ledgers),
            reservations: Reservations::restore(stored.reservations),
            temporary_rules: TemporaryRules::restore(stored.temporary_rules),
            blocked_times: BlockedTimes::none_before(now).into(),
            surveys: Surveys::restore(stored.surveys),
            passes: Passes::new(now),
            clients: Clients::default(),
            idle_notices: IdleNotices::default(),
            outside_use: OutsideUse::default(),
            capacity: CapacitySpell::starting_at(now),
        };
        for job in stored.jobs {
            cluster.load_job(job);
        }
        for task in stored.tasks {
            cluster.load_task(task);
        }
        cluster
    }

    /// What [`Cluster::restore`] would need. Right after [`Cluster::take_changes`], it equals what the store has.
    pub fn stored_state(&self) -> StoredState {
        StoredState {
            last_id: self.tasks.last_id(),
            restored_at: self.restored_at,
            nodes: self.nodes().map(|state| state.node.clone()).collect(),
            jobs: self
                .tasks
                .jobs()
                .values()
                .map(|job| Job::clone(job))
                .collect(),
            tasks: self
                .tasks
                .tasks()
                .values()
                .map(|task| Task::clone(task))
                .collect(),
            steps: self.steps.iter().map(|(_, step)| step.clone()).collect(),
            ledgers: self
                .usage
                .ledgers()
                .map(|(payer, ledger)| (payer, ledger.clone()))
                .collect(),
            reservations: self.reservations().cloned().collect(),
            temporary_rules: self.temporary_rules.map().values().cloned().collect(),
            surveys: self.surveys.by_path().clone(),
        }
    }

    /// What the store must write. Finished work leaves memory here, so from now on it is looked for in the archive.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let mut changes = self.tasks.take_changes();
        changes.extend(self.nodes.take_changes());
        changes.extend(self.steps.take_changes());
        changes.extend(self.usage.take_changes());
        changes.extend(self.reservations.take_changes());
        changes.extend(self.temporary_rules.take_changes());
        changes.extend(self.surveys.take_changes());
        changes.extend(std::mem::take(&mut self.changes));
        changes
    }

    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.orders)
    }
}

/// Looking.
impl Cluster {
    pub fn view(&self) -> ClusterView<'_> {
        ClusterView {
            settings: &self.settings,
            now: self.now,
            jobs: self.tasks.jobs(),
            tasks: self.tasks.tasks(),
            nodes: self.nodes.map(),
            queue: &self.indexes.queue,
            running: &self.indexes.running,
            remote: &self.indexes.remote,
            usage: &self.usage,
            namesakes: &self.indexes.namesakes,
            reservations: self.reservations.by_name(),
            temporary_rules: self.temporary_rules.map(),
            blocked_times: &self.blocked_times,
            surveys: self.surveys.by_path(),
            preemptors: self.passes.preemptors(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.tasks.jobs().get(&id).map(Arc::as_ref)
    }

    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.tasks.tasks().get(&id).map(Arc::as_ref)
    }

    /// The job's tasks that are in memory, or with `indices` those that have one of them.
    pub fn tasks_of<'a>(
        &'a self,
        job: JobId,
        indices: Option<&'a IndexSet>,
    ) -> impl Iterator<Item = &'a Task> {
        self.tasks
            .of_job(job)
            .filter(move |task| task.job == job && task.is_among(indices))
    }

    /// The task's attempt, if it has one and is in memory.
    pub fn attempt(&self, task: TaskId) -> Option<&Attempt> {
        self.task(task)?.attempt.as_deref()
    }

    /// A task that runs and is not ending, if the actor may control it.
    pub fn running_task(
        &self,
        actor: &Actor,
        id: TaskId,
    ) -> Result<(&Job, &Task, &Attempt), Rejection> {
        let task = self.task(id).ok_or(Rejection::EndedOrEnding(id))?;
        let job = self.view().job_of(task);
        if !actor.may_control(&job.user) {
            return Err(Rejection::NotOwner {
                job: id.into(),
                owner: job.user.clone(),
            });
        }
        if task.forwarded().is_some() {
            return Err(Rejection::on_other_cluster(task));
        }
        match (task.state, &task.attempt) {
            (State::Running, Some(attempt)) => Ok((job, task, attempt)),
            (State::Pending, _) => Err(Rejection::NotRunningYet(id.into())),
            _ => Err(Rejection::EndedOrEnding(id)),
        }
    }

    pub fn unfinished_jobs_of(&self, user: &str) -> usize {
        self.tasks.job_count_of(user)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &NodeState> {
        self.nodes.iter()
    }

    pub fn node(&self, name: &str) -> Result<&NodeState, Rejection> {
        self.nodes
            .get(name)
            .ok_or_else(|| Rejection::NoSuchNode(name.to_string()))
    }

    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.reservations.by_name().values()
    }

    pub fn survey(&self, area: &Area) -> Option<&Survey> {
        self.surveys.by_path().get(&area.path)
    }

    /// For a task that is known to be in memory.
    pub(super) fn known_task(&self, id: TaskId) -> &Task {
        &self.tasks.tasks()[&id]
    }

    pub(super) fn next_id(&self) -> JobId {
        self.tasks.last_id() + 1
    }

    /// When the head was last restored from a backup.
    pub(super) fn restored_at(&self) -> Option<Time> {
        self.restored_at
    }

    pub(super) fn timers(&self) -> &Timers {
        &self.indexes.timers
    }

    pub(super) fn next_time_warning(&self) -> Option<Time> {
        self.indexes.time_warnings.next()
    }

    pub(super) fn dependents(&self) -> &Dependents {
        &self.indexes.dependents
    }
}

/// Changing jobs and tasks.
impl Cluster {
    /// For a new job, which has [`Cluster::next_id`].
    pub(super) fn add_job(&mut self, job: Job) {
        let id = job.id;
        self.indexes.namesakes.insert(&job);
        self.tasks.add_job(job);
        self.index(id);
    }

    /// Brings a stored job into memory, unless it is there.
    pub(super) fn load_job(&mut self, job: Job) {
        if self.job(job.id).is_none() {
            if job.ended_at.is_none() {
                self.indexes.namesakes.insert(&job);
            }
            self.tasks.load_job(job);
        }
    }

    /// Brings a stored task into memory. Its job must be there.
    pub(super) fn load_task(&mut self, task: Task) {
        let id = task.id;
        self.tasks.load_task(task);
        self.index(id);
    }

    pub(super) fn set_job_request(&mut self, job: &Job, request: Arc<Request>) {
        let updated = Job {
            request: request.clone(),
            ..job.clone()
        };
        self.tasks.set_job_request(job.id, request);
        if updated.request.name != job.request.name {
            self.indexes.namesakes.remove(job);
            self.indexes.namesakes.insert(&updated);
            self.indexes.review_namesakes(job);
            self.indexes.review_namesakes(&updated);
        }
    }

    pub(super) fn set_array_failures(&mut self, id: JobId, failures: Option<Box<ArrayFailures>>) {
        let Some(job) = self.job(id).filter(|job| job.failures != failures) else {
            return;
        };
        let bearing_on_queue = |failures: &Option<Box<ArrayFailures>>| {
            let failures = failures.as_ref()?;
            let places = failures.avoided().into_iter().map(|streak| streak.place);
            Some((failures.review_at?, failures.trial, Vec::from_iter(places)))
        };
        let changes_queue = bearing_on_queue(&job.failures) != bearing_on_queue(&failures);
        self.tasks.set_array_failures(id, failures);
        if changes_queue {
            let tasks = self.tasks_of(id, None);
            let pending = tasks.filter(|task| task.state == State::Pending);
            for task in Vec::from_iter(pending.map(|task| task.id)) {
                self.unindex(task);
                self.index(task);
            }
            self.passes.request();
        }
    }

    pub(super) fn edit_task(&mut self, id: TaskId, change: impl FnOnce(&mut Task)) {
        let Some(task) = self.task(id) else { return };
        let state_before = task.state;
        let counts_before = self.view().job_of(task).counts.clone();
        let now = self.now;
        let is_kept_back = |task: &Task| {
            task.state == State::Pending && task.eligible_at().is_none_or(|at| at > now)
        };
        let was_kept_back = is_kept_back(task);
        self.unindex(id);
        self.tasks.edit_task(id, |task| {
            change(task);
            // Time spent behind a hold, a begin time or a dependency is no claim to go first.
            if was_kept_back && task.state == State::Pending && !is_kept_back(task) {
                task.queued_at = now;
            }
        });
        self.index(id);
        let task = &self.tasks.tasks()[&id];
        if task.state != state_before {
            self.indexes
                .note_new_state(task, &self.tasks.jobs()[&task.job], &counts_before);
        }
        self.passes.request();
    }

    /// For the terms at these positions, which all wait for the same. While the dependency as a whole stands as it did,
    /// neither the task's row nor its other terms are touched.
    pub(super) fn set_term_statuses(
        &mut self,
        id: TaskId,
        (job, awaited): (JobId, Awaited),
        statuses: &[(usize, TermStatus)],
    ) {
        let task = self.known_task(id);
        let Some(mut dependency) = task.dependency.clone().filter(|_| !statuses.is_empty()) else {
            return;
        };
        let before = dependency.status();
        for &(position, status) in statuses {
            dependency.terms[position].status = status;
        }
        if dependency.status() != before {
            return self.edit_task(id, |task| task.dependency = Some(dependency));
        }
        self.tasks.set_term_statuses(id, statuses);
        self.indexes
            .dependents
            .review(&self.tasks.tasks()[&id], job, awaited);
    }

    pub(super) fn edit_attempt(&mut self, id: TaskId, change: impl FnOnce(&mut Attempt)) {
        self.edit_task(id, |task| {
            if let Some(attempt) = &mut task.attempt {
                change(attempt);
            }
        });
    }

    /// Gives those of `wanted` that the task has a task of their own, and returns its id. `None` if it has none of them.
    pub(super) fn split_off(&mut self, id: TaskId, wanted: Option<&IndexSet>) -> Option<TaskId> {
        let task = self.task(id)?;
        let Some(wanted) = wanted else {
            return Some(id);
        };
        let part = task.indices.as_ref()?.intersection(wanted);
        if part.is_empty() {
            return None;
        }
        if part.len() == task.count() {
            return Some(id);
        }
        let split = Task {
            indices: Some(part.clone()),
            ..task.clone()
        };
        self.edit_task(id, |task| {
            if let Some(indices) = &mut task.indices {
                indices.remove_all(&part);
            }
        });
        let split_id = self.tasks.add_split_task(split);
        self.index(split_id);
        Some(split_id)
    }

    fn index(&mut self, id: TaskId) {
        let task = &self.tasks.tasks()[&id];
        if let Some((attempt, _)) = task.forwarded() {
            self.nodes.book(attempt);
            self.indexes.remote.add_forwarded(task);
        } else if let Some(attempt) = task.running_attempt() {
            let running = self.view().as_running(
                task,
                &attempt.partition,
                &attempt.allocation,
                attempt.started_at,
            );
            self.nodes.book(attempt);
            self.usage.note_start(&running);
            self.indexes.running.insert(running);
        }
        self.clients.insert(task);
        if let Some(at) = task.time_warning_at().filter(|&at| at > self.now) {
            self.indexes.time_warnings.set(id, at);
        }
        // A job that it depends on may be requeued while it runs, and then it may be too.
        if !task.state.is_final() {
            self.indexes.dependents.insert(task);
        }
        if task.state == State::Pending && task.attempt.is_none() {
            self.indexes
                .insert_pending(task, &self.tasks.jobs()[&task.job], self.now);
        }
    }

    fn unindex(&mut self, id: TaskId) {
        let task = &self.tasks.tasks()[&id];
        if let Some(attempt) = task.running_attempt() {
            self.nodes.unbook(attempt);
            self.indexes.running.remove(id);
        }
        self.indexes.remote.remove(task);
        self.clients.remove(id);
        self.indexes.dependents.remove(task);
        self.indexes.queue.remove(id);
        self.indexes.timers.clear(id);
        self.indexes.time_warnings.clear(id);
    }
}

/// The clock, the settings, and output.
impl Cluster {
    pub(super) fn set_now(&mut self, now: Time) {
        self.now = now;
    }

    pub(super) fn set_settings(&mut self, settings: Settings) {
        self.settings = settings.into();
        let names: Vec<String> = self.nodes.map().keys().cloned().collect();
        for name in names {
            self.check_areas(&name);
        }
        self.passes.request();
    }

    pub(super) fn check_areas(&mut self, node: &str) {
        if self.nodes.check_areas(node, &self.settings) {
            self.passes.request();
        }
    }

    /// Moves a running task's use into the ledgers, just before it gives up its allocation.
    pub(super) fn charge_usage(&mut self, id: TaskId, ended_at: Time, state: State) {
        if let Some(running) = self.indexes.running.get(id) {
            self.usage
                .charge(running, ended_at, &self.settings, self.now);
            self.usage.note_run(
                running,
                &self.tasks.tasks()[&id].request.name,
                ended_at,
                state,
            );
        }
    }

    pub(super) fn take_due_time_warnings(&mut self) -> Vec<TaskId> {
        let due = self.indexes.time_warnings.due(self.now);
        for &id in &due {
            self.indexes.time_warnings.clear(id);
        }
        due
    }

    pub(super) fn push_dependency_event(&mut self, event: DependencyEvent) {
        self.indexes.dependents.push_event(event);
    }

    pub(super) fn next_dependency_event(&mut self) -> Option<DependencyEvent> {
        self.indexes.dependents.next_event()
    }

    /// For what is stored and not kept in memory.
    pub(super) fn record(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub(super) fn log(&mut self, id: TaskId, by: Option<&str>, kind: EventKind) {
        let Some(task) = self.task(id) else { return };
        let label = task.label().to_string();
        let event = Event {
            at: self.now,
            job: task.job,
            task: id,
            label,
            by: by.map(String::from),
            kind,
        };
        self.record(Change::Event(event));
    }

    /// For what concerns a whole array, and came to light through one of its tasks.
    pub(super) fn log_for_job(&mut self, job: JobId, task: TaskId, kind: EventKind) {
        self.record(Change::Event(Event {
            at: self.now,
            job,
            task,
            label: job.to_string(),
            by: None,
            kind,
        }));
    }

    pub(super) fn order(&mut self, node: &str, kind: OrderKind) {
        self.orders.push(Order {
            node: node.to_string(),
            kind,
        });
    }

    pub(super) fn tell_node(&mut self, node: &str, attempt: AttemptId, control: Control) {
        self.order(node, OrderKind::Control(attempt, control));
    }

    /// Tells each node that still holds a share of the task's attempt.
    pub(super) fn tell_nodes(&mut self, id: TaskId, control: &Control) {
        let Some(attempt) = &self.tasks.tasks()[&id].attempt else {
            return;
        };
        for share in attempt.allocation.iter().filter(|share| !share.released) {
            self.orders.push(Order {
                node: share.node.clone(),
                kind: OrderKind::Control(attempt.id, control.clone()),
            });
        }
    }

    pub(super) fn drop_orders(&mut self, is_dropped: impl Fn(&Order) -> bool) {
        self.orders.retain(|order| !is_dropped(order));
    }
}

impl TaskIndexes {
    fn insert_pending(&mut self, task: &Task, job: &Job, now: Time) {
        let eligible_at = task.eligible_at();
        if let Some(since) = eligible_at
            && since <= now
        {
            let since = since.max(task.queued_at);
            self.remote.add_candidate(task, since);
            if task.request.only_cluster().is_none() {
                self.queue.insert(task, job, since, now);
            }
        }
        let changes = task
            .avoided
            .iter()
            .filter_map(|avoided| avoided.until)
            .chain(eligible_at);
        if let Some(time) = changes
            .filter(|&time| time > now)
            .chain(job.failures.as_ref().and_then(|all| all.review_at))
            .chain(task.latest_start())
            .min()
        {
            self.timers.set(task.id, time);
        }
    }

    /// Queues what the task's new state means for those who wait for it or for its name.
    fn note_new_state(&mut self, task: &Task, job: &Job, counts_before: &StateCounts) {
        if progress(counts_before) != progress(&job.counts) {
            self.dependents
                .push_event(DependencyEvent::JobProgressed(job.id, job.counts.clone()));
        }
        if let Some(indices) = &task.indices {
            self.dependents.push_event(DependencyEvent::IndicesChanged(
                job.id,
                indices.clone(),
                task.state,
            ));
        }
        if job.ended_at.is_some() {
            self.namesakes.remove(job);
        } else if counts_before.summary().is_final() {
            self.namesakes.insert(job);
        }
        if job.ended_at.is_some() || task.state == State::Pending || task.is_singleton() {
            self.review_namesakes(job);
        }
        if task.state == State::Pending && task.dependency.is_some() {
            self.dependents
                .push_event(DependencyEvent::Requeued(task.id));
        }
    }

    /// Only the first of a name is ever free to start, and a newcomer can only make it the second.
    fn review_namesakes(&mut self, job: &Job) {
        let concerned: BTreeSet<JobId> = self.namesakes.of(job).take(2).chain([job.id]).collect();
        for id in concerned {
            self.dependents
                .push_event(DependencyEvent::NamesakesChanged(id));
        }
    }
}
