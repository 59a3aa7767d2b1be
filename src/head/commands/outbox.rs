//! Changes to the notifications that wait for delivery.

use crate::{
    head::event_loop::{Command, Core},
    model::{Refusal, Time},
};

/// Without a channel, all are meant. The reply is the number of messages concerned.
pub enum ChangeOutbox {
    NoteDelivered(u64),
    /// Without `due_at`, the message has been refused for good.
    NoteFailedTry {
        id: u64,
        due_at: Option<Time>,
        error: String,
    },
    Retry {
        channel: Option<String>,
    },
    Discard {
        channel: Option<String>,
        queued_before: Time,
    },
}

impl Command for ChangeOutbox {
    type Reply = usize;

    fn apply(self, core: &mut Core) -> Result<usize, Refusal> {
        core.write(|store, _| match self {
            ChangeOutbox::NoteDelivered(id) => store.remove_message(id),
            ChangeOutbox::NoteFailedTry { id, due_at, error } => {
                store.note_failed_try(id, due_at, &error)
            }
            ChangeOutbox::Retry { channel } => store.retry_messages(channel.as_deref()),
            ChangeOutbox::Discard {
                channel,
                queued_before,
            } => store.discard_messages(channel.as_deref(), queued_before),
        })
    }
}
