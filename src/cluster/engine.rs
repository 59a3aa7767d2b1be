//! The cluster's entry points. The caller moves the clock, applies commands and lets it schedule. It then commits the
//! changes, and only after that sends the orders.

use super::{
    command::{Applied, Command, NodeEvent, Submission},
    rejection::Rejection,
    rules::{
        attempts, capacity, clients, control, dependencies, forwarding, nodes, observations,
        outcomes, reconcile, reservations, steps, storage, submit, tasks, temporary_rules, update,
        warnings,
    },
    state::Cluster,
};
use crate::{
    model::{Actor, Archive, Cause, Job, Stop, StopKind, Time},
    scheduler::{self, Decision},
};

/// Over all the plans of one short pass.
const NODES_IN_A_SHORT_PASS: usize = 800;

impl Cluster {
    /// `archive` must have every change that has been taken from the cluster.
    pub fn apply(&mut self, command: Command, archive: &dyn Archive) -> Result<Applied, Rejection> {
        let mut applied = Applied::default();
        match command {
            Command::Submit { actor, submission } => {
                applied.job = Some(submit::submit(self, &actor, *submission, archive)?);
            }
            Command::Control {
                actor,
                selector,
                states,
                action,
            } => {
                applied.tasks =
                    control::control(self, &actor, &selector, &states, action, archive)?;
            }
            Command::Update {
                actor,
                selector,
                edit,
                summary,
            } => {
                applied = update::update(self, &actor, &selector, &edit, &summary, archive)?;
            }
            Command::StartStep { actor, step } => {
                applied.step = Some(steps::start(self, &actor, step, archive)?)
            }
            Command::SignalStep {
                actor,
                task,
                number,
                signal,
            } => steps::signal(self, &actor, task, number, signal)?,
            Command::CancelStep {
                actor,
                task,
                number,
            } => steps::cancel(self, &actor, task, number)?,
            Command::Finish { actor, task, exit } => steps::finish_job(self, &actor, task, exit)?,
            Command::CheckClients { seen, elapsed_ms } => clients::check(self, &seen, elapsed_ms),
            Command::Node { name, event } => self.apply_node_event(&name, event, archive)?,
            Command::SetService {
                node,
                gpu,
                service,
                by,
                reason,
            } => {
                nodes::set_service(self, &node, gpu, service, by, reason)?;
            }
            Command::RemoveNode(name) => nodes::remove(self, &name)?,
            Command::Reserve(reservation) => reservations::reserve(self, reservation)?,
            Command::Unreserve(name) => {
                applied.reservation = Some(reservations::unreserve(self, &name)?)
            }
            Command::SetTemporaryRule(rule) => temporary_rules::set(self, rule)?,
            Command::EndTemporaryRule { user, kind } => {
                applied.rule = Some(temporary_rules::end(self, &user, kind)?)
            }
            Command::Reconfigure(settings) => nodes::reconfigure(self, *settings),
            Command::RecordAreaUsage {
                area,
                users,
                unreadable_folders,
                stalled_folders,
            } => {
                storage::record_usage(self, &area, users, unreadable_folders, stalled_folders);
            }
            Command::SetPurgeNotice { path, user, notice } => {
                storage::set_purge_notice(self, path, user, notice)
            }
        }
        dependencies::settle(self);
        Ok(applied)
    }

    fn apply_node_event(
        &mut self,
        node: &str,
        event: NodeEvent,
        archive: &dyn Archive,
    ) -> Result<(), Rejection> {
        match event {
            NodeEvent::Connected(report, steps) => {
                reconcile::reconcile(self, node, *report, &steps, archive)?
            }
            NodeEvent::Disconnected => nodes::note_silence(self, node),
            NodeEvent::Ending(outcome) => outcomes::record_ending(self, node, &outcome),
            NodeEvent::Ended(outcome) => outcomes::record_outcome(self, node, &outcome),
            NodeEvent::StepEnded(outcome) => steps::record_outcome(self, node, &outcome),
            NodeEvent::Inventory(inventory) => nodes::set_inventory(self, node, inventory),
            NodeEvent::Observation(observation) => observations::record(self, node, observation),
        }
        Ok(())
    }

    /// The job that a submission would make. It changes nothing.
    pub fn check_submission(
        &self,
        actor: &Actor,
        submission: &Submission,
        archive: &dyn Archive,
    ) -> Result<Job, Rejection> {
        submit::check(self, actor, submission, archive).map(|(job, _)| job)
    }

    /// Moves the clock, and does what has fallen due.
    pub fn advance(&mut self, now: Time) {
        if let Some(blocked) = scheduler::blocked_times_until(self.view(), now) {
            self.blocked_times = blocked.into();
        }
        capacity::count_until(self, now);
        self.set_now(now);
        warnings::give_those_due(self);
        for task in self.timers().due(now) {
            tasks::wake(self, task);
        }
        nodes::give_up_on_silent(self);
        nodes::end_pauses(self);
        reservations::end_expired(self);
        temporary_rules::end_expired(self);
        if self.next_regular_pass().is_some_and(|due| due <= now) {
            self.passes.request();
        }
        dependencies::settle(self);
    }

    /// When [`Cluster::advance`] or [`Cluster::schedule`] next has something to do.
    pub fn next_timer(&self) -> Option<Time> {
        let timers = [
            self.passes.is_due().then_some(self.now()),
            self.next_regular_pass(),
            self.timers().next(),
            self.next_time_warning(),
            nodes::next_timer(self),
            self.reservations()
                .map(|reservation| reservation.until)
                .min(),
            self.temporary_rules
                .map()
                .values()
                .map(|rule| rule.until)
                .min(),
        ];
        timers.into_iter().flatten().min()
    }

    fn next_regular_pass(&self) -> Option<Time> {
        let regular = (!self.view().queue.is_empty()).then(|| self.passes.next_regular());
        regular.into_iter().chain(self.passes.next_forwarding).min()
    }

    /// Starts all that can start. Says whether a pass was due.
    pub fn schedule(&mut self) -> bool {
        self.run_pass(usize::MAX)
    }

    /// Each start takes a plan, and a plan looks at every node. So that callers and the first launches need not wait for
    /// a long series of starts, this leaves the rest for [`Cluster::next_timer`], which is then due at once.
    pub fn schedule_briefly(&mut self) -> bool {
        let nodes = self.nodes.map().len().max(1);
        self.run_pass((NODES_IN_A_SHORT_PASS / nodes).max(2))
    }

    fn run_pass(&mut self, max_plans: usize) -> bool {
        if !self.passes.is_due() {
            return false;
        }
        for _ in 0..max_plans {
            let Some(decision) = scheduler::decide(self.view()) else {
                self.finish_pass();
                break;
            };
            self.carry_out(decision);
            // A start can be what another job waits for.
            dependencies::settle(self);
        }
        true
    }

    fn finish_pass(&mut self) {
        forwarding::forward_those_due(self);
        self.passes.finish(self.now());
        let is_being_preempted =
            |running: &scheduler::RunningTask| running.preemptible && running.stopping;
        if !self.passes.preemptors().is_empty()
            && !self.view().running.iter().any(is_being_preempted)
        {
            self.passes.clear_preemptors();
        }
    }

    fn carry_out(&mut self, decision: Decision) {
        match decision {
            Decision::Start { task, placement } => {
                self.passes.note_start(task);
                attempts::start(self, task, placement);
                steps::start_kept(self, task);
            }
            Decision::Preempt { victims, for_task } => {
                self.passes.add_preemptor(for_task);
                let cause = Cause::Preempted {
                    for_task: self.view().name_of(for_task),
                };
                for victim in victims {
                    attempts::stop(
                        self,
                        victim,
                        Stop {
                            kind: StopKind::Preempt,
                            cause: cause.clone(),
                            by: None,
                        },
                    );
                }
            }
        }
    }
}
