//! One step's keeper on one node: a child of the supervisor, and the parent of the ranks. It holds their output until
//! the step's client has it, so it needs neither worker nor head to be up.

mod clients;
mod journal;
mod launch;
mod pmi;
mod ranks;
mod variables;

use super::{
    account::Account,
    processes,
    spool::{Claim, Spec},
};
use crate::{
    model::{Exit, StepEnding, StepOrder, StepOutcome, StepStart, signals},
    wire::step_stream::{BEAT, Command, Event},
};
use clients::Clients;
use journal::Journal;
use nix::{
    poll::{PollFd, PollFlags},
    sys::{
        prctl,
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
    },
};
use ranks::Rank;
use std::{
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    time::{Duration, Instant},
};

/// How long clients get to fetch the rest of the output, before it is left in the spool for them.
const HANDOVER: Duration = Duration::from_secs(3);
/// For what the ranks leave behind to end by itself.
const LINGER: Duration = Duration::from_secs(1);
/// How often a kill or a hang-up is repeated.
const KILL_INTERVAL: Duration = Duration::from_millis(200);

/// Standard input is a socket to the supervisor. It brings orders, and takes a byte once the outcome is in the spool.
pub fn run(claim: &Claim, number: u32) -> io::Result<()> {
    prctl::set_child_subreaper(true)?;
    // In a shutdown the supervisor gets a TERM too, and ends the job in good order.
    let watched = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM]);
    watched.thread_block()?;
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    let supervisor = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    supervisor.set_nonblocking(true)?;
    let (spec, start) = claim
        .spec()
        .zip(claim.take_step(number))
        .ok_or(io::ErrorKind::InvalidData)?;
    let account = Account::find(&spec.launch.user, &spec.accounts).map_err(io::Error::other)?;

    let mut keeper = Keeper {
        clients: Clients::new(claim.listen_for_step(number)?, account.uid),
        pmi: pmi::Server::new(spec.launch.attempt, &start),
        supervisor: processes::Lines::new(supervisor),
        spec: &spec,
        start: &start,
        signals,
        ranks: Vec::new(),
        journal: Journal::default(),
        began: Instant::now(),
        term_at: None,
        kill_at: None,
        hang_up_at: None,
        ending: None,
        job_is_ending: false,
    };
    if let Err(error) =
        launch::start_ranks(&spec, &start, &account, &mut keeper.ranks, &mut keeper.pmi)
    {
        keeper.terminate(Some(StepEnding::Lost(format!(
            "cannot start a task on {}: {error}",
            spec.launch.share.node
        ))));
    }
    keeper.listen();
    // The supervisor's TERM may have come before some of the ranks did.
    if keeper.job_is_ending {
        keeper.terminate(None);
    }
    let outcome = keeper.watch()?;
    // Even with a full disk, the client can still be served.
    if claim.put_step_outcome(&outcome).is_ok() {
        _ = keeper.supervisor.stream().write_all(b"\n");
    }
    keeper.journal.push(Event::Ended(outcome), &[]);
    keeper.hand_over()?;
    if !keeper.clients.owner_is_done() {
        claim.leave_unread(number, keeper.journal.frames())?;
    }
    claim.remove_step_socket(number)
}

struct Keeper<'a> {
    spec: &'a Spec,
    start: &'a StepStart,
    signals: SignalFd,
    supervisor: processes::Lines,
    clients: Clients,
    ranks: Vec<Rank>,
    pmi: pmi::Server,
    journal: Journal,
    began: Instant,
    term_at: Option<Instant>,
    kill_at: Option<Instant>,
    hang_up_at: Option<Instant>,
    /// The first cause wins.
    ending: Option<StepEnding>,
    job_is_ending: bool,
}

impl Keeper<'_> {
    /// Returns when no process of the step is left.
    fn watch(&mut self) -> io::Result<StepOutcome> {
        loop {
            while self.signals.read_signal()?.is_some() {}
            let processes::Reaped {
                ended,
                children_left,
                ..
            } = processes::reap();
            // After the reaping, since the order that explains a death was sent before it.
            self.listen();
            self.pmi.serve(&mut self.journal);
            for (pid, exit) in ended {
                self.bury(pid, exit);
            }
            if !children_left {
                for rank in self.ranks.iter_mut() {
                    rank.drain(&mut self.journal);
                }
                return Ok(self.outcome());
            }
            for rank in self.ranks.iter_mut() {
                rank.tend(&mut self.journal);
            }
            // Otherwise the first ranks would take all the room that a slow client makes.
            self.ranks.rotate_left(usize::from(self.journal.is_full()));
            self.keep_time();
            self.clients.send(
                &self.journal,
                self.ranks
                    .iter()
                    .map(Rank::input_waiting)
                    .max()
                    .unwrap_or(0),
            );
            self.sleep(
                [self.term_at, self.kill_at, self.hang_up_at, self.limit_at()]
                    .into_iter()
                    .flatten()
                    .min(),
            )?;
        }
    }

    fn hand_over(&mut self) -> io::Result<()> {
        let deadline = Instant::now() + HANDOVER;
        (self.ranks, self.pmi.peers) = Default::default();
        loop {
            while self.signals.read_signal()?.is_some() {}
            self.listen();
            self.clients.send(&self.journal, 0);
            // A job that is ending must not wait for a client that has ended with it.
            let owner_is_served =
                self.clients.owner_is_done() || self.job_is_ending && !self.clients.owner_is_here();
            if owner_is_served && self.clients.watchers_have(&self.journal)
                || Instant::now() >= deadline
            {
                return Ok(());
            }
            self.sleep(Some(deadline))?;
        }
    }

    fn sleep(&self, until: Option<Instant>) -> io::Result<()> {
        let own = [Some(self.signals.as_fd()), self.supervisor.source()]
            .into_iter()
            .flatten();
        let own = own.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let ranks = self
            .ranks
            .iter()
            .flat_map(|rank| rank.sources(!self.journal.is_full()));
        let sources = own
            .chain(ranks)
            .chain(self.pmi.sources())
            .chain(self.clients.sources())
            .collect();
        processes::wait_for(
            sources,
            until
                .into_iter()
                .fold(Instant::now() + BEAT / 2, Instant::min),
        )
    }

    fn listen(&mut self) {
        for order in self.supervisor.read() {
            match order {
                StepOrder::Signal(signal) => self.signal(signal),
                StepOrder::Stop => {
                    self.terminate(Some(StepEnding::Stopped("it was cancelled".into())))
                }
                // The supervisor signals the whole job itself.
                StepOrder::EndWithJob => {
                    self.job_is_ending = true;
                    self.interrupt(StepEnding::JobEnded);
                    self.hang_up_at = Some(Instant::now());
                }
                StepOrder::Acknowledge => {}
            }
        }
        if self.supervisor.source().is_none() && !self.job_is_ending {
            self.job_is_ending = true;
            self.kill_at = Some(Instant::now());
            self.interrupt(StepEnding::JobEnded);
        }
        for (command, bytes) in self.clients.receive(&mut self.journal) {
            match command {
                Command::Input => self.ranks.iter_mut().for_each(|rank| rank.give(&bytes)),
                Command::Signal(signal) => self.signal(signal),
                Command::Terminate => self.terminate(None),
                Command::Resize(window) => self.ranks.iter().for_each(|rank| rank.resize(window)),
                Command::Release { round, pairs } => self.pmi.release(round, pairs),
            }
        }
    }

    fn bury(&mut self, pid: i32, exit: Exit) {
        let Some(rank) = self
            .ranks
            .iter_mut()
            .find(|rank| rank.pid.as_raw() == pid && rank.exit.is_none())
        else {
            return;
        };
        rank.drain(&mut self.journal);
        rank.exit = Some(exit);
        self.journal.push(
            Event::Exited {
                rank: rank.number,
                exit,
                why: rank.failure.take(),
            },
            &[],
        );
        if exit != Exit::Code(0) && self.ending.is_none() {
            self.pmi
                .abort(rank.number, exit.status(), &mut self.journal);
        }
        if self.ranks.iter().all(|rank| rank.exit.is_some()) && self.kill_at.is_none() {
            self.term_at.get_or_insert(Instant::now() + LINGER);
        }
    }

    /// Once every rank has exited, the step's outcome is theirs.
    fn interrupt(&mut self, ending: StepEnding) {
        if self.ranks.iter().any(|rank| rank.exit.is_none()) {
            self.ending.get_or_insert(ending);
        }
    }

    fn terminate(&mut self, ending: Option<StepEnding>) {
        if let Some(ending) = ending {
            self.interrupt(ending);
        }
        if self.kill_at.is_none() {
            self.term_at = Some(Instant::now());
        }
    }

    fn limit_at(&self) -> Option<Instant> {
        let limit = Duration::from_secs(self.start.request.resources.time_limit?);
        self.began
            .checked_add(limit)
            .filter(|_| self.ending.is_none() && self.kill_at.is_none())
    }

    fn keep_time(&mut self) {
        if self.limit_at().is_some_and(|at| at <= Instant::now()) {
            self.terminate(Some(StepEnding::TimedOut));
        }
        let now = Instant::now();
        if self.term_at.take_if(|at| *at <= now).is_some() {
            // A stopped process would never see the TERM.
            self.signal(libc::SIGCONT);
            self.signal(libc::SIGTERM);
            self.hang_up_at = Some(now);
            self.kill_at = now.checked_add(Duration::from_secs(self.spec.launch.kill_grace));
        }
        if self.hang_up_at.take_if(|at| *at <= now).is_some()
            && self.start.request.terminal.is_some()
        {
            // An interactive shell takes no notice of TERM. A hang-up would also end what it runs, which has its grace.
            let shells = processes::descendants()
                .into_iter()
                .filter(|&pid| processes::is_idle_shell(pid));
            for pid in shells {
                crate::sys::signals::send(pid, libc::SIGHUP);
            }
            self.hang_up_at = Some(now + KILL_INTERVAL);
        }
        if self.kill_at.is_some_and(|at| at <= now) {
            self.signal(signals::KILL);
            self.kill_at = Some(now + KILL_INTERVAL);
        }
    }

    fn signal(&self, signal: i32) {
        for pid in processes::descendants() {
            crate::sys::signals::send(pid, signal);
        }
    }

    fn outcome(&mut self) -> StepOutcome {
        let exit = Exit::worst(self.ranks.iter().filter_map(|rank| rank.exit));
        let starved = exit != Some(Exit::Code(0)) && self.spec.cgroup.ran_out_of_memory();
        StepOutcome {
            attempt: self.spec.launch.attempt,
            number: self.start.number,
            ending: if starved {
                Some(StepEnding::OutOfMemory)
            } else {
                self.ending.clone()
            },
            exit,
            elapsed_ms: u64::try_from(self.began.elapsed().as_millis()).ok(),
            usage: processes::usage_of_children(),
        }
    }
}
