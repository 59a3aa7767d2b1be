//! What the loop owns, and what a command can do with it inside the open transaction.

use crate::{
    cluster::{self, Applied, Cluster, Order, OrderKind, Rejection},
    explain,
    head::{launch, metrics::Activity, notify::Notifier},
    model::{Control, Refusal, Settings, Time},
    scheduler::{ReasonCache, ReasonFinder},
    store::{self, Store},
    sys, terminal,
    wire::link::ToWorker,
};
use std::{
    collections::HashMap,
    time::{Duration, Instant},
};
use tokio::sync::mpsc::UnboundedSender;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

type Link = UnboundedSender<ToWorker>;

pub struct Core {
    cluster: Cluster,
    store: Store,
    /// By node. Only the loop holds a link's sender, so a connection ends when its link is dropped here.
    pub links: HashMap<String, Link>,
    activity: Activity,
    notifier: Notifier,
    /// For the replies to submissions, so that a flood of like jobs is explained once.
    reasons: ReasonCache,
    /// Set when the open transaction can no longer be committed.
    failure: Option<Refusal>,
    /// Something that listings show is different.
    has_changed: bool,
}

/// The state in which a turn has left things.
pub struct Committed<'a> {
    pub cluster: &'a Cluster,
    pub store: &'a Store,
    pub reasons: ReasonFinder<'a>,
}

/// For commands.
impl Core {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// For reading. It has what earlier commands of this turn have written.
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn apply(&mut self, command: cluster::Command) -> Result<Applied, Rejection> {
        self.cluster.apply(command, &self.store)
    }

    /// For what is not the cluster's, such as tokens. A write that fails takes the whole transaction with it.
    pub fn write<T>(
        &mut self,
        write: impl FnOnce(&Store, Time) -> store::Result<T>,
    ) -> Result<T, Refusal> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        write(&self.store, self.cluster.now())
            .map_err(|error| self.failure.insert(error.into()).clone())
    }

    /// For a change that is not stored, such as a node falling silent.
    pub fn announce_change(&mut self) {
        self.has_changed = true;
    }
}

/// The stages of a turn.
impl Core {
    pub(super) fn new(
        store: Store,
        settings: Settings,
        mut notifier: Notifier,
        activity: Activity,
    ) -> store::Result<Core> {
        let cluster = Cluster::restore(settings, store.stored_state()?, sys::now());
        notifier.restore(&cluster, &store)?;
        Ok(Core {
            cluster,
            store,
            links: HashMap::new(),
            activity,
            notifier,
            reasons: ReasonCache::new(),
            failure: None,
            has_changed: false,
        })
    }

    pub(super) fn next_timer(&self) -> Option<Time> {
        self.cluster
            .next_timer()
            .into_iter()
            .chain(self.notifier.next_timer())
            .min()
    }

    pub(super) fn begin(&mut self) {
        _ = self.write(|store, _| store.begin());
        self.cluster.advance(sys::now());
        self.save();
    }

    /// Writes what the cluster has changed, and the notifications that follow from it.
    pub(super) fn save(&mut self) {
        let changes = self.cluster.take_changes();
        self.has_changed |= !changes.is_empty();
        _ = self.write(|store, _| store.write(&changes));
        self.activity.count(&changes);
        self.notify(|notifier, cluster, store| notifier.note_changes(&changes, cluster, store));
    }

    pub(super) fn schedule(&mut self) {
        let began = Instant::now();
        if self.cluster.schedule_briefly() {
            self.activity.note_pass(began.elapsed());
            self.reasons.clear();
        }
        self.save();
        self.notify(Notifier::check_timers_and_nodes);
    }

    /// Commits, and then sends the cluster's orders.
    pub(super) fn commit(&mut self) -> Result<(), Refusal> {
        let orders = self.cluster.take_orders();
        let messages: Vec<(Link, ToWorker)> = orders
            .into_iter()
            .filter_map(|order| self.message_for(order))
            .collect();
        self.write(|store, _| store.commit())?;
        for (link, message) in messages {
            _ = link.send(message);
        }
        self.notifier.after_commit();
        Ok(())
    }

    /// After a failed commit. Workers connect again, and repeat what they had said.
    pub(super) fn recover(&mut self) -> Result<(), Refusal> {
        self.store.roll_back()?;
        self.cluster = Cluster::restore(
            self.cluster.settings().clone(),
            self.store.stored_state()?,
            sys::now(),
        );
        self.notifier.restore(&self.cluster, &self.store)?;
        self.links.clear();
        self.failure = None;
        std::thread::sleep(PAUSE_AFTER_FAILURE);
        Ok(())
    }

    pub(super) fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub(super) fn committed(&mut self) -> Committed<'_> {
        let reasons = ReasonFinder::new(self.cluster.view(), &mut self.reasons);
        Committed {
            cluster: &self.cluster,
            store: &self.store,
            reasons,
        }
    }

    /// Notifications are written in the transaction of their cause, and fail with it.
    fn notify(&mut self, write: impl FnOnce(&mut Notifier, &Cluster, &Store) -> store::Result<()>) {
        if self.failure.is_none() {
            self.failure = write(&mut self.notifier, &self.cluster, &self.store)
                .err()
                .map(Refusal::from);
        }
    }

    /// Without a link the order is dropped: reconciliation makes up for it.
    fn message_for(&mut self, Order { node, kind }: Order) -> Option<(Link, ToWorker)> {
        let link = self.links.get(&node)?.clone();
        match self.message(&node, kind) {
            Ok(message) => Some((link, message?)),
            Err(error) => {
                self.failure.get_or_insert(error.into());
                None
            }
        }
    }

    /// `None` for a launch whose attempt has ended meanwhile.
    fn message(&self, node: &str, kind: OrderKind) -> store::Result<Option<ToWorker>> {
        Ok(Some(match kind {
            OrderKind::Launch(attempt) => {
                let launch = launch::build(&self.cluster, &self.store, attempt, node)?;
                return Ok(launch.map(|launch| ToWorker::Launch(launch.into())));
            }
            OrderKind::Control(attempt, Control::StartStep(mut start)) if start.is_kept => {
                launch::complete_kept_step(&self.cluster, &self.store, attempt, &mut start)?;
                ToWorker::Control(attempt, Control::StartStep(start))
            }
            OrderKind::Control(attempt, control) => ToWorker::Control(attempt, control),
            OrderKind::Warn(attempt, warning) => {
                let Some(task) = self.cluster.task(attempt.task) else {
                    return Ok(None);
                };
                let line = format!(
                    "labq: job {}: {}",
                    task.label(),
                    explain::event_detail(&warning)
                );
                // It may name another person's job.
                ToWorker::Control(
                    attempt,
                    Control::Warn(terminal::sanitize(&line).into_owned()),
                )
            }
            OrderKind::Acknowledge(attempt) => ToWorker::Acknowledge(attempt),
            OrderKind::ClearGpu(index) => ToWorker::ClearGpu(index),
            OrderKind::WatchAreas(paths) => ToWorker::Areas(paths),
        }))
    }
}
