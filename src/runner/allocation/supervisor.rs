//! Supervising one attempt, from its set-up to its outcome in the spool.
//!
//! The first cause of the end is the one that is recorded. Every process then gets TERM, and after the grace period
//! KILL. The outcome is written only when none is left, so the job's resources are really free by then.

use super::{
    clock::{JobClock, is_due},
    log_ends, run_hooks, script,
    setup::{self, Preparations},
    steps::Steps,
    warnings,
    workers::WorkerConnections,
};
use crate::{
    model::{Cause, Control, Ending, Exit, Outcome, SignalTarget, StepOrder, Usage},
    runner::{
        container,
        job::workspace,
        spool::{Claim, Spec},
    },
    sys::{
        account::Account, cgroup::OomKill, children, poll, process_table, signals, spawn::Child,
    },
};
use nix::{
    poll::{PollFd, PollFlags},
    sys::{signal::Signal, signalfd::SignalFd},
    unistd::Pid,
};
use std::{
    io,
    os::{fd::AsFd, unix::net::UnixListener},
    sync::Arc,
    time::{Duration, Instant},
};

/// How often memory is checked, and a kill repeated.
const TICK: Duration = Duration::from_secs(1);
/// For what the script leaves behind to end by itself, as a `tee` does once it has flushed.
const LINGER: Duration = Duration::from_secs(1);
/// The most grace that a job gets when it harms its neighbours, or its card is gone.
const ABORT_GRACE: Duration = Duration::from_secs(5);

pub struct Supervisor<'a> {
    spec: &'a Arc<Spec>,
    claim: &'a Claim,
    signals: &'a SignalFd,
    workers: WorkerConnections,
    /// Until it has been reaped.
    script: Option<Child>,
    /// Of the job's user, once the job has been set up.
    account: Option<Account>,
    steps: Steps<'a>,
    clock: JobClock,
    /// How many of the head's signals have been passed on.
    signals_delivered: u32,
    next_tick: Instant,
    term_at: Option<Instant>,
    kill_at: Option<Instant>,
    ending: Option<Ending>,
    /// Why the head wants it stopped.
    stop_cause: Option<Cause>,
    /// How the script exited, and after how long.
    exit: Option<(Exit, Duration)>,
    peak_bytes: u64,
    /// What the children of this process had used before the job.
    used_before: Usage,
    largest_child_kib: u64,
    owes_epilog: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        spec: &'a Arc<Spec>,
        claim: &'a Claim,
        signals: &'a SignalFd,
        listener: UnixListener,
    ) -> Supervisor<'a> {
        Supervisor {
            spec,
            claim,
            signals,
            workers: WorkerConnections::new(listener),
            script: None,
            account: None,
            steps: Steps::new(claim, spec.launch.attempt),
            clock: JobClock::start(spec.launch.time_limit, spec.launch.warning),
            signals_delivered: 0,
            next_tick: Instant::now() + TICK,
            term_at: None,
            kill_at: None,
            ending: None,
            stop_cause: None,
            exit: None,
            peak_bytes: 0,
            used_before: children::usage(),
            largest_child_kib: 0,
            owes_epilog: false,
        }
    }

    pub fn run(&mut self, preparations: &mut Preparations) -> io::Result<()> {
        if let Err(failure) = self.launch(preparations) {
            self.ending = Some(failure);
        }
        let outcome = self.watch()?;
        self.finish(outcome)
    }

    fn launch(&mut self, preparations: &mut Preparations) -> Result<(), Ending> {
        let account = setup::prepare(self.spec, self.claim, preparations)?;
        self.owes_epilog = true;
        let mut controls = Vec::new();
        if let Some(program) = &self.spec.hooks.prolog {
            run_hooks::prolog(program, self.spec, self.claim).map_err(Ending::BadNode)?;
            // Its time is not the job's, and the job may have been cancelled meanwhile.
            self.clock.restart();
            controls = self.workers.read_controls();
        }
        let is_stopped = controls
            .iter()
            .any(|control| matches!(control, Control::Stop | Control::Abort(_)));
        if !is_stopped && let Some(batch) = &self.spec.launch.batch {
            self.script = Some(script::start(self.spec, self.claim, batch, &account)?);
        }
        self.account = Some(account);
        // Only now, since a signal needs a process to go to.
        for control in &controls {
            self.obey(control);
        }
        Ok(())
    }

    /// Returns when no process of the job is left, however long one takes to die.
    fn watch(&mut self) -> io::Result<Outcome> {
        loop {
            while let Some(signal) = self.signals.read_signal()? {
                if signal.ssi_signo == Signal::SIGTERM as u32 {
                    let why = "the job's supervisor was told to stop, as in a shutdown";
                    self.end(Ending::Lost(why.into()), Duration::ZERO);
                }
            }
            // A script that had exited when an order came keeps its own outcome.
            let controls = self.workers.read_controls();
            let had_script = self.script.is_some();
            let mut children_left = self.reap();
            for control in &controls {
                self.obey(control);
            }
            // An order may have started a step.
            children_left |= self.steps.any_live();
            self.act_on_timers(children_left);
            if self.ending.is_some() && !children_left {
                // The script's exit has just had it checked.
                if !had_script {
                    self.check_memory();
                }
                if self.spec.cgroup.remove() {
                    return Ok(self.outcome());
                }
                self.spec.cgroup.kill();
                self.next_tick = Instant::now() + TICK / 10;
            }
            self.sleep()?;
        }
    }

    fn finish(&mut self, mut outcome: Outcome) -> io::Result<()> {
        // Before the outcome, which gives the space to the next job. It forks, so it also comes before the log's thread.
        workspace::clean_up(self.spec, self.account.as_ref());
        if outcome.exit.is_some()
            && let Some(account) = &self.account
        {
            outcome.log_ends = log_ends::finish(
                self.spec,
                account,
                &outcome.ending,
                self.stop_cause.as_ref(),
            );
        }
        self.claim.put_outcome(&outcome)?;
        // The worker reports the outcome when the control socket closes, so the epilog has the job's cards to itself.
        if self.owes_epilog
            && let Some(program) = &self.spec.hooks.epilog
        {
            run_hooks::epilog(
                program,
                self.spec,
                self.claim,
                outcome.exit.map(Exit::status),
            );
        }
        // A worker that is there forces the outcome to disk only if the head is slow to acknowledge it.
        self.workers.read_controls();
        if self.workers.is_empty() {
            self.claim.sync()?;
        }
        Ok(())
    }

    fn sleep(&self) -> io::Result<()> {
        let mut timers = vec![self.term_at];
        // A kill that is due is repeated at each tick.
        if !is_due(self.kill_at) {
            timers.push(self.kill_at);
        }
        if self.ending.is_none() {
            timers.extend([self.clock.warn_at(), self.clock.limit_at()]);
        }
        let until = timers
            .into_iter()
            .flatten()
            .fold(self.next_tick, Instant::min);
        let sources = std::iter::once(self.signals.as_fd())
            .chain(self.workers.sources())
            .chain(self.steps.sources())
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll::wait_for(sources.collect(), until)
    }

    /// Returns whether any child is left.
    fn reap(&mut self) -> bool {
        let reaped = children::reap();
        self.largest_child_kib = self.largest_child_kib.max(reaped.largest_kib);
        for &(pid, exit) in &reaped.ended {
            if let Some(script) = self.script.take_if(|script| script.pid.as_raw() == pid) {
                self.on_script_exit(script, exit);
            }
        }
        if self.steps.collect_ended(&reaped.ended) {
            self.workers.notify();
        }
        reaped.children_left
    }

    fn on_script_exit(&mut self, script: Child, exit: Exit) {
        let failure = script.failure();
        if failure.is_none() {
            self.exit = Some((exit, self.clock.elapsed()));
        }
        self.check_memory();
        self.end(failure.unwrap_or(Ending::Exited), LINGER);
        self.record_early_outcome();
    }

    /// Keeps the job's own ending safe from whatever happens during the clean-up. Returns whether there was one.
    fn record_early_outcome(&self) -> bool {
        let outcome = self.outcome();
        // The worker must first see whether a card was the cause.
        let failed_with_cards = outcome.ending == Ending::Exited
            && outcome.exit != Some(Exit::Code(0))
            && !self.spec.launch.share.gpus.is_empty();
        outcome.ending.is_jobs_own()
            && !failed_with_cards
            && self.claim.put_early_outcome(outcome).is_ok()
    }

    fn obey(&mut self, control: &Control) {
        self.signals_delivered += u32::from(control.is_signal());
        let is_forwarded = self.spec.launch.forwarding.is_some();
        match *control {
            // The forwarder ends once the job has. Without a cause, another attempt follows the job, which goes on.
            Control::Stop if is_forwarded && self.stop_cause.is_some() && self.script.is_some() => {
                if self.claim.mark_cancelled().is_err() {
                    self.end(Ending::Stopped, Duration::ZERO);
                }
            }
            Control::TimeLimit(_) if is_forwarded => {}
            Control::StopCause(ref cause) => self.stop_cause = Some(cause.clone()),
            Control::Stop => self.end(Ending::Stopped, Duration::ZERO),
            Control::Yield => {
                if self.ending.is_none()
                    && let Some(warning) = self.spec.launch.warning
                {
                    self.signal(warning.signal, warning.target);
                    self.end(Ending::Stopped, self.kill_grace());
                }
            }
            Control::Abort(ref ending) => {
                self.end(ending.clone(), Duration::ZERO);
                let deadline = Instant::now() + ABORT_GRACE.min(self.kill_grace());
                self.kill_at = Some(self.kill_at.map_or(deadline, |at| at.min(deadline)));
            }
            Control::Signal { signal, target } => self.signal(signal, target),
            Control::MissedSignal(missed) if missed.number > self.signals_delivered => {
                self.signals_delivered = missed.number;
                match missed.step {
                    Some(number) => self.steps.tell(number, &StepOrder::Signal(missed.signal)),
                    None => self.signal(missed.signal, missed.target),
                }
            }
            Control::MissedSignal(_) => {}
            Control::StartStep(ref start) if self.ending.is_none() => self.steps.start(start),
            // The job's outcome will stand for the step's.
            Control::StartStep(_) => {}
            Control::Step(number, ref order) => self.steps.tell(number, order),
            Control::TimeLimit(limit) => self.clock.set_limit(limit),
            Control::Warn(ref line) => {
                if let Some(account) = &self.account {
                    warnings::show(self.spec, account, line);
                }
                self.steps.tell_all(&StepOrder::Warn(line.clone()));
            }
        }
    }

    fn kill_grace(&self) -> Duration {
        Duration::from_secs(self.spec.launch.kill_grace)
    }

    /// Begins the job's end, unless that has begun. TERM follows after `delay`.
    fn end(&mut self, ending: Ending, delay: Duration) {
        if self.ending.is_none() {
            self.ending = Some(ending);
            self.term_at = Some(Instant::now() + delay);
        }
    }

    fn act_on_timers(&mut self, children_left: bool) {
        if self.ending.is_none() {
            if let Some(warning) = self.clock.take_due_warning() {
                self.signal(warning.signal, warning.target);
            }
            if is_due(self.clock.limit_at()) {
                self.end(Ending::TimedOut, Duration::ZERO);
            }
        }
        if is_due(Some(self.next_tick)) {
            self.next_tick = Instant::now() + TICK;
            self.check_memory();
        }
        if is_due(self.term_at) {
            self.term_at = None;
            self.terminate(children_left);
        }
        if is_due(self.kill_at) {
            self.spec.cgroup.kill();
            self.signal(libc::SIGKILL, SignalTarget::All);
        }
    }

    fn terminate(&mut self, children_left: bool) {
        self.steps.tell_all(&StepOrder::EndWithJob);
        // A stopped process would never see the TERM.
        self.signal(libc::SIGCONT, SignalTarget::All);
        self.signal(libc::SIGTERM, SignalTarget::All);
        if self.kill_at.is_none() {
            self.kill_at = Instant::now().checked_add(self.kill_grace());
        }
        // The clean-up may take the whole grace period.
        if children_left && self.record_early_outcome() {
            self.workers.notify();
            _ = self.claim.sync();
        }
    }

    /// On cgroup v1 the kernel kills one process, and the script might go on without it and report success.
    fn check_memory(&mut self) {
        let cgroup = &self.spec.cgroup;
        self.peak_bytes = self.peak_bytes.max(cgroup.needed_bytes().unwrap_or(0));
        if self.ending.is_none()
            && let Some(kill) = cgroup.oom_kill()
        {
            self.ending = Some(match kill {
                OomKill::OwnLimit => Ending::OutOfMemory {
                    limit_mib: self.spec.launch.share.memory_mib,
                    peak_mib: cgroup.peak_bytes().map(|bytes| bytes.div_ceil(1 << 20)),
                },
                OomKill::WholeBox => Ending::Lost(
                    "it ran out of memory as a whole, and its kernel killed the job, which was within its limit".into(),
                ),
            });
            self.kill_at = Some(Instant::now());
            self.steps.tell_all(&StepOrder::EndWithJob);
            cgroup.kill();
        }
    }

    fn signal(&self, signal: i32, target: SignalTarget) {
        let script = self.script.as_ref().map(|script| script.pid);
        let others: Vec<Pid> = match target {
            SignalTarget::Batch => {
                // It goes unmarked: a script that has become an srun by `exec` is meant to pass this one on.
                if let Some(pid) = script {
                    signals::send(pid, signal);
                }
                return;
            }
            SignalTarget::Steps => self.steps.processes(),
            SignalTarget::All => {
                let in_cgroup = self.spec.cgroup.processes();
                let all = in_cgroup.unwrap_or_else(process_table::own_descendants);
                // The script comes first, so that it cannot see its children die and go on. It may not have joined
                // the cgroup yet.
                if let Some(pid) = script {
                    signals::send_job_wide(pid, signal);
                }
                all
            }
        };
        for pid in others {
            if Some(pid) != script
                && !self.steps.is_supervisor(pid)
                && !container::spares(self.spec, pid, signal)
            {
                signals::send_job_wide(pid, signal);
            }
        }
    }

    fn outcome(&self) -> Outcome {
        let mut usage = Usage::default();
        if self.exit.is_some() || self.steps.any_started() {
            usage = children::usage().since(&self.used_before);
            // Sampling misses a short peak, and the largest single process misses a sum.
            usage.peak_memory_kib = Some(self.largest_child_kib.max(self.peak_bytes >> 10));
        }
        let elapsed = self
            .exit
            .map_or(self.clock.elapsed(), |(_, elapsed)| elapsed);
        let mut ending = self.ending.clone().unwrap_or(Ending::Stopped);
        if self.spec.launch.forwarding.is_some()
            && let Some(status) = self
                .claim
                .remote_status()
                .filter(|status| status.end.is_some())
        {
            ending = Ending::Remote(status.into());
        }
        Outcome {
            attempt: self.spec.launch.attempt,
            ending,
            exit: self.exit.map(|(exit, _)| exit),
            elapsed_ms: u64::try_from(elapsed.as_millis()).ok(),
            usage,
            series: Default::default(),
            log_ends: Vec::new(),
        }
    }
}
