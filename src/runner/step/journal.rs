//! The numbered events of a step on this node: its ranks' output and exits. Each is kept until the step's owner has
//! confirmed it, and the latest for a while longer.

use crate::wire::step_stream::{self, Event, ToClient};
use std::collections::VecDeque;
use tokio_util::bytes::Bytes;

/// With this much that the client lacks, the ranks' output is left in their pipes, and they wait.
const UNREAD_BYTES: usize = 4 << 20;
/// Kept of what the client has, for whoever attaches later.
const BACKLOG_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Journal {
    frames: VecDeque<Bytes>,
    /// The number of the first frame that is kept.
    first: u64,
    /// The number of the first frame that the client lacks.
    unread: u64,
    backlog_bytes: usize,
    unread_bytes: usize,
}

impl Journal {
    pub fn push(&mut self, event: Event, bytes: &[u8]) {
        let frame = step_stream::encode(&ToClient::Event(self.end(), event), bytes);
        self.unread_bytes += frame.len();
        self.frames.push_back(frame);
    }

    pub fn end(&self) -> u64 {
        self.first + self.frames.len() as u64
    }

    pub fn is_full(&self) -> bool {
        self.unread_bytes >= UNREAD_BYTES
    }

    /// The first frame that has at least this number, and its number.
    pub fn frame_from(&self, number: u64) -> Option<(u64, &Bytes)> {
        let number = number.max(self.first);
        Some((
            number,
            self.frames
                .get(usize::try_from(number - self.first).ok()?)?,
        ))
    }

    /// The client has every frame below `next`.
    pub fn confirm(&mut self, next: u64) {
        while self.unread < next
            && let Some((_, frame)) = self.frame_from(self.unread)
        {
            let size = frame.len();
            self.unread += 1;
            self.unread_bytes -= size;
            self.backlog_bytes += size;
        }
        while self.backlog_bytes > BACKLOG_BYTES
            && let Some(frame) = self.frames.pop_front()
        {
            self.first += 1;
            self.backlog_bytes -= frame.len();
        }
    }

    pub fn frames(&self) -> impl Iterator<Item = &[u8]> {
        self.frames.iter().map(|frame| &frame[..])
    }
}
