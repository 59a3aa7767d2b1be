//! One allocation's keeper on one node. It outlives the worker, and needs neither worker nor head to end the job on
//! time and to record how it ended.

use super::{
    account::Account,
    assignment::Channel,
    cgroup::{self, Limits},
    devices, hooks,
    keepers::Keepers,
    log_ends,
    processes::{self, Beginning, Lines, Reaped},
    spawn::{self, Child},
    spool::{Claim, Spec},
    tree, workspace,
};
use crate::{
    model::{Control, Ending, Exit, Outcome, SignalTarget, StepOrder, Usage, signals},
    sys::state_dir,
    wire::link::Batch,
};
use nix::{
    poll::{PollFd, PollFlags},
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
        socket::{getsockopt, sockopt::PeerCredentials},
    },
    unistd::{self, Pid, Uid},
};
use std::{
    fs::File,
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixListener},
    path::PathBuf,
    time::{Duration, Instant},
};

/// How often memory is looked at, and a kill repeated.
const TICK: Duration = Duration::from_secs(1);
/// For what the script leaves behind to end by itself, as a `tee` does once it has flushed.
const LINGER: Duration = Duration::from_secs(1);

/// The most grace that a job gets when it harms its neighbours, or its card is gone.
const ABORT_GRACE: Duration = Duration::from_secs(5);

fn process_limit(cpus: u32) -> u64 {
    4096 + 1024 * u64::from(cpus)
}

/// Standard input is the [`Channel`] from the worker.
pub fn run() -> io::Result<()> {
    processes::close_inherited();
    unistd::setsid()?;
    prctl::set_child_subreaper(true)?;
    // Each step takes a descriptor here, and each rank four in its keeper.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    let watched = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM]);
    watched.thread_block()?;
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    let channel = Channel(io::stdin().as_fd().try_clone_to_owned()?.into());
    unistd::dup2_stdin(File::open("/dev/null")?)?;

    let mut refuge = None;
    while let Some((claim, listener)) = channel.next_assignment() {
        listener.set_nonblocking(true)?;
        let spec = claim.spec().ok_or(io::ErrorKind::InvalidData)?;
        let mut supervisor = Supervisor::new(&spec, &claim, &signals, listener);
        if let Err(failure) = take_refuge(&spec, &mut refuge).and_then(|()| supervisor.launch()) {
            supervisor.ending = Some(failure);
        }
        supervisor.see_through()?;
        // A child that is stuck on a mount would be taken for the next job's.
        if !processes::reap().children_left {
            channel.offer();
        }
    }
    Ok(())
}

fn failed(what: &'static str) -> impl Fn(io::Error) -> Ending {
    move |error| Ending::BadNode(format!("cannot {what}: {error}"))
}

/// `taken` is where this process is already. A move can stall for tens of milliseconds, even to the same place.
fn take_refuge(spec: &Spec, taken: &mut Option<PathBuf>) -> Result<(), Ending> {
    if let Some(dir) = spec.refuge.as_ref().filter(|_| spec.refuge != *taken) {
        cgroup::write(&dir.join("cgroup.procs"), 0)
            .map_err(failed("leave the worker's service"))?;
        *taken = Some(dir.clone());
    }
    Ok(())
}

struct Supervisor<'a> {
    spec: &'a Spec,
    claim: &'a Claim,
    signals: &'a SignalFd,
    listener: UnixListener,
    workers: Vec<Lines>,
    script: Option<Child>,
    /// Of the script, once that has started.
    account: Option<Account>,
    keepers: Keepers<'a>,
    began: Instant,
    time_limit: Option<u64>,
    warned: bool,
    /// How many of the head's signals have been passed on.
    signals_delivered: u32,
    next_tick: Instant,
    term_at: Option<Instant>,
    kill_at: Option<Instant>,
    /// The first cause wins.
    ending: Option<Ending>,
    exit: Option<(Exit, Duration)>,
    peak_bytes: u64,
    /// What the children of this process had used before the job, and the largest of them since.
    used_before: Usage,
    largest_child_kib: u64,
    owes_epilog: bool,
}

impl<'a> Supervisor<'a> {
    fn new(
        spec: &'a Spec,
        claim: &'a Claim,
        signals: &'a SignalFd,
        listener: UnixListener,
    ) -> Supervisor<'a> {
        let began = Instant::now();
        Supervisor {
            spec,
            claim,
            signals,
            listener,
            workers: Vec::new(),
            script: None,
            account: None,
            keepers: Keepers::new(claim, spec.launch.attempt),
            began,
            time_limit: spec.launch.time_limit,
            warned: false,
            signals_delivered: 0,
            next_tick: began + TICK,
            term_at: None,
            kill_at: None,
            ending: None,
            exit: None,
            peak_bytes: 0,
            used_before: processes::usage_of_children(),
            largest_child_kib: 0,
            owes_epilog: false,
        }
    }

    fn launch(&mut self) -> Result<(), Ending> {
        let spec = self.spec;
        let claim = self.claim;
        let share = &self.spec.launch.share;
        claim
            .mark_started(&Beginning::now())
            .map_err(failed("write to the spool"))?;
        let account =
            Account::find(&spec.launch.user, &spec.accounts).map_err(Ending::NoAccount)?;
        let limits = Limits {
            memory_mib: share.memory_mib,
            processes: process_limit(share.cpus),
            cores: &spec.cores,
            quota: spec.quota,
        };
        spec.cgroup
            .create(&limits)
            .map_err(failed("make the job's cgroup"))?;
        let filtered = spec
            .gpu_minors
            .as_ref()
            .map(|minors| devices::allow_only(&spec.cgroup, minors));
        filtered
            .transpose()
            .map_err(failed("keep the job from other GPUs"))?;
        workspace::prepare(spec, &account)
            .map_err(failed("make the job's folders on the scratch disk"))?;
        self.owes_epilog = true;
        let mut early = Vec::new();
        if spec.hooks.prolog.is_some() {
            hooks::prolog(spec, claim).map_err(Ending::BadNode)?;
            // Its time is not the job's, and the job may have been cancelled meanwhile.
            self.began = Instant::now();
            early = self.read_controls();
        }
        let is_stopped = early
            .iter()
            .any(|control| matches!(control, Control::Stop | Control::Abort(_)));
        if let Some(batch) = spec.launch.batch.as_ref().filter(|_| !is_stopped) {
            self.start_script(batch, account)?;
        }
        // Only now, since a signal needs a process to go to.
        for control in &early {
            self.obey(control);
        }
        Ok(())
    }

    fn start_script(&mut self, batch: &Batch, account: Account) -> Result<(), Ending> {
        let spec = self.spec;
        let claim = self.claim;
        let write_script = || {
            let mut file = state_dir::private_file(&claim.script())?;
            file.write_all(&batch.script)?;
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o500))?;
            std::os::unix::fs::fchown(file, Some(account.uid.as_raw()), None)
        };
        write_script().map_err(failed("write the script to the spool"))?;
        let exec = || spawn::exec_script(spec, batch, &account, &claim.script());
        self.script = Some(
            spawn::start(spec, &account, &spec.cores, exec).map_err(failed("start a process"))?,
        );
        self.account = Some(account);
        Ok(())
    }

    fn see_through(&mut self) -> io::Result<()> {
        let spec = self.spec;
        let claim = self.claim;
        let mut outcome = self.watch()?;
        if let Some(account) = self.account.as_ref().filter(|_| outcome.exit.is_some()) {
            outcome.log_ends = log_ends::collect(spec, account).unwrap_or_default();
        }
        // Before the outcome, which gives the space to the next job. The worker's next start tries again.
        _ = tree::remove(&spec.disk.tmpdir(spec.launch.attempt));
        claim.put_outcome(&outcome)?;
        // The worker reports the outcome when the control socket closes, so the epilog has the job's cards to itself.
        if self.owes_epilog {
            hooks::epilog(spec, claim, outcome.exit.map(Exit::status));
        }
        self.read_controls();
        if self.workers.is_empty() {
            claim.sync()
        } else {
            Ok(())
        }
    }

    /// Returns when no process of the job is left, however long one takes to die.
    fn watch(&mut self) -> io::Result<Outcome> {
        loop {
            while let Some(signal) = self.signals.read_signal()? {
                if signal.ssi_signo == Signal::SIGTERM as u32 {
                    self.end(
                        Ending::Lost(
                            "the job's supervisor was told to stop, as in a shutdown".into(),
                        ),
                        Duration::ZERO,
                    );
                }
            }
            // A script that had exited when an order came keeps its own outcome.
            let controls = self.read_controls();
            let mut children_left = self.reap();
            for control in &controls {
                self.obey(control);
            }
            // An order may have started a keeper.
            children_left |= self.keepers.any_live();
            self.keep_time(children_left);
            if self.ending.is_some() && !children_left {
                self.check_memory();
                if self.spec.cgroup.remove() {
                    return Ok(self.outcome());
                }
                self.spec.cgroup.kill();
                self.next_tick = Instant::now() + TICK / 10;
            }
            self.sleep()?;
        }
    }

    fn sleep(&self) -> io::Result<()> {
        let now = Instant::now();
        let due = [
            self.term_at,
            self.kill_at.filter(|&at| at > now),
            self.warn_at(),
            self.limit_at(),
        ];
        let others = self
            .workers
            .iter()
            .filter_map(Lines::source)
            .chain(self.keepers.sources());
        let sources = [self.signals.as_fd(), self.listener.as_fd()]
            .into_iter()
            .chain(others);
        let sources = sources
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        processes::wait_for(
            sources,
            due.into_iter().flatten().fold(self.next_tick, Instant::min),
        )
    }

    /// Whether any child is left.
    fn reap(&mut self) -> bool {
        let Reaped {
            ended,
            children_left,
            largest_kib,
        } = processes::reap();
        self.largest_child_kib = self.largest_child_kib.max(largest_kib);
        for &(pid, exit) in &ended {
            let Some(script) = self.script.take_if(|script| script.pid.as_raw() == pid) else {
                continue;
            };
            let failure = script.failure();
            self.exit = failure.is_none().then(|| (exit, self.began.elapsed()));
            self.check_memory();
            self.end(failure.unwrap_or(Ending::Exited), LINGER);
            self.record_ending();
        }
        if self
            .keepers
            .take_news(&ended.iter().map(|&(pid, _)| pid).collect::<Vec<_>>())
        {
            self.wake_workers();
        }
        children_left
    }

    fn wake_workers(&self) {
        for worker in &self.workers {
            _ = worker.stream().write_all(b"\n");
        }
    }

    /// Keeps the job's own ending for whatever may happen during the clean-up. Says whether there was one.
    fn record_ending(&self) -> bool {
        let outcome = self.outcome();
        // The worker must first see whether a card was the cause.
        let failed_with_cards = outcome.ending == Ending::Exited
            && outcome.exit != Some(Exit::Code(0))
            && !self.spec.launch.share.gpus.is_empty();
        outcome.ending.is_jobs_own()
            && !failed_with_cards
            && self.claim.put_early_outcome(outcome).is_ok()
    }

    fn read_controls(&mut self) -> Vec<Control> {
        while let Ok((stream, _)) = self.listener.accept() {
            let is_worker = getsockopt(&stream, PeerCredentials)
                .is_ok_and(|peer| peer.uid() == Uid::effective().as_raw());
            if is_worker && stream.set_nonblocking(true).is_ok() {
                self.workers.push(Lines::new(stream));
            }
        }
        let controls = self.workers.iter_mut().flat_map(Lines::read).collect();
        self.workers.retain(|worker| worker.source().is_some());
        controls
    }

    fn obey(&mut self, control: &Control) {
        self.signals_delivered += u32::from(control.is_signal());
        match *control {
            Control::Stop => self.end(Ending::Stopped, Duration::ZERO),
            Control::Yield => {
                if let Some(warning) = self.spec.launch.warning.filter(|_| self.ending.is_none()) {
                    self.signal(warning.signal, warning.target);
                    self.end(
                        Ending::Stopped,
                        Duration::from_secs(self.spec.launch.kill_grace),
                    );
                }
            }
            Control::Abort(ref ending) => {
                self.end(ending.clone(), Duration::ZERO);
                let deadline = Instant::now()
                    + ABORT_GRACE.min(Duration::from_secs(self.spec.launch.kill_grace));
                self.kill_at = Some(self.kill_at.map_or(deadline, |at| at.min(deadline)));
            }
            Control::Signal { signal, target } => self.signal(signal, target),
            Control::MissedSignal(missed) if missed.number > self.signals_delivered => {
                self.signals_delivered = missed.number;
                match missed.step {
                    Some(number) => self
                        .keepers
                        .tell(Some(number), StepOrder::Signal(missed.signal)),
                    None => self.signal(missed.signal, missed.target),
                }
            }
            Control::MissedSignal(_) => {}
            Control::StartStep(ref start) if self.ending.is_none() => self.keepers.start(start),
            // The job's outcome will stand for the step's.
            Control::StartStep(_) => {}
            Control::Step(number, order) => self.keepers.tell(Some(number), order),
            Control::TimeLimit(limit) => {
                self.time_limit = limit;
                // After an extension, the warning is due once more.
                self.warned &= self.warning_time().is_some_and(|at| at <= Instant::now());
            }
        }
    }

    fn end(&mut self, ending: Ending, delay: Duration) {
        if self.ending.is_none() {
            self.ending = Some(ending);
            self.term_at = Some(Instant::now() + delay);
        }
    }

    fn limit_at(&self) -> Option<Instant> {
        self.began
            .checked_add(Duration::from_secs(self.time_limit?))
            .filter(|_| self.ending.is_none())
    }

    /// A warning that would be due at the very start comes half-way instead, when the job has its handler in place.
    fn warning_time(&self) -> Option<Instant> {
        let limit = self.time_limit?;
        let before = self.spec.launch.warning?.seconds_before;
        self.began.checked_add(if before < limit {
            Duration::from_secs(limit - before)
        } else {
            Duration::from_secs(limit) / 2
        })
    }

    fn warn_at(&self) -> Option<Instant> {
        self.warning_time()
            .filter(|_| !self.warned && self.ending.is_none())
    }

    fn keep_time(&mut self, children_left: bool) {
        let now = Instant::now();
        let due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
        if let Some(warning) = self.spec.launch.warning.filter(|_| due(self.warn_at())) {
            self.warned = true;
            self.signal(warning.signal, warning.target);
        }
        if due(self.limit_at()) {
            self.end(Ending::TimedOut, Duration::ZERO);
        }
        if due(Some(self.next_tick)) {
            self.next_tick = now + TICK;
            self.check_memory();
        }
        if self.term_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.keepers.tell(None, StepOrder::EndWithJob);
            // A stopped process would never see the TERM.
            self.signal(libc::SIGCONT, SignalTarget::All);
            self.signal(libc::SIGTERM, SignalTarget::All);
            self.kill_at = self
                .kill_at
                .or(now.checked_add(Duration::from_secs(self.spec.launch.kill_grace)));
            // The clean-up may take the whole grace period.
            if children_left && self.record_ending() {
                self.wake_workers();
                _ = self.claim.sync();
            }
        }
        if due(self.kill_at) {
            self.spec.cgroup.kill();
            self.signal(signals::KILL, SignalTarget::All);
        }
    }

    /// On v1 the kernel kills one process, and the script might go on without it and report success.
    fn check_memory(&mut self) {
        let cgroup = &self.spec.cgroup;
        self.peak_bytes = self.peak_bytes.max(cgroup.needed_bytes().unwrap_or(0));
        if self.ending.is_none() && cgroup.ran_out_of_memory() {
            let peak_mib = cgroup.peak_bytes().map(|bytes| bytes.div_ceil(1 << 20));
            self.ending = Some(Ending::OutOfMemory {
                limit_mib: self.spec.launch.share.memory_mib,
                peak_mib,
            });
            self.kill_at = Some(Instant::now() - Duration::from_millis(1));
            self.keepers.tell(None, StepOrder::EndWithJob);
            cgroup.kill();
        }
    }

    fn signal(&self, signal: i32, target: SignalTarget) {
        let mut pids: Vec<Pid> = match target {
            SignalTarget::All => self
                .spec
                .cgroup
                .processes()
                .unwrap_or_else(processes::descendants),
            SignalTarget::Steps => self.keepers.processes(),
            SignalTarget::Batch => Vec::new(),
        };
        pids.retain(|&pid| !self.keepers.is_keeper(pid));
        // The script comes first, so that it cannot see its children die and go on. It may not have joined the cgroup yet.
        let script = self
            .script
            .as_ref()
            .map(|script| script.pid)
            .filter(|_| target != SignalTarget::Steps);
        for pid in script
            .into_iter()
            .chain(pids.into_iter().filter(|&pid| Some(pid) != script))
        {
            match target {
                // A script that has become an srun by `exec` is meant to pass this one on.
                SignalTarget::Batch => crate::sys::signals::send(pid, signal),
                SignalTarget::All | SignalTarget::Steps => {
                    crate::sys::signals::send_job_wide(pid, signal)
                }
            }
        }
    }

    fn outcome(&self) -> Outcome {
        let ran = self.exit.is_some() || self.keepers.any_started();
        let used = if ran {
            processes::usage_of_children().since(&self.used_before)
        } else {
            Usage::default()
        };
        let elapsed = self
            .exit
            .map_or(self.began.elapsed(), |(_, elapsed)| elapsed);
        Outcome {
            attempt: self.spec.launch.attempt,
            ending: self.ending.clone().unwrap_or(Ending::Stopped),
            exit: self.exit.map(|(exit, _)| exit),
            elapsed_ms: u64::try_from(elapsed.as_millis()).ok(),
            // Sampling misses a short peak, and the largest single process misses a sum.
            usage: Usage {
                peak_memory_kib: ran.then(|| self.largest_child_kib.max(self.peak_bytes >> 10)),
                ..used
            },
            series: Default::default(),
            log_ends: Vec::new(),
        }
    }
}
