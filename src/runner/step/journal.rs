//! The numbered events of a step on this node: its ranks' output and exits. Each is kept until the step's owner has
//! confirmed it, and the latest for a while longer.

use super::screen::Screen;
use crate::{
    model::Window,
    wire::step_stream::{self, Event, ToClient},
};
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
    /// For a kept shell, while that runs: what all its output so far comes to.
    screen: Option<Screen>,
}

impl Journal {
    /// `kept_terminal` is the size of a kept shell's terminal.
    pub fn new(kept_terminal: Option<Window>) -> Journal {
        Journal {
            screen: kept_terminal.map(Screen::new),
            ..Journal::default()
        }
    }

    pub fn resize(&mut self, window: Window) {
        if let Some(screen) = &mut self.screen {
            screen.resize(window);
        }
    }

    /// One frame that stands for all frames so far, if the step has a screen.
    pub fn repaint(&mut self) -> Option<Bytes> {
        let last = self.end().checked_sub(1)?;
        let output = self.screen.as_mut()?.repaint();
        let event = Event::Output {
            rank: 0,
            stderr: false,
        };
        Some(step_stream::encode(
            &ToClient::Event(last, event),
            output.as_bytes(),
        ))
    }

    pub fn has_dropped(&self, number: u64) -> bool {
        number < self.first
    }

    pub fn push(&mut self, event: Event, bytes: &[u8]) {
        match (&event, &mut self.screen) {
            (Event::Output { .. }, Some(screen)) => screen.print(bytes),
            // No repaint may stand for an exit.
            _ => self.screen = None,
        }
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
