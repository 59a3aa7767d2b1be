//! Mail and webhooks. The loop writes each notice to the outbox in the commit of its cause, and couriers deliver from
//! there, so no server can hold the loop up.

mod courier;
mod jobs;
mod mail;
mod nodes;
mod settings;
mod storage;
#[cfg(test)]
mod tests;
mod webhook;
mod wording;

pub use courier::{Couriers, run_couriers, try_out};
pub use settings::{MailTable, NotifyTable, Settings, Webhook, without_secrets};

use super::Config;
use crate::{
    cluster::Cluster,
    model::{Change, MAIL_CHANNEL, Notice, Time},
    store::{Result, Store},
};
use lettre::Address;
use std::cell::Cell;
use tokio::sync::watch;

/// The part that lives on the loop.
pub struct Notifier {
    config: watch::Receiver<Config>,
    limits: jobs::TimeLimits,
    troubles: nodes::Troubles,
    /// The open transaction has put something in the outbox.
    posted: Cell<bool>,
    bell: watch::Sender<()>,
}

/// What it takes to write a notice and post it.
struct Desk<'a> {
    settings: &'a Settings,
    cluster: &'a Cluster,
    store: &'a Store,
    posted: &'a Cell<bool>,
}

impl Desk<'_> {
    /// Goes to these addresses and, with `to_webhooks`, to each webhook that wants it.
    fn post(&self, notice: &Notice, addresses: &[Address], to_webhooks: bool) -> Result<()> {
        let mails = addresses
            .iter()
            .map(|address| (MAIL_CHANNEL, Some(address.as_ref())));
        let hooks = self
            .settings
            .webhooks
            .iter()
            .filter(|(_, hook)| to_webhooks && hook.wants(notice));
        for (channel, recipient) in mails.chain(hooks.map(|(name, _)| (name.as_str(), None))) {
            self.store.put_letter(channel, recipient, notice)?;
            self.posted.set(true);
        }
        Ok(())
    }
}

impl Notifier {
    pub fn new(config: watch::Receiver<Config>, couriers: &Couriers) -> Notifier {
        let (limits, troubles, posted) = Default::default();
        Notifier {
            config,
            limits,
            troubles,
            posted,
            bell: couriers.bell.clone(),
        }
    }

    /// Takes up from what is on disk.
    pub fn restore(&mut self, cluster: &Cluster, store: &Store) -> Result<()> {
        self.limits = jobs::TimeLimits::of(cluster);
        self.troubles = nodes::Troubles::restore(store)?;
        Ok(())
    }

    /// `changes` must be in the store already.
    pub fn note_changes(
        &mut self,
        changes: &[Change],
        cluster: &Cluster,
        store: &Store,
    ) -> Result<()> {
        self.limits.follow(changes);
        let settings = self.config.borrow().notify.clone();
        jobs::report(
            &Desk {
                settings: &settings,
                cluster,
                store,
                posted: &self.posted,
            },
            changes,
        )
    }

    /// Reports what only time, or a look at the nodes, brings to light.
    pub fn look_around(&mut self, cluster: &Cluster, store: &Store) -> Result<()> {
        let settings = self.config.borrow().notify.clone();
        let desk = Desk {
            settings: &settings,
            cluster,
            store,
            posted: &self.posted,
        };
        self.limits.report(&desk)?;
        self.troubles.report(&desk)
    }

    /// When [`Notifier::look_around`] next has something to do.
    pub fn next_timer(&self) -> Option<Time> {
        self.limits
            .next_timer()
            .into_iter()
            .chain(self.troubles.next_timer())
            .min()
    }

    pub fn after_commit(&self) {
        if self.posted.take() {
            self.bell.send_replace(());
        }
    }
}
