//! Writes notifications to the outbox, within the loop's open transaction.

use super::settings::Settings;
use crate::{
    cluster::Cluster,
    model::{MAIL_CHANNEL, Notice},
    store::{Result, Store},
};
use lettre::Address;
use std::cell::Cell;

/// With all that it takes to write a notification.
pub struct Outbox<'a> {
    pub settings: &'a Settings,
    pub cluster: &'a Cluster,
    pub store: &'a Store,
    pub has_new: &'a Cell<bool>,
}

impl Outbox<'_> {
    /// Goes to these addresses and, with `to_webhooks`, to each webhook that wants it.
    pub fn post(&self, notice: &Notice, addresses: &[Address], to_webhooks: bool) -> Result<()> {
        for address in addresses {
            self.put(MAIL_CHANNEL, Some(address.as_ref()), notice)?;
        }
        for (name, webhook) in &self.settings.webhooks {
            if to_webhooks && webhook.wants(notice) {
                self.put(name, None, notice)?;
            }
        }
        Ok(())
    }

    fn put(&self, channel: &str, recipient: Option<&str>, notice: &Notice) -> Result<()> {
        self.has_new.set(true);
        self.store.put_message(channel, recipient, notice)
    }
}
