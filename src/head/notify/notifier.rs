//! The part of notifications that lives on the loop. It turns the cluster's changes, and the passing of time, into
//! messages in the outbox.

use super::{
    jobs,
    nodes::{self, Troubles},
    outbox::Outbox,
    senders::Senders,
    time_limits::TimeLimits,
    wording,
};
use crate::{
    cluster::Cluster,
    explain,
    head::config::Config,
    model::{Change, NoticeKind, StorageAlert, Time},
    store::{Result, Store},
};
use std::cell::Cell;
use tokio::sync::watch;

pub struct Notifier {
    config: watch::Receiver<Config>,
    time_limits: TimeLimits,
    troubles: Troubles,
    /// The open transaction has put something in the outbox.
    has_new: Cell<bool>,
    new_message: watch::Sender<()>,
}

impl Notifier {
    pub fn new(config: watch::Receiver<Config>, senders: &Senders) -> Notifier {
        Notifier {
            config,
            time_limits: TimeLimits::default(),
            troubles: Troubles::default(),
            has_new: Cell::new(false),
            new_message: senders.new_message.clone(),
        }
    }

    /// Takes up from what is on disk.
    pub fn restore(&mut self, cluster: &Cluster, store: &Store) -> Result<()> {
        self.time_limits = TimeLimits::of(cluster);
        self.troubles = Troubles::restore(store)?;
        Ok(())
    }

    /// `changes` must be in the store already.
    pub fn note_changes(
        &mut self,
        changes: &[Change],
        cluster: &Cluster,
        store: &Store,
    ) -> Result<()> {
        self.time_limits.follow(changes);
        let settings = self.config.borrow().notify.clone();
        let outbox = Outbox {
            settings: &settings,
            cluster,
            store,
            has_new: &self.has_new,
        };
        for change in changes {
            match change {
                Change::StorageAlert(alert) => report_storage(&outbox, alert)?,
                Change::Event(event) => nodes::report_failing_array(&outbox, event)?,
                _ => {}
            }
        }
        jobs::report(&outbox, changes)
    }

    /// Reports what only time, or a look at the nodes, brings to light.
    pub fn check_timers_and_nodes(&mut self, cluster: &Cluster, store: &Store) -> Result<()> {
        let settings = self.config.borrow().notify.clone();
        let outbox = Outbox {
            settings: &settings,
            cluster,
            store,
            has_new: &self.has_new,
        };
        self.time_limits.report(&outbox)?;
        self.troubles.report(&outbox)
    }

    /// When [`Notifier::check_timers_and_nodes`] next has something to do.
    pub fn next_timer(&self) -> Option<Time> {
        self.time_limits
            .next_timer()
            .into_iter()
            .chain(self.troubles.next_timer())
            .min()
    }

    pub fn after_commit(&self) {
        if self.has_new.take() {
            self.new_message.send_replace(());
        }
    }
}

/// By mail, and to the webhooks that ask for it.
fn report_storage(outbox: &Outbox, alert: &StorageAlert) -> Result<()> {
    let details = explain::storage_notices(outbox.cluster.view(), &alert.user);
    let notice = wording::notice(
        outbox.cluster,
        NoticeKind::Storage,
        &explain::storage_alert(alert),
        &details,
    );
    let addresses = outbox
        .settings
        .mail
        .as_ref()
        .and_then(|mail| mail.addresses_of(&alert.user).ok());
    outbox.post(&notice, &addresses.unwrap_or_default(), true)
}
