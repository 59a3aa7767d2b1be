//! What mail and webhooks have in common: how a try can fail, and how a message is named.

use super::wording;
use crate::model::OutboxMessage;

pub enum Failure {
    /// Nothing gets through just now. The channel pauses, and keeps its order.
    Outage(String),
    /// This message is to be tried later, and others may pass it.
    Deferred(String),
    Refused(String),
}

impl Failure {
    /// A server's words are as little to be trusted as a user's.
    pub fn text(&self) -> String {
        let (Failure::Outage(text) | Failure::Deferred(text) | Failure::Refused(text)) = self;
        wording::one_line(text.trim())
    }
}

/// The same on every try, so that a receiver can tell a repeat.
pub fn message_id(message: &OutboxMessage) -> String {
    format!("{}.{}", message.notice.at.0, message.id)
}
