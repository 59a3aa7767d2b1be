//! Mail and webhooks.
//!
//! The loop writes each notification to the outbox in the commit of its cause (`notifier.rs`). Background tasks deliver
//! from there (`delivery.rs`), so no server can hold the loop up, and a crash loses nothing.

mod channel;
mod delivery;
mod jobs;
mod mail;
mod nodes;
mod notifier;
mod outbox;
mod senders;
mod settings;
#[cfg(test)]
mod tests;
mod time_limits;
mod webhook;
mod webhook_body;
mod wording;

pub use delivery::{deliver_all, try_out};
pub use notifier::Notifier;
pub use senders::Senders;
pub use settings::{MailTable, NotifyTable, Settings, Webhook, without_secrets};
