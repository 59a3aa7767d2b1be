//! The supervisor's side of its steps: one keeper for each.

use super::{
    KEEP_STEP,
    processes::{self, Lines},
    spool::Claim,
};
use crate::model::{AttemptId, StepEnding, StepOrder, StepOutcome, StepStart, Usage};
use nix::unistd::Pid;
use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Command, Stdio},
};

struct Keeper {
    pid: Pid,
    socket: Lines,
    has_reported: bool,
}

pub struct Keepers<'a> {
    claim: &'a Claim,
    attempt: AttemptId,
    live: BTreeMap<u32, Keeper>,
    /// The head repeats its orders, and no step may run twice.
    started: BTreeSet<u32>,
    /// An outcome has been put in the spool since the worker was last told.
    has_news: bool,
}

impl<'a> Keepers<'a> {
    pub fn new(claim: &'a Claim, attempt: AttemptId) -> Keepers<'a> {
        Keepers {
            claim,
            attempt,
            live: BTreeMap::new(),
            started: BTreeSet::new(),
            has_news: false,
        }
    }

    pub fn any_started(&self) -> bool {
        !self.started.is_empty()
    }

    pub fn any_live(&self) -> bool {
        !self.live.is_empty()
    }

    pub fn start(&mut self, start: &StepStart) {
        if self.started.insert(start.number) {
            match self.spawn(start) {
                Ok(keeper) => _ = self.live.insert(start.number, keeper),
                Err(error) => {
                    self.give_up(start.number, format!("its keeper could not start: {error}"))
                }
            }
        }
    }

    fn spawn(&self, start: &StepStart) -> io::Result<Keeper> {
        self.claim.put_step(start)?;
        let (own, other) = UnixStream::pair()?;
        own.set_nonblocking(true)?;
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("labq")
            .arg(KEEP_STEP)
            .arg(self.claim.dir())
            .arg(start.number.to_string());
        let pid = command
            .stdin(OwnedFd::from(other))
            .stdout(Stdio::null())
            .spawn()?
            .id();
        Ok(Keeper {
            pid: Pid::from_raw(pid.cast_signed()),
            socket: Lines::new(own),
            has_reported: false,
        })
    }

    fn give_up(&mut self, number: u32, why: String) {
        let attempt = self.attempt;
        let ending = Some(StepEnding::Lost(why));
        let usage = Usage::default();
        _ = self.claim.put_step_outcome(&StepOutcome {
            attempt,
            number,
            ending,
            exit: None,
            elapsed_ms: None,
            usage,
        });
        self.has_news = true;
    }

    /// With `None`, every step.
    pub fn tell(&self, step: Option<u32>, order: StepOrder) {
        let line = [
            serde_json::to_vec(&order).unwrap_or_default(),
            b"\n".to_vec(),
        ]
        .concat();
        for (_, keeper) in self
            .live
            .iter()
            .filter(|(number, _)| step.is_none_or(|step| step == **number))
        {
            _ = keeper.socket.stream().write_all(&line);
        }
    }

    pub fn is_keeper(&self, pid: Pid) -> bool {
        self.live.values().any(|keeper| keeper.pid == pid)
    }

    /// Every process of every step.
    pub fn processes(&self) -> Vec<Pid> {
        processes::descendants_of(self.live.values().map(|keeper| keeper.pid).collect())
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.live
            .values()
            .filter_map(|keeper| keeper.socket.source())
    }

    /// Whether a step has ended since the last call. `ended` are the supervisor's children that have.
    pub fn take_news(&mut self, ended: &[i32]) -> bool {
        for keeper in self.live.values_mut() {
            let reports = !keeper.socket.read_lines().is_empty();
            keeper.has_reported = keeper.has_reported || reports;
            self.has_news = self.has_news || reports;
        }
        let gone: Vec<_> = self
            .live
            .extract_if(.., |_, keeper| ended.contains(&keeper.pid.as_raw()))
            .collect();
        for (number, _) in gone.into_iter().filter(|(_, keeper)| !keeper.has_reported) {
            self.give_up(
                number,
                "its keeper was killed, or could not write to the spool".into(),
            );
        }
        std::mem::take(&mut self.has_news)
    }
}
