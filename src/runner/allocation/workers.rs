//! The supervisor's end of its control socket. Workers come and go, and only the worker's own user is listened to.

use crate::{model::Control, sys::line_socket::LineSocket};
use nix::{
    sys::socket::{getsockopt, sockopt::PeerCredentials},
    unistd::Uid,
};
use std::{
    io::Write,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixListener,
    },
};

pub struct WorkerConnections {
    listener: UnixListener,
    connections: Vec<LineSocket>,
}

impl WorkerConnections {
    /// `listener` must have been made non-blocking.
    pub fn new(listener: UnixListener) -> WorkerConnections {
        WorkerConnections {
            listener,
            connections: Vec::new(),
        }
    }

    /// Also takes new connections, and drops closed ones.
    pub fn read_controls(&mut self) -> Vec<Control> {
        while let Ok((stream, _)) = self.listener.accept() {
            let is_worker = getsockopt(&stream, PeerCredentials)
                .is_ok_and(|peer| peer.uid() == Uid::effective().as_raw());
            if is_worker && stream.set_nonblocking(true).is_ok() {
                self.connections.push(LineSocket::new(stream));
            }
        }
        let controls = self
            .connections
            .iter_mut()
            .flat_map(LineSocket::read)
            .collect();
        self.connections
            .retain(|connection| connection.source().is_some());
        controls
    }

    /// As of the last [`WorkerConnections::read_controls`].
    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    /// Says that there is something new in the spool.
    pub fn notify(&self) {
        for connection in &self.connections {
            _ = connection.stream().write_all(b"\n");
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let connections = self.connections.iter().filter_map(LineSocket::source);
        connections.chain([self.listener.as_fd()])
    }
}
