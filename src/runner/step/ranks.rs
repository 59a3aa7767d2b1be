//! A rank that has been started, and the supervisor's ends of its pipes or terminal. No transfer blocks, so a slow rank
//! holds up no other.

use super::journal::Journal;
use crate::{
    model::{Exit, Window},
    wire::step_stream::{CHUNK_BYTES, Event},
};
use nix::{
    poll::{PollFd, PollFlags},
    pty::Winsize,
    unistd::Pid,
};
use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, AsRawFd},
};

/// More than a pipe can be made to hold, so that a writer that lives on cannot keep a drain going.
const DRAIN_CHUNKS: usize = 32;
/// What a terminal takes for the end of input.
const CONTROL_D: u8 = 4;

/// The supervisor's ends, none of which blocks.
#[derive(Default)]
pub struct Ends {
    pub input: Option<File>,
    /// Standard output, then standard error.
    pub outputs: [Option<File>; 2],
    pub is_terminal: bool,
}

pub struct Rank {
    pub number: u32,
    pub pid: Pid,
    pub exit: Option<Exit>,
    /// Why it never ran.
    pub failure: Option<String>,
    ends: Ends,
    input: VecDeque<u8>,
    input_has_ended: bool,
}

pub fn window_size(Window { rows, columns }: Window) -> Winsize {
    Winsize {
        ws_row: rows,
        ws_col: columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    }
}

impl Rank {
    pub fn new(number: u32, pid: Pid, failure: Option<String>, ends: Ends) -> Rank {
        Rank {
            number,
            pid,
            exit: None,
            failure,
            ends,
            input: VecDeque::new(),
            input_has_ended: false,
        }
    }

    pub fn input_waiting(&self) -> usize {
        self.input.len()
    }

    /// No bytes mean the end.
    pub fn add_input(&mut self, bytes: &[u8]) {
        match bytes {
            _ if self.ends.input.is_none() => {}
            [] if self.ends.is_terminal => self.input.push_back(CONTROL_D),
            [] => self.input_has_ended = true,
            _ => self.input.extend(bytes),
        }
    }

    pub fn resize(&self, window: Window) {
        if self.ends.is_terminal
            && let Some(terminal) = &self.ends.input
        {
            // SAFETY: the request reads one `winsize`, which outlives the call.
            unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &window_size(window)) };
        }
    }

    pub fn sources(&self, with_output: bool) -> Vec<PollFd<'_>> {
        let mut sources = Vec::new();
        if !self.input.is_empty()
            && let Some(file) = &self.ends.input
        {
            sources.push(PollFd::new(file.as_fd(), PollFlags::POLLOUT));
        }
        if with_output {
            for file in self.ends.outputs.iter().flatten() {
                sources.push(PollFd::new(file.as_fd(), PollFlags::POLLIN));
            }
        }
        sources
    }

    /// Passes on what input the rank takes, and what output there is room for.
    pub fn transfer(&mut self, journal: &mut Journal) {
        if !self.input.is_empty()
            && let Some(file) = &mut self.ends.input
        {
            match file.write(self.input.as_slices().0) {
                Ok(size) => _ = self.input.drain(..size),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(_) => self.close_input(),
            }
        }
        if self.input_has_ended && self.input.is_empty() {
            self.close_input();
        }
        for stream in 0..2 {
            if !journal.is_full() {
                self.read(stream, journal);
            }
        }
    }

    fn close_input(&mut self) {
        self.ends.input = None;
        self.input = VecDeque::new();
    }

    /// Takes what a rank that has ended left in its pipes, whether or not there is room.
    pub fn drain(&mut self, journal: &mut Journal) {
        self.close_input();
        for stream in 0..2 {
            for _ in 0..DRAIN_CHUNKS {
                if !self.read(stream, journal) {
                    break;
                }
            }
        }
    }

    /// Whether there was anything.
    fn read(&mut self, stream: usize, journal: &mut Journal) -> bool {
        let Some(file) = &mut self.ends.outputs[stream] else {
            return false;
        };
        let mut buffer = [0; CHUNK_BYTES];
        match file.read(&mut buffer) {
            Ok(size @ 1..) => {
                journal.push(
                    Event::Output {
                        rank: self.number,
                        stderr: stream == 1,
                    },
                    &buffer[..size],
                );
                return true;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // A terminal that nobody has open any more gives an error in place of an end.
            Ok(0) | Err(_) => self.ends.outputs[stream] = None,
        }
        false
    }
}
