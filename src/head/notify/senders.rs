//! How the rest of the head reaches the tasks that deliver notifications.

use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio::sync::watch;

#[derive(Default)]
pub struct Senders {
    /// Changes when the outbox has a new message.
    pub(super) new_message: watch::Sender<()>,
    /// Changes when every pause is to end.
    pub(super) retry: watch::Sender<()>,
    pub delivered: Family<[(&'static str, String); 1], Counter>,
}

impl Senders {
    pub fn retry_now(&self) {
        self.retry.send_replace(());
    }

    pub fn delivered_by(&self, channel: &str) -> Counter {
        self.delivered
            .get_or_create_owned(&[("channel", channel.to_string())])
    }
}
