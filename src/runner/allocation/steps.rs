//! The steps of an allocation, as its supervisor sees them: it starts a step supervisor for each, and passes orders on.
//! No step starts twice, and each gets an outcome even if its supervisor dies.

use crate::{
    model::{AttemptId, Exit, StepEnding, StepOrder, StepOutcome, StepStart, Usage},
    runner::{spool::Claim, step},
    sys::{helper::Helper, line_socket::LineSocket, process_table::ProcessTable},
};
use nix::unistd::Pid;
use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    os::{fd::BorrowedFd, unix::net::UnixStream},
};

struct LiveStep {
    supervisor: Pid,
    socket: LineSocket,
    has_outcome: bool,
}

impl LiveStep {
    fn tell(&self, order: &StepOrder) {
        let line = serde_json::to_string(order).unwrap_or_default() + "\n";
        _ = self.socket.stream().write_all(line.as_bytes());
    }
}

pub struct Steps<'a> {
    claim: &'a Claim,
    attempt: AttemptId,
    live: BTreeMap<u32, LiveStep>,
    /// The head repeats its orders.
    started: BTreeSet<u32>,
    /// An outcome has been put in the spool since the worker was last told.
    has_new_outcome: bool,
}

impl<'a> Steps<'a> {
    pub fn new(claim: &'a Claim, attempt: AttemptId) -> Steps<'a> {
        Steps {
            claim,
            attempt,
            live: BTreeMap::new(),
            started: BTreeSet::new(),
            has_new_outcome: false,
        }
    }

    pub fn any_started(&self) -> bool {
        !self.started.is_empty()
    }

    pub fn any_live(&self) -> bool {
        !self.live.is_empty()
    }

    pub fn start(&mut self, start: &StepStart) {
        if !self.started.insert(start.number) {
            return;
        }
        match self.spawn(start) {
            Ok(step) => _ = self.live.insert(start.number, step),
            Err(error) => {
                self.record_loss(start.number, format!("its keeper could not start: {error}"))
            }
        }
    }

    fn spawn(&self, start: &StepStart) -> io::Result<LiveStep> {
        self.claim.put_step(start)?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let supervisor = Helper::new(step::COMMAND)
            .arg(self.claim.dir())
            .arg(start.number.to_string())
            .detach(theirs)?;
        Ok(LiveStep {
            supervisor,
            socket: LineSocket::new(ours),
            has_outcome: false,
        })
    }

    fn record_loss(&mut self, number: u32, why: String) {
        _ = self.claim.put_step_outcome(&StepOutcome {
            attempt: self.attempt,
            number,
            ending: Some(StepEnding::Lost(why)),
            exit: None,
            elapsed_ms: None,
            usage: Usage::default(),
        });
        self.has_new_outcome = true;
    }

    pub fn tell(&self, number: u32, order: &StepOrder) {
        if let Some(step) = self.live.get(&number) {
            step.tell(order);
        }
    }

    pub fn tell_all(&self, order: &StepOrder) {
        for step in self.live.values() {
            step.tell(order);
        }
    }

    pub fn is_supervisor(&self, pid: Pid) -> bool {
        self.live.values().any(|step| step.supervisor == pid)
    }

    /// Every process of every step.
    pub fn processes(&self) -> Vec<Pid> {
        let supervisors: Vec<Pid> = self.live.values().map(|step| step.supervisor).collect();
        ProcessTable::read().descendants_of(&supervisors)
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.live.values().filter_map(|step| step.socket.source())
    }

    /// Returns whether a step has got its outcome since the last call. `reaped` are the children that have ended.
    pub fn collect_ended(&mut self, reaped: &[(i32, Exit)]) -> bool {
        for step in self.live.values_mut() {
            if !step.socket.read_lines().is_empty() {
                step.has_outcome = true;
                self.has_new_outcome = true;
            }
        }
        let is_reaped = |step: &LiveStep| {
            reaped
                .iter()
                .any(|&(pid, _)| pid == step.supervisor.as_raw())
        };
        let gone: Vec<_> = self
            .live
            .extract_if(.., |_, step| is_reaped(step))
            .collect();
        for (number, step) in gone {
            if !step.has_outcome {
                let why = "its keeper was killed, or could not write to the spool";
                self.record_loss(number, why.into());
            }
        }
        std::mem::take(&mut self.has_new_outcome)
    }
}
