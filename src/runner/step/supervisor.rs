//! Supervising one step on one node, from the start of its ranks until its client has all of their output.
//!
//! The first cause of the end is the one that is recorded, and the outcome is written only when no process is left. An
//! ssh server is the exception: what people start through it, such as tmux, passes to the job and ends with that.

use super::{clients::Clients, journal::Journal, launch, pmi, ranks::Rank};
use crate::{
    model::{Exit, StepEnding, StepOrder, StepOutcome, StepStart},
    runner::{
        container,
        spool::{Claim, Spec},
    },
    sys::{
        account::Account, cgroup::OomKill, children, helper, line_socket::LineSocket, poll,
        process_table::ProcessTable, signals,
    },
    wire::step_stream::{BEAT, Command, Event},
};
use nix::{
    poll::{PollFd, PollFlags},
    sys::signalfd::SignalFd,
};
use std::{
    io::{self, Write},
    os::fd::AsFd,
    time::{Duration, Instant},
};

pub const COMMAND: &str = "__keep-step";

/// How long clients get to fetch the rest of the output, before it is left in the spool for them.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(3);
/// For what the ranks leave behind to end by itself.
const LINGER: Duration = Duration::from_secs(1);
/// How often a kill or a hang-up is repeated.
const KILL_INTERVAL: Duration = Duration::from_millis(200);

/// Standard input is a socket to the allocation's supervisor. It brings orders, and takes a byte once the outcome is in
/// the spool.
pub fn run(claim: &Claim, number: u32) -> io::Result<()> {
    // TERM is passed over. In a shutdown the allocation's supervisor gets one too, and ends the job in good order.
    let signals = children::supervise()?;
    let parent = helper::parent_socket()?;
    parent.set_nonblocking(true)?;
    let spec = claim.spec().map_err(io::Error::other)?;
    let start = claim.take_step(number).ok_or(io::ErrorKind::InvalidData)?;
    let account = Account::find(&spec.launch.user, &spec.accounts).map_err(io::Error::other)?;

    let mut supervisor = StepSupervisor {
        clients: Clients::new(claim.listen_for_step(number)?, account.uid),
        pmi: pmi::Server::new(spec.launch.attempt, &start),
        parent: LineSocket::new(parent),
        spec: &spec,
        start: &start,
        signals,
        ranks: Vec::new(),
        journal: Journal::new(start.request.terminal.filter(|_| start.is_kept)),
        began: Instant::now(),
        term_at: None,
        kill_at: None,
        hang_up_at: None,
        ending: None,
        job_is_ending: false,
    };
    if let Err(error) = launch::start_ranks(
        &spec,
        &start,
        &account,
        &mut supervisor.ranks,
        &mut supervisor.pmi,
    ) {
        supervisor.terminate(Some(StepEnding::Lost(format!(
            "cannot start a task on {}: {error}",
            spec.launch.share.node
        ))));
    }
    supervisor.read_orders();
    // The TERM for the whole job may have come before some of the ranks did.
    if supervisor.job_is_ending {
        supervisor.terminate(None);
    }
    let outcome = supervisor.watch()?;
    // Even with a full disk, the client can still be served.
    if claim.put_step_outcome(&outcome).is_ok() {
        _ = supervisor.parent.stream().write_all(b"\n");
    }
    supervisor.journal.push(Event::Ended(outcome), &[]);
    supervisor.hand_over()?;
    if !supervisor.clients.owner_is_done() {
        claim.leave_unread(number, supervisor.journal.frames())?;
    }
    claim.remove_step_socket(number)
}

struct StepSupervisor<'a> {
    spec: &'a Spec,
    start: &'a StepStart,
    signals: SignalFd,
    parent: LineSocket,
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

impl StepSupervisor<'_> {
    /// Returns when no process of the step is left.
    fn watch(&mut self) -> io::Result<StepOutcome> {
        loop {
            while self.signals.read_signal()?.is_some() {}
            let reaped = children::reap();
            // After the reaping, since the order that explains a death was sent before it.
            self.read_orders();
            self.pmi.serve(&mut self.journal);
            for (pid, exit) in reaped.ended {
                self.on_exit(pid, exit);
            }
            if !reaped.children_left
                || (self.start.request.is_ssh_server() && self.all_ranks_have_exited())
            {
                for rank in &mut self.ranks {
                    rank.drain(&mut self.journal);
                }
                return Ok(self.outcome());
            }
            for rank in &mut self.ranks {
                rank.transfer(&mut self.journal);
            }
            if self.start.is_kept && self.journal.is_full() && !self.clients.owner_is_reading() {
                self.journal.confirm(self.journal.end());
            }
            // Otherwise the first ranks would take all the room that a slow client makes.
            if self.journal.is_full() {
                self.ranks.rotate_left(1);
            }
            self.act_on_timers();
            let input_waiting = self.ranks.iter().map(Rank::input_waiting).max();
            self.clients
                .send(&mut self.journal, input_waiting.unwrap_or(0));
            let timers = [self.term_at, self.kill_at, self.hang_up_at, self.limit_at()];
            self.sleep(timers.into_iter().flatten().min())?;
        }
    }

    /// Serves the clients until they have everything, or their time is up.
    fn hand_over(&mut self) -> io::Result<()> {
        let deadline = Instant::now() + HANDOVER_TIMEOUT;
        self.ranks.clear();
        self.pmi.disconnect_all();
        loop {
            while self.signals.read_signal()?.is_some() {}
            self.read_orders();
            self.clients.send(&mut self.journal, 0);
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
        let own = [Some(self.signals.as_fd()), self.parent.source()]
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
        poll::wait_for(
            sources,
            until
                .into_iter()
                .fold(Instant::now() + BEAT / 2, Instant::min),
        )
    }

    fn read_orders(&mut self) {
        for order in self.parent.read() {
            match order {
                StepOrder::Signal(signal) => self.signal(signal),
                StepOrder::Stop => {
                    self.terminate(Some(StepEnding::Stopped("it was cancelled".into())))
                }
                // The allocation's supervisor signals the whole job itself.
                StepOrder::EndWithJob => {
                    self.job_is_ending = true;
                    self.set_ending(StepEnding::JobEnded);
                    self.hang_up_at = Some(Instant::now());
                }
                StepOrder::Acknowledge => {}
                StepOrder::Warn(line) => self.warn(&line),
            }
        }
        if self.parent.source().is_none() && !self.job_is_ending {
            self.job_is_ending = true;
            self.kill_at = Some(Instant::now());
            self.set_ending(StepEnding::JobEnded);
        }
        for (command, bytes) in self.clients.receive(&mut self.journal) {
            match command {
                Command::Input => {
                    for rank in &mut self.ranks {
                        rank.add_input(&bytes);
                    }
                }
                Command::Signal(signal) => self.signal(signal),
                Command::Terminate => self.terminate(None),
                Command::Resize(window) => {
                    for rank in &self.ranks {
                        rank.resize(window);
                    }
                    self.journal.resize(window);
                }
                Command::Release { round, pairs } => self.pmi.release(round, pairs),
            }
        }
    }

    /// The allocation's supervisor writes to terminals and logs. A job that has neither has only its client.
    fn warn(&mut self, line: &str) {
        let request = &self.start.request;
        if request.ends_job
            && request.terminal.is_none()
            && self.ranks.iter().any(|rank| rank.number == 0)
        {
            let event = Event::Output {
                rank: 0,
                stderr: true,
            };
            self.journal.push(event, format!("{line}\n").as_bytes());
        }
    }

    fn all_ranks_have_exited(&self) -> bool {
        self.ranks.iter().all(|rank| rank.exit.is_some())
    }

    fn on_exit(&mut self, pid: i32, exit: Exit) {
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
        if self.all_ranks_have_exited() && self.kill_at.is_none() {
            self.term_at.get_or_insert(Instant::now() + LINGER);
        }
    }

    /// Once every rank has exited, the step's outcome is theirs.
    fn set_ending(&mut self, ending: StepEnding) {
        if !self.all_ranks_have_exited() {
            self.ending.get_or_insert(ending);
        }
    }

    fn terminate(&mut self, ending: Option<StepEnding>) {
        if let Some(ending) = ending {
            self.set_ending(ending);
        }
        if self.kill_at.is_none() {
            self.term_at = Some(Instant::now());
        }
    }

    fn limit_at(&self) -> Option<Instant> {
        let limit = Duration::from_secs(self.start.request.resources.time_limit?);
        if self.ending.is_some() || self.kill_at.is_some() {
            return None;
        }
        self.began.checked_add(limit)
    }

    fn act_on_timers(&mut self) {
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
            hang_up_idle_shells();
            self.hang_up_at = Some(now + KILL_INTERVAL);
        }
        if self.kill_at.is_some_and(|at| at <= now) {
            self.signal(libc::SIGKILL);
            self.kill_at = Some(now + KILL_INTERVAL);
        }
    }

    fn signal(&self, signal: i32) {
        let table = ProcessTable::read();
        // Each ssh session has a process session of its own, and hears of the server's end as over any network.
        let is_spared = |pid| {
            let session = table.get(pid).map(|process| process.session);
            self.start.request.is_ssh_server()
                && self.ranks.iter().all(|rank| Some(rank.pid) != session)
        };
        for pid in table.descendants_of(&[nix::unistd::Pid::this()]) {
            if !is_spared(pid) && !container::spares(self.spec, pid, signal) {
                signals::send(pid, signal);
            }
        }
    }

    fn outcome(&mut self) -> StepOutcome {
        let exit = Exit::worst(self.ranks.iter().filter_map(|rank| rank.exit));
        let is_out_of_memory =
            exit != Some(Exit::Code(0)) && self.spec.cgroup.oom_kill() == Some(OomKill::OwnLimit);
        StepOutcome {
            attempt: self.spec.launch.attempt,
            number: self.start.number,
            ending: if is_out_of_memory {
                Some(StepEnding::OutOfMemory)
            } else {
                self.ending.clone()
            },
            exit,
            elapsed_ms: u64::try_from(self.began.elapsed().as_millis()).ok(),
            usage: children::usage(),
        }
    }
}

/// An interactive shell takes no notice of TERM. A hang-up would also end what it runs, which has its grace period, so
/// only a shell without children gets one.
fn hang_up_idle_shells() {
    let table = ProcessTable::read();
    for pid in table.descendants_of(&[nix::unistd::Pid::this()]) {
        // A shell that controls jobs has to ignore TTOU, and little else does.
        if signals::is_ignored_by(pid, libc::SIGTTOU) && table.descendants_of(&[pid]).is_empty() {
            signals::send(pid, libc::SIGHUP);
        }
    }
}
