//! The table of this node's attempts. An attempt is live from its launch until its outcome is final, and then ended until
//! the head acknowledges that. While it is either, a repeated launch changes nothing.

use super::{
    adoption::{self, Found},
    job_log,
    outbox::Outbox,
    setup::NodeSetup,
    shared_logins::SharedLogins,
    supervisor_pool::{Supervisor, SupervisorPool},
    unread,
    watcher::{self, AttemptEvent},
};
use crate::{
    gpu::{GpuMonitor, Holder},
    model::{
        AttemptId, Control, Ending, NodeAllocation, Outcome, RemoteStatus, StepOrder, StepOutcome,
    },
    runner::{
        container::Runtimes,
        spool::{Claim, JobStart, Spec, UNREAD_PREFIX},
    },
    sys::{cgroup::Cgroup, folders, state_dir},
    wire::link::{Launch, ToHead},
    worker::meters::{Meters, Subject},
};
use anyhow::Result;
use std::{collections::BTreeMap, io, os::unix::net::UnixStream, path::PathBuf};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::spawn_blocking,
};

/// More could make the report too long for one message.
const MAX_LOG_ENDS_IN_A_REPORT: usize = 128;

struct Live {
    /// For the log.
    label: String,
    controls: UnboundedSender<Control>,
    cores: Vec<usize>,
    share: NodeAllocation,
    cgroup: Cgroup,
    shared_login: Option<PathBuf>,
    /// Absent for one that an earlier worker started.
    supervisor: Option<Supervisor>,
}

pub struct Attempts {
    setup: NodeSetup,
    live: BTreeMap<AttemptId, Live>,
    ended: BTreeMap<AttemptId, Outcome>,
    outbox: Outbox,
    meters: Meters,
    supervisors: SupervisorPool,
    shared_logins: SharedLogins,
    event_sender: UnboundedSender<AttemptEvent>,
    events: UnboundedReceiver<AttemptEvent>,
}

impl Attempts {
    /// Takes over what is in the spool.
    pub fn adopt(setup: NodeSetup) -> Result<Attempts> {
        state_dir::make_passable(&setup.spool)?;
        let in_spool = adoption::read_spool(&setup)?;
        let (event_sender, events) = unbounded_channel();
        let mut attempts = Attempts {
            shared_logins: SharedLogins::adopt(&setup.spool),
            setup,
            live: BTreeMap::new(),
            ended: BTreeMap::new(),
            outbox: Outbox::default(),
            meters: Meters::default(),
            supervisors: SupervisorPool::default(),
            event_sender,
            events,
        };
        for (id, found) in in_spool {
            let claim = attempts.setup.claim(id);
            match found {
                Found::Live(spec, control) => attempts.watch(*spec, control, None),
                Found::Ended(mut outcome) => {
                    outcome.series =
                        attempts
                            .meters
                            .finish((id, None), claim.dir(), &mut outcome.usage);
                    _ = claim.sync();
                    attempts.ended.insert(id, *outcome);
                }
                Found::Void => claim.discard()?,
            }
        }
        for name in folders::names_in::<String>(&attempts.setup.spool) {
            if let Some(Ok(id)) = name.strip_prefix(UNREAD_PREFIX).map(str::parse)
                && !attempts.knows(id)
            {
                unread::expire(&attempts.setup.claim(id));
            }
        }
        Ok(attempts)
    }

    pub fn setup(&self) -> &NodeSetup {
        &self.setup
    }

    pub fn meters(&self) -> &Meters {
        &self.meters
    }

    pub fn knows(&self, id: AttemptId) -> bool {
        self.live.contains_key(&id) || self.ended.contains_key(&id)
    }

    /// `None` unless the attempt is live.
    pub fn share(&self, id: AttemptId) -> Option<&NodeAllocation> {
        self.live.get(&id).map(|live| &live.share)
    }

    pub fn shares(&self) -> impl Iterator<Item = (AttemptId, &NodeAllocation)> {
        self.live.iter().map(|(id, live)| (*id, &live.share))
    }

    pub fn remote_statuses(&self) -> Vec<(AttemptId, RemoteStatus)> {
        let forwarded = self.shares().filter(|(_, share)| share.remote.is_some());
        forwarded
            .filter_map(|(id, _)| Some((id, self.setup.claim(id).remote_status()?)))
            .collect()
    }

    pub fn holders(&self, gpu: u32) -> Vec<Holder> {
        self.shares()
            .filter(|(_, share)| share.gpus.contains(&gpu))
            .map(|(attempt, _)| Holder {
                attempt,
                supervisor_pid: self.setup.claim(attempt).job_start().map(|start| start.pid),
            })
            .collect()
    }

    /// Of the RAM that is booked. A job whose use cannot be measured is taken to use all that it was given.
    pub fn memory_in_use_mib(&self, outside_cgroup_mib: impl Fn(AttemptId) -> u64) -> u64 {
        let in_use = |(&id, live): (&AttemptId, &Live)| {
            let booked = live.share.memory_mib;
            let in_cgroup = live.cgroup.needed_bytes();
            in_cgroup.map_or(booked, |bytes| {
                booked.min((bytes >> 20) + outside_cgroup_mib(id))
            })
        };
        self.live.iter().map(in_use).sum()
    }

    pub fn launch(&mut self, launch: Launch, gpus: &GpuMonitor) {
        let id = launch.attempt;
        if self.knows(id) {
            return;
        }
        job_log::note_start(&launch);
        self.setup.hierarchy.renew();
        let taken_cores = self.live.values().flat_map(|live| &live.cores);
        let spec = self
            .setup
            .spec_for(launch, gpus, &taken_cores.copied().collect());
        let claim = self.setup.claim(id);
        match self.start_supervisor(&spec, &claim) {
            Ok((control, supervisor)) => self.watch(spec, Some(control), Some(supervisor)),
            Err(error) => {
                let why = format!(
                    "cannot start a supervisor in {}: {error}",
                    claim.dir().display()
                );
                self.finish_unstarted(id, Ending::BadNode(why));
            }
        }
    }

    fn start_supervisor(
        &mut self,
        spec: &Spec,
        claim: &Claim,
    ) -> io::Result<(UnixStream, Supervisor)> {
        let listener = claim.create(spec)?;
        let control = claim.connect()?;
        let supervisor = self
            .supervisors
            .assign(&spec.launch.user, claim, &listener)?;
        Ok((control, supervisor))
    }

    fn watch(&mut self, spec: Spec, control: Option<UnixStream>, supervisor: Option<Supervisor>) {
        let id = spec.launch.attempt;
        let (controls, receiver) = unbounded_channel();
        if let Some(file) = &spec.shared_login {
            self.shared_logins.note_use(file);
        }
        let live = Live {
            label: job_log::label(&spec.launch),
            controls,
            cores: spec.cores,
            share: spec.launch.share,
            cgroup: spec.cgroup,
            shared_login: spec.shared_login,
            supervisor,
        };
        self.live.insert(id, live);
        let claim = self.setup.claim(id);
        tokio::spawn(watcher::watch(
            id,
            claim,
            control,
            receiver,
            self.event_sender.clone(),
        ));
    }

    pub fn control(&mut self, id: AttemptId, control: Control) {
        if let Control::Step(number, StepOrder::Acknowledge) = control {
            _ = self.setup.claim(id).discard_step_outcome(number);
            self.outbox.acknowledge_step(id, number);
        } else if let Some(live) = self.live.get(&id) {
            _ = live.controls.send(control);
        } else if control == Control::Stop && !self.knows(id) {
            // The launch never arrived, and the head waits to hear that nothing is left.
            self.finish_unstarted(id, Ending::Stopped);
        }
    }

    pub fn abort(&mut self, endings: Vec<(AttemptId, Ending)>) {
        for (id, ending) in endings {
            self.control(id, Control::Abort(ending));
        }
    }

    /// After [`AttemptEvent::Ended`], the attempt stays live until it is passed to [`Attempts::finish`].
    pub async fn next_event(&mut self) -> Option<AttemptEvent> {
        self.events.recv().await
    }

    /// Queues for the head the outcomes of the attempt's steps, and its own early one.
    pub fn read_spool(&mut self, id: AttemptId) {
        self.queue_step_outcomes(id);
        if let Some(outcome) = self.setup.claim(id).early_outcome() {
            self.outbox.push_early(id, outcome);
        }
    }

    fn queue_step_outcomes(&mut self, id: AttemptId) {
        let claim = self.setup.claim(id);
        for mut outcome in claim.step_outcomes() {
            if !self.outbox.has_step(id, outcome.number) {
                self.meters
                    .finish((id, Some(outcome.number)), claim.dir(), &mut outcome.usage);
                self.outbox.push_step(id, outcome);
            }
        }
    }

    /// Makes the outcome final: it frees what the attempt held, and queues the outcome for the head.
    pub fn finish(&mut self, mut outcome: Outcome) {
        let id = outcome.attempt;
        let claim = self.setup.claim(id);
        let live = self.live.remove(&id);
        job_log::note_end(
            &outcome,
            &claim,
            live.as_ref().map(|live| live.label.clone()),
        );
        self.queue_step_outcomes(id);
        outcome.series = self
            .meters
            .finish((id, None), claim.dir(), &mut outcome.usage);
        if let Some(supervisor) = live.and_then(|live| live.supervisor) {
            self.supervisors.take_back(supervisor);
        }
        self.ended.insert(id, outcome.clone());
        self.outbox.push(outcome);
    }

    pub fn finish_unstarted(&mut self, id: AttemptId, ending: Ending) {
        self.finish(Outcome::unmeasured(id, ending));
    }

    pub fn next_message(&mut self) -> Option<ToHead> {
        self.outbox.pop()
    }

    /// For a new connection: every outcome of an attempt or a step that the head has not acknowledged.
    pub fn take_unacknowledged(&mut self) -> (Vec<Outcome>, Vec<StepOutcome>) {
        self.outbox = Outbox::default();
        let ids: Vec<AttemptId> = self.live.keys().chain(self.ended.keys()).copied().collect();
        for id in ids {
            self.read_spool(id);
        }
        let mut outcomes: Vec<Outcome> = self.ended.values().cloned().collect();
        for outcome in outcomes.iter_mut().skip(MAX_LOG_ENDS_IN_A_REPORT) {
            outcome.log_ends = Vec::new();
        }
        (outcomes, self.outbox.take_steps())
    }

    /// Removes an ended attempt, whose outcome the head has committed.
    pub fn forget(&mut self, id: AttemptId) {
        if self.ended.remove(&id).is_some() {
            let claim = self.setup.claim(id);
            unread::expire(&claim);
            spawn_blocking(move || claim.discard());
            self.keep_a_spare();
        }
    }

    /// Lets go of the supervisors and the login environments that no task has needed for a while.
    pub fn release_unused(&mut self) {
        self.supervisors.dismiss_idle();
        for file in self.live.values().flat_map(|live| &live.shared_login) {
            self.shared_logins.note_use(file);
        }
        self.shared_logins.remove_unused();
    }

    /// Does ahead of time what would otherwise delay each launch.
    pub fn prepare_for_launches(&mut self) {
        self.setup.runtimes = Runtimes::find();
        self.keep_a_spare();
    }

    fn keep_a_spare(&mut self) {
        self.supervisors
            .keep_a_spare(self.setup.hierarchy.supervisor_cgroup.as_deref());
    }

    /// Samples what each live attempt, and each of its running steps, uses.
    pub fn measure(&mut self, gpus: &GpuMonitor) {
        let mut subjects = Vec::new();
        // What a forwarder uses is not its job's.
        for (&id, live) in self
            .live
            .iter()
            .filter(|(_, live)| live.share.remote.is_none())
        {
            let claim = self.setup.claim(id);
            let subject = |step, root, cards, memory_kib| Subject {
                key: (id, step),
                root,
                cards,
                has_whole_cards: live.share.gpu_memory_mib.is_none(),
                memory_kib,
                dir: claim.dir().to_path_buf(),
            };
            if let Some(root) = claim.job_start() {
                let memory_kib = live.cgroup.needed_bytes().map(|bytes| bytes >> 10);
                subjects.push(subject(None, root, live.share.gpus.clone(), memory_kib));
            }
            for step in claim.running_steps() {
                let root = JobStart::of_new_process(step.supervisor_pid);
                subjects.push(subject(Some(step.number), root, step.gpus, None));
            }
        }
        self.meters.sample(&subjects, gpus);
    }
}
