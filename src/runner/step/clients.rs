//! The connections to a step's supervisor: from the job's own processes, and from the worker for clients elsewhere.
//!
//! Only the job's user and the worker's are let in. One client owns the step, and its commands take effect once each and
//! in order, however often it connects again. Any others only watch.

use super::journal::Journal;
use crate::wire::step_stream::{
    self, BEAT, CHUNK_BYTES, Command, INPUT_WINDOW, Role, ToClient, ToStepSupervisor,
};
use nix::{
    poll::{PollFd, PollFlags},
    sys::socket::{getsockopt, sockopt::PeerCredentials},
    unistd::Uid,
};
use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::AsFd,
        unix::net::{UnixListener, UnixStream},
    },
    time::{Duration, Instant},
};
use tokio_util::{
    bytes::{Buf, Bytes, BytesMut},
    codec::LengthDelimitedCodec,
};

const MAX_CONNECTIONS: usize = 32;
/// An owner that has confirmed nothing for this long may be a laptop that has gone to sleep.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Clients {
    listener: UnixListener,
    user: Uid,
    connections: Vec<Connection>,
    owner: Owner,
    /// The input that the ranks have yet to take.
    waiting: usize,
}

#[derive(Default)]
struct Owner {
    name: Option<String>,
    next_command: u64,
    confirmed_at: Option<Instant>,
    is_done: bool,
}

/// What each client is told whenever it changes.
#[derive(Clone, Copy, PartialEq)]
struct Status {
    next_command: u64,
    input_waiting: usize,
}

struct Connection {
    stream: UnixStream,
    codec: LengthDelimitedCodec,
    arrived: BytesMut,
    sending: Bytes,
    state: ConnectionState,
    next_event: u64,
    /// It has joined a step that was under way, and has had no output yet.
    is_latecomer: bool,
    last_status: Option<(Instant, Status)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ConnectionState {
    New,
    Owner,
    Watcher,
    /// It has yet to hear that it was replaced.
    Replaced,
    /// Nothing more is sent to it.
    Dismissed,
    Closed,
}

impl Clients {
    pub fn new(listener: UnixListener, user: Uid) -> Clients {
        Clients {
            listener,
            user,
            connections: Vec::new(),
            owner: Owner::default(),
            waiting: 0,
        }
    }

    pub fn owner_is_done(&self) -> bool {
        self.owner.is_done
    }

    pub fn owner_is_here(&self) -> bool {
        self.connections
            .iter()
            .any(|connection| connection.state == ConnectionState::Owner)
    }

    pub fn owner_is_reading(&self) -> bool {
        self.owner_is_here()
            && self
                .owner
                .confirmed_at
                .is_some_and(|at| at.elapsed() < STALL_TIMEOUT)
    }

    pub fn watchers_have(&self, journal: &Journal) -> bool {
        let mut watchers = self
            .connections
            .iter()
            .filter(|connection| connection.state == ConnectionState::Watcher);
        watchers.all(|watcher| watcher.next_event >= journal.end() && watcher.sending.is_empty())
    }

    pub fn sources(&self) -> impl Iterator<Item = PollFd<'_>> {
        let connections = self.connections.iter().map(|connection| {
            let writing = if connection.sending.is_empty() {
                PollFlags::empty()
            } else {
                PollFlags::POLLOUT
            };
            PollFd::new(connection.stream.as_fd(), PollFlags::POLLIN | writing)
        });
        connections.chain([PollFd::new(self.listener.as_fd(), PollFlags::POLLIN)])
    }

    fn accept(&mut self) {
        while let Ok((stream, _)) = self.listener.accept() {
            let uid = getsockopt(&stream, PeerCredentials).map(|peer| Uid::from_raw(peer.uid()));
            let allowed = uid.is_ok_and(|uid| uid == self.user || uid == Uid::effective());
            if allowed
                && self.connections.len() < MAX_CONNECTIONS
                && stream.set_nonblocking(true).is_ok()
            {
                self.connections.push(Connection {
                    stream,
                    codec: step_stream::codec(),
                    arrived: BytesMut::new(),
                    sending: Bytes::new(),
                    state: ConnectionState::New,
                    next_event: 0,
                    is_latecomer: false,
                    last_status: None,
                });
            }
        }
    }

    /// The owner's commands, each once and in order.
    pub fn receive(&mut self, journal: &mut Journal) -> Vec<(Command, Bytes)> {
        self.accept();
        let mut commands = Vec::new();
        for at in 0..self.connections.len() {
            let (messages, is_open) = self.connections[at].read();
            for (message, bytes) in messages {
                match (self.connections[at].state, message) {
                    (
                        ConnectionState::New,
                        ToStepSupervisor::Open {
                            client,
                            role,
                            next,
                            window,
                        },
                    ) => {
                        self.open(at, client, role, next, journal);
                        // Before any output, which may be a repaint for this size.
                        if role == Role::TakeOver {
                            commands.extend(
                                window.map(|window| (Command::Resize(window), Bytes::new())),
                            );
                        }
                    }
                    (ConnectionState::Owner, ToStepSupervisor::Received(next)) => {
                        self.owner.confirmed_at = Some(Instant::now());
                        journal.confirm(next);
                    }
                    (ConnectionState::Owner, ToStepSupervisor::Done) => self.owner.is_done = true,
                    // A client that ignores the window must not fill the node's memory.
                    (ConnectionState::Owner, ToStepSupervisor::Command(..))
                        if self.waiting + bytes.len() > 4 * INPUT_WINDOW =>
                    {
                        self.connections[at].state = ConnectionState::Closed;
                    }
                    (ConnectionState::Owner, ToStepSupervisor::Command(number, command))
                        if number == self.owner.next_command =>
                    {
                        self.owner.next_command = number + 1;
                        self.waiting += bytes.len();
                        commands.push((command, bytes));
                    }
                    _ => {}
                }
            }
            if !is_open {
                self.connections[at].state = ConnectionState::Closed;
            }
        }
        self.connections
            .retain(|connection| connection.state != ConnectionState::Closed);
        commands
    }

    fn open(&mut self, at: usize, client: String, role: Role, next: u64, journal: &mut Journal) {
        let is_owner = self.owner.name.as_ref() == Some(&client);
        let state = match role {
            Role::Watch => ConnectionState::Watcher,
            Role::Own if !is_owner && self.owner.name.is_some() => ConnectionState::Replaced,
            Role::Own | Role::TakeOver => ConnectionState::Owner,
        };
        if state == ConnectionState::Owner {
            for earlier in self
                .connections
                .iter_mut()
                .filter(|connection| connection.state == ConnectionState::Owner)
            {
                earlier.state = if is_owner {
                    ConnectionState::Closed
                } else {
                    ConnectionState::Replaced
                };
            }
            if !is_owner {
                self.owner = Owner {
                    name: Some(client),
                    ..Owner::default()
                };
            }
            journal.confirm(next);
        }
        self.connections[at].state = state;
        self.connections[at].next_event = next;
        self.connections[at].is_latecomer = next == 0 && role != Role::Own;
    }

    /// Writes as much as each connection takes.
    pub fn send(&mut self, journal: &mut Journal, waiting: usize) {
        self.waiting = waiting;
        let status = Status {
            next_command: self.owner.next_command,
            input_waiting: waiting,
        };
        for connection in &mut self.connections {
            // What it said before it went is still to be read, so it is not closed here.
            if connection.write(journal, status).is_err() {
                _ = connection.stream.shutdown(Shutdown::Write);
                connection.sending.clear();
            }
        }
    }
}

impl Connection {
    /// The whole messages that have arrived, and whether more can come.
    fn read(&mut self) -> (Vec<(ToStepSupervisor, Bytes)>, bool) {
        let mut buffer = [0; CHUNK_BYTES];
        let mut messages = Vec::new();
        match self.stream.read(&mut buffer) {
            Ok(0) => return (messages, false),
            Ok(size) => self.arrived.extend_from_slice(&buffer[..size]),
            Err(error) => return (messages, error.kind() == io::ErrorKind::WouldBlock),
        }
        loop {
            match step_stream::take(&mut self.codec, &mut self.arrived) {
                Ok(Some(message)) => messages.push(message),
                done => return (messages, done.is_ok()),
            }
        }
    }

    fn write(&mut self, journal: &mut Journal, status: Status) -> io::Result<()> {
        loop {
            if self.sending.is_empty() {
                let Some(frame) = self.next_frame(journal, status) else {
                    return Ok(());
                };
                self.sending = frame;
            }
            match self.stream.write(&self.sending) {
                Ok(size) => self.sending.advance(size),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    fn next_frame(&mut self, journal: &mut Journal, status: Status) -> Option<Bytes> {
        match self.state {
            ConnectionState::New | ConnectionState::Dismissed | ConnectionState::Closed => None,
            ConnectionState::Replaced => {
                self.state = ConnectionState::Dismissed;
                Some(step_stream::encode(&ToClient::Replaced, &[]))
            }
            _ if self
                .last_status
                .is_none_or(|(at, last)| last != status || at.elapsed() >= BEAT / 2) =>
            {
                self.last_status = Some((Instant::now(), status));
                Some(step_stream::encode(
                    &ToClient::Status {
                        next: status.next_command,
                        waiting: status.input_waiting,
                    },
                    &[],
                ))
            }
            ConnectionState::Owner | ConnectionState::Watcher => {
                if (std::mem::take(&mut self.is_latecomer) || journal.has_dropped(self.next_event))
                    && let Some(frame) = journal.repaint()
                {
                    self.next_event = journal.end();
                    return Some(frame);
                }
                let (number, frame) = journal.frame_from(self.next_event)?;
                self.next_event = number + 1;
                Some(frame.clone())
            }
        }
    }
}
