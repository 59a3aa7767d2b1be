//! A server of PMI-1, by which MPICH's ranks learn who they are and how to reach each other.
//!
//! A request is a line of `key=value` words. What ranks publish crosses nodes at barriers, by way of the step's client.

use super::journal::Journal;
use crate::{
    model::{AttemptId, StepStart},
    wire::step_stream::{Event, Pairs},
};
use nix::poll::{PollFd, PollFlags};
use std::{
    collections::HashMap,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
};

const KEY_BYTES: usize = 64;
const VALUE_BYTES: usize = 1024;
/// Longer than any request.
const LINE_BYTES: usize = 4096;
/// The supervisor's memory is not the job's to fill.
const STORE_BYTES: usize = 16 << 20;

pub struct Server {
    peers: Vec<Peer>,
    name: String,
    ranks: usize,
    /// The step has no other node.
    is_alone: bool,
    store: HashMap<String, String>,
    stored_bytes: usize,
    /// Published since the last barrier.
    fresh: Pairs,
    round: u64,
    has_aborted: bool,
}

struct Peer {
    rank: u32,
    /// Gone once the rank has closed its end.
    stream: Option<UnixStream>,
    line: Vec<u8>,
    /// Between its `init` and its `finalize`.
    is_active: bool,
    is_waiting: bool,
}

/// Which node each rank is on, as runs of (first node, nodes, ranks on each).
fn process_mapping(start: &StepStart) -> String {
    let ranks = start
        .parts
        .iter()
        .enumerate()
        .flat_map(|(node, part)| part.ranks.iter().map(move |rank| (rank, node)));
    let mut ranks: Vec<_> = ranks.collect();
    ranks.sort_unstable();
    let mut runs: Vec<(usize, usize, usize)> = Vec::new();
    for block in ranks.chunk_by(|a, b| a.1 == b.1) {
        match runs.last_mut() {
            Some((first, nodes, each)) if *first + *nodes == block[0].1 && *each == block.len() => {
                *nodes += 1
            }
            _ => runs.push((block[0].1, 1, block.len())),
        }
    }
    format!(
        "(vector{})",
        runs.iter()
            .map(|(first, nodes, each)| format!(",({first},{nodes},{each})"))
            .collect::<String>()
    )
}

impl Server {
    pub fn new(attempt: AttemptId, start: &StepStart) -> Server {
        // Without it, the ranks work out their neighbours themselves.
        let mapping =
            Some(process_mapping(start)).filter(|mapping| mapping.len() < VALUE_BYTES - KEY_BYTES);
        Server {
            peers: Vec::new(),
            name: format!("labq.{attempt}.{}", start.number),
            ranks: start.parts.iter().map(|part| part.ranks.len()).sum(),
            is_alone: start.parts.len() == 1,
            store: mapping
                .map(|mapping| ("PMI_process_mapping".to_string(), mapping))
                .into_iter()
                .collect(),
            stored_bytes: 0,
            fresh: Pairs::new(),
            round: 0,
            has_aborted: false,
        }
    }

    /// Returns the rank's end.
    pub fn connect(&mut self, rank: u32) -> io::Result<OwnedFd> {
        let (own, other) = UnixStream::pair()?;
        own.set_nonblocking(true)?;
        self.peers.push(Peer {
            rank,
            stream: Some(own),
            line: Vec::new(),
            is_active: false,
            is_waiting: false,
        });
        Ok(other.into())
    }

    pub fn disconnect_all(&mut self) {
        self.peers.clear();
    }

    /// A rank has failed, or called `MPI_Abort`. That ends the step if other ranks may be counting on it.
    pub fn abort(&mut self, rank: u32, status: i32, journal: &mut Journal) {
        if self
            .peers
            .iter()
            .any(|peer| peer.rank == rank && peer.is_active)
            && !self.has_aborted
        {
            self.has_aborted = true;
            journal.push(Event::Aborted { rank, status }, &[]);
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.peers
            .iter()
            .flat_map(|peer| &peer.stream)
            .map(|stream| PollFd::new(stream.as_fd(), PollFlags::POLLIN))
    }

    pub fn serve(&mut self, journal: &mut Journal) {
        for at in 0..self.peers.len() {
            for request in self.peers[at].read() {
                if let Some(answer) = self.answer(at, &request, journal) {
                    self.peers[at].send(&answer);
                }
            }
        }
    }

    fn answer(&mut self, at: usize, request: &str, journal: &mut Journal) -> Option<String> {
        let field = |name: &str| {
            request
                .split(' ')
                .find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
        };
        let peer = &mut self.peers[at];
        Some(match field("cmd").unwrap_or_default() {
            "init" => {
                peer.is_active = true;
                let status = if field("pmi_version") == Some("1") {
                    0
                } else {
                    -1
                };
                format!("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={status}")
            }
            "get_maxes" => {
                format!("cmd=maxes kvsname_max=256 keylen_max={KEY_BYTES} vallen_max={VALUE_BYTES}")
            }
            "get_appnum" => "cmd=appnum appnum=0".to_string(),
            "get_universe_size" => format!("cmd=universe_size size={}", self.ranks),
            "get_my_kvsname" => format!("cmd=my_kvsname kvsname={}", self.name),
            "put" => {
                if let Some(key) = field("key")
                    && let Some(value) = field("value")
                    && self.put(key, value)
                {
                    self.fresh.push((key.to_string(), value.to_string()));
                    "cmd=put_result rc=0 msg=success".to_string()
                } else {
                    "cmd=put_result rc=-1 msg=no_room".to_string()
                }
            }
            "get" => match field("key").and_then(|key| self.store.get(key)) {
                Some(value) => format!("cmd=get_result rc=0 msg=success value={value}"),
                None => "cmd=get_result rc=-1 msg=key_not_found value=unknown".to_string(),
            },
            "barrier_in" => {
                if !std::mem::replace(&mut peer.is_waiting, true) {
                    self.arrive(journal);
                }
                return None;
            }
            "finalize" => {
                peer.is_active = false;
                "cmd=finalize_ack".to_string()
            }
            "abort" => {
                let rank = peer.rank;
                self.abort(
                    rank,
                    field("exitcode")
                        .and_then(|code| code.parse().ok())
                        .unwrap_or(1),
                    journal,
                );
                return None;
            }
            // Spawning and name services. An answer that the rank does not expect makes its call fail.
            _ => "cmd=error rc=-1 msg=not_supported".to_string(),
        })
    }

    /// Returns false if there is no room.
    fn put(&mut self, key: &str, value: &str) -> bool {
        self.stored_bytes = self
            .stored_bytes
            .saturating_add(KEY_BYTES + key.len() + value.len());
        if self.stored_bytes <= STORE_BYTES {
            self.store.insert(key.to_string(), value.to_string());
        }
        self.stored_bytes <= STORE_BYTES
    }

    fn arrive(&mut self, journal: &mut Journal) {
        if self.peers.iter().all(|peer| peer.is_waiting) {
            let pairs = std::mem::take(&mut self.fresh);
            if self.is_alone {
                self.release(self.round, Pairs::new());
            } else {
                let round = self.round;
                journal.push(Event::Barrier { round, pairs }, &[]);
            }
        }
    }

    pub fn release(&mut self, round: u64, pairs: Pairs) {
        if round != self.round {
            return;
        }
        self.round += 1;
        for (key, value) in pairs.iter() {
            self.put(key, value);
        }
        for peer in &mut self.peers {
            peer.is_waiting = false;
            peer.send("cmd=barrier_out");
        }
    }
}

impl Peer {
    fn read(&mut self) -> Vec<String> {
        let mut buffer = [0; LINE_BYTES];
        match self.stream.as_mut().map(|stream| stream.read(&mut buffer)) {
            Some(Ok(size @ 1..)) if self.line.len() <= LINE_BYTES => {
                self.line.extend(&buffer[..size])
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => self.stream = None,
        }
        let whole = self
            .line
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |end| end + 1);
        String::from_utf8_lossy(self.line.drain(..whole).as_slice())
            .lines()
            .map(str::to_string)
            .collect()
    }

    /// A rank waits for each answer, so there is always room for one.
    fn send(&mut self, answer: &str) {
        if let Some(stream) = &mut self.stream
            && stream.write_all(format!("{answer}\n").as_bytes()).is_err()
        {
            self.stream = None;
        }
    }
}
