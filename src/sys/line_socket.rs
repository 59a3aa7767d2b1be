//! A socket that brings one JSON message a line, and is read without blocking.

use serde::de::DeserializeOwned;
use std::{
    io::{self, BufRead, BufReader},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
};

pub struct LineSocket {
    reader: BufReader<UnixStream>,
    /// The part of a line that has arrived.
    line: Vec<u8>,
    is_open: bool,
}

impl LineSocket {
    /// `stream` must have been made non-blocking.
    pub fn new(stream: UnixStream) -> LineSocket {
        LineSocket {
            reader: BufReader::new(stream),
            line: Vec::new(),
            is_open: true,
        }
    }

    pub fn stream(&self) -> &UnixStream {
        self.reader.get_ref()
    }

    /// `None` once the other side has gone.
    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.is_open.then(|| self.stream().as_fd())
    }

    pub fn read_lines(&mut self) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        while self.is_open {
            match self.reader.read_until(b'\n', &mut self.line) {
                Ok(1..) => lines.push(std::mem::take(&mut self.line)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Ok(0) | Err(_) => self.is_open = false,
            }
        }
        lines
    }

    /// A later release may say what this one does not know, which is passed over.
    pub fn read<T: DeserializeOwned>(&mut self) -> Vec<T> {
        self.read_lines()
            .iter()
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()
    }
}
