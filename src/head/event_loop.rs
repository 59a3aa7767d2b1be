//! The thread that owns the cluster. It takes all waiting events, applies them, schedules, commits once, and only then
//! replies and sends.

use super::{launch, metrics::Activity, notify::Notifier};
use crate::{
    cluster::{Cluster, Explainer, KnownReasons, Order, OrderKind},
    model::{Code, Refusal, Settings, Time},
    store::{self, Store},
    sys,
    wire::link::ToWorker,
};
use std::{
    collections::HashMap,
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};
use tokio::sync::{mpsc::UnboundedSender, oneshot, watch};

const MAX_EVENTS_IN_A_COMMIT: usize = 1000;
/// Also bounds how late a timer is after the clock was set forward.
const LONGEST_SLEEP_MS: u64 = 60_000;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

/// The state in which a turn has left things.
pub struct Committed<'a> {
    pub cluster: &'a Cluster,
    pub store: &'a Store,
    pub explainer: Explainer<'a>,
}

type Reply = Box<dyn FnOnce(Result<&mut Committed, &Refusal>)>;
type Event = Box<dyn FnOnce(&mut Core) -> Option<Reply> + Send>;

pub struct Core {
    pub cluster: Cluster,
    /// For reading. Writes go through [`Core::write`].
    pub store: Store,
    pub links: HashMap<String, UnboundedSender<ToWorker>>,
    pub activity: Activity,
    notifier: Notifier,
    /// For replies, so that a flood of like jobs is explained once.
    reasons: KnownReasons,
    /// Set when the open transaction can no longer be committed.
    failure: Option<Refusal>,
    /// Something that listings show is different.
    changed: bool,
}

#[derive(Clone)]
pub struct Handle {
    events: mpsc::Sender<Event>,
    revision: watch::Receiver<u64>,
}

impl Handle {
    /// Runs `work` on the loop, and answers once what it did is on disk.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.call_then(work, |done, _| Ok(done)).await
    }

    /// As [`Handle::call`], and `look` sees what the scheduler then made of it.
    pub async fn call_then<T: 'static, U: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core) -> Result<T, Refusal> + Send + 'static,
        look: impl FnOnce(T, &mut Committed) -> Result<U, Refusal> + Send + 'static,
    ) -> Result<U, Refusal> {
        let (answer, answered) = oneshot::channel();
        let turn = super::turns::at_the_loop().await;
        _ = self.events.send(Box::new(move |core| {
            let result = work(core);
            let _turn = turn;
            Some(Box::new(move |committed| {
                _ = answer.send(
                    committed
                        .map_err(Refusal::clone)
                        .and_then(|committed| look(result?, committed)),
                )
            }))
        }));
        answered
            .await
            .unwrap_or_else(|_| Err(Code::Unavailable.because("the head is stopping; try again")))
    }

    pub fn post(&self, work: impl FnOnce(&mut Core) + Send + 'static) {
        _ = self.events.send(Box::new(move |core| {
            work(core);
            None
        }));
    }

    /// Changes after every commit that changed something.
    pub fn revision(&self) -> watch::Receiver<u64> {
        let mut revision = self.revision.clone();
        revision.mark_unchanged();
        revision
    }
}

pub fn start(store: Store, settings: Settings, mut notifier: Notifier) -> anyhow::Result<Handle> {
    let cluster = Cluster::restore(settings, store.snapshot()?, sys::now());
    notifier.restore(&cluster, &store)?;
    let (links, activity) = Default::default();
    let mut core = Core {
        cluster,
        store,
        links,
        activity,
        notifier,
        reasons: KnownReasons::new(),
        failure: None,
        changed: false,
    };
    let (events, inbox) = mpsc::channel();
    let (publisher, revision) = watch::channel(0);
    std::thread::Builder::new()
        .name("cluster".into())
        .spawn(move || {
            let turn = std::panic::AssertUnwindSafe(|| core.run(&inbox, &publisher));
            // A head without its loop must not linger: started again, it has all that was acknowledged.
            if let Err(why) =
                std::panic::catch_unwind(turn).unwrap_or_else(|_| Err(Refusal::invalid("a bug")))
            {
                tracing::error!("the head cannot go on: {why}");
                std::process::exit(1);
            }
        })?;
    Ok(Handle { events, revision })
}

impl Core {
    /// A write that fails takes the whole transaction with it.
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
        self.changed = true;
    }

    fn run(
        &mut self,
        inbox: &mpsc::Receiver<Event>,
        publisher: &watch::Sender<u64>,
    ) -> Result<(), Refusal> {
        loop {
            let due = self
                .cluster
                .next_timer()
                .into_iter()
                .chain(self.notifier.next_timer())
                .min();
            let due = due.map_or(LONGEST_SLEEP_MS, |time| time.millis_since(sys::now()));
            let first = match inbox.recv_timeout(Duration::from_millis(due.min(LONGEST_SLEEP_MS))) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                received => received.ok(),
            };
            let began = Instant::now();
            self.turn(
                first
                    .into_iter()
                    .chain(inbox.try_iter())
                    .take(MAX_EVENTS_IN_A_COMMIT),
                publisher,
            )?;
            self.activity.note_turn(began.elapsed());
        }
    }

    fn turn(
        &mut self,
        events: impl Iterator<Item = Event>,
        publisher: &watch::Sender<u64>,
    ) -> Result<(), Refusal> {
        _ = self.write(|store, _| store.begin());
        self.cluster.advance(sys::now());
        self.save();
        let mut replies = Vec::new();
        for event in events {
            replies.extend(event(self));
            // The next event may look for this one's work in the store.
            self.save();
        }
        let began = std::time::Instant::now();
        if self.cluster.schedule_briefly() {
            self.activity.note_pass(began.elapsed());
            self.reasons.clear();
        }
        self.save();
        self.notify(Notifier::look_around);
        let messages: Vec<_> = self
            .cluster
            .take_orders()
            .into_iter()
            .filter_map(|order| self.message(order))
            .collect();
        let committed = self.write(|store, _| store.commit());
        match &committed {
            Ok(()) => messages
                .into_iter()
                .for_each(|(link, message)| _ = link.send(message)),
            Err(failure) => self.recover(failure)?,
        }
        self.notifier.after_commit();
        if std::mem::take(&mut self.changed) {
            publisher.send_modify(|revision| *revision += 1);
        }
        let explainer = self.cluster.explainer(&mut self.reasons);
        let mut state = Committed {
            cluster: &self.cluster,
            store: &self.store,
            explainer,
        };
        for reply in replies {
            reply(committed.as_ref().map(|()| &mut state));
        }
        Ok(())
    }

    fn save(&mut self) {
        let changes = self.cluster.take_changes();
        self.changed |= !changes.is_empty();
        _ = self.write(|store, _| store.write(&changes));
        self.activity.count(&changes);
        self.notify(|notifier, cluster, store| notifier.note_changes(&changes, cluster, store));
    }

    pub fn tell_of_storage(&mut self, user: &str, summary: &str) {
        self.notify(|notifier, cluster, store| {
            notifier.tell_of_storage(cluster, store, user, summary)
        });
    }

    /// Notices are written in the transaction of their cause, and share its fate.
    fn notify(&mut self, write: impl FnOnce(&mut Notifier, &Cluster, &Store) -> store::Result<()>) {
        if self.failure.is_none() {
            self.failure = write(&mut self.notifier, &self.cluster, &self.store)
                .err()
                .map(Refusal::from);
        }
    }

    /// Without a link the order is dropped: reconciliation makes up for it.
    fn message(
        &mut self,
        Order {
            node,
            attempt,
            kind,
        }: Order,
    ) -> Option<(UnboundedSender<ToWorker>, ToWorker)> {
        let link = self.links.get(&node)?.clone();
        let message = match kind {
            OrderKind::Control(control) => ToWorker::Control(attempt, control),
            OrderKind::Acknowledge => ToWorker::Acknowledge(attempt),
            OrderKind::Launch => {
                let built = launch::build(&self.cluster, &self.store, attempt, &node);
                ToWorker::Launch(self.write(|_, _| built).ok()??.into())
            }
        };
        Some((link, message))
    }

    /// Memory is ahead of the disk, so it is thrown away. Workers connect again and repeat what they had said.
    fn recover(&mut self, failure: &Refusal) -> Result<(), Refusal> {
        tracing::error!("{failure}");
        self.store.roll_back()?;
        self.cluster = Cluster::restore(
            self.cluster.settings().clone(),
            self.store.snapshot()?,
            sys::now(),
        );
        self.notifier.restore(&self.cluster, &self.store)?;
        self.links.clear();
        self.failure = None;
        std::thread::sleep(PAUSE_AFTER_FAILURE);
        Ok(())
    }
}
