//! The attempts on this node: claiming them, starting and adopting their supervisors, and keeping their outcomes.

use super::{
    cores,
    gpus::Cards,
    hierarchy::Hierarchy,
    inventory::Machine,
    job_log,
    meters::{Meters, Subject},
    steps,
    supervisors::{Supervisor, Supervisors},
};
use crate::{
    model::{
        Accounts, AttemptId, Capability, Control, Ending, Inventory, NodeAllocation, NodeReport,
        Observation, Outcome, StepOrder, StepOutcome,
    },
    runner::{
        self, Beginning,
        cgroup::Cgroup,
        hooks::Hooks,
        spool::{self, Claim, Spec},
    },
    sys::state_dir,
    wire::link::Launch,
};
use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs, io,
    os::unix::net::UnixStream,
    path::PathBuf,
    time::Duration,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::spawn_blocking,
};

/// An outcome that the head has not acknowledged by then is forced to disk.
const SYNC_AFTER: Duration = Duration::from_secs(1);

/// More could make the report too long for one message.
const LOG_ENDS_IN_A_REPORT: usize = 128;

/// Left alone, JAX and TensorFlow take most of a card at once.
const SLICE_DEFAULTS: [(&str, &str); 2] = [
    ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
    ("TF_FORCE_GPU_ALLOW_GROWTH", "true"),
];

/// What all attempts on this node have in common.
pub struct Site {
    pub spool: PathBuf,
    pub disk: runner::workspace::Disk,
    pub url: String,
    pub hierarchy: Hierarchy,
    pub machine: Machine,
    /// False if more CPUs were declared than there are.
    pub pin_cores: bool,
    pub accounts: Accounts,
    pub hooks: Hooks,
}

struct Live {
    /// For the log.
    label: String,
    controls: UnboundedSender<Control>,
    cores: Vec<usize>,
    share: NodeAllocation,
    cgroup: Cgroup,
    /// Absent for one that an earlier worker started.
    supervisor: Option<Supervisor>,
}

pub enum News {
    /// The attempt's folder has the outcome of a step, or an early one of its own.
    InSpool(AttemptId),
    Ended(Box<Outcome>),
}

pub struct Attempts {
    pub site: Site,
    live: BTreeMap<AttemptId, Live>,
    ended: BTreeMap<AttemptId, Outcome>,
    untold: VecDeque<Outcome>,
    /// Steps whose outcomes are on their way to the head.
    told_steps: BTreeSet<(AttemptId, u32)>,
    untold_steps: VecDeque<StepOutcome>,
    /// Of attempts that are still being cleaned up after.
    untold_endings: BTreeMap<AttemptId, Outcome>,
    pub meters: Meters,
    pub supervisors: Supervisors,
    news: (UnboundedSender<News>, UnboundedReceiver<News>),
}

impl Attempts {
    pub fn adopt(site: Site) -> io::Result<Attempts> {
        state_dir::make_passable(&site.spool)?;
        let mut attempts = Attempts {
            site,
            live: BTreeMap::new(),
            ended: BTreeMap::new(),
            untold: VecDeque::new(),
            told_steps: BTreeSet::new(),
            untold_steps: VecDeque::new(),
            untold_endings: BTreeMap::new(),
            meters: Meters::default(),
            supervisors: Supervisors::default(),
            news: unbounded_channel(),
        };
        for entry in fs::read_dir(&attempts.site.spool)? {
            let entry = entry?;
            let Some(id) = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok())
            else {
                continue;
            };
            let claim = Claim::at(entry.path());
            // In this order: once the supervisor is known to be gone, its files no longer change.
            let control = claim.connect().ok();
            let outcome = claim.outcome();
            let spec = claim
                .spec()
                .filter(|spec| spec.boot_id == attempts.site.machine.boot_id);
            // Without its spec it ran before a reboot, so nothing is left to clean up.
            let outcome = outcome.or_else(|| claim.early_outcome().filter(|_| spec.is_none()));
            match (outcome, spec) {
                // Its epilog may still be using the job's cards.
                (_, Some(spec)) if control.is_some() => attempts.watch(spec, control, None),
                (Some(mut outcome), _) => {
                    outcome.series =
                        attempts
                            .meters
                            .finish((id, None), claim.dir(), &mut outcome.usage);
                    _ = (claim.sync(), attempts.ended.insert(id, outcome));
                }
                (None, Some(spec)) if claim.has_started() => attempts.watch(spec, None, None),
                // Forgetting it would have the head launch it again.
                (None, None) if claim.has_started() && claim.spec().is_none() => {
                    attempts.ended.insert(
                        id,
                        Outcome::unmeasured(
                            id,
                            Ending::Lost("its files in the spool are torn".into()),
                        ),
                    );
                }
                // It never ran, or it ran before a reboot. The head tells the two apart by the boot id.
                (None, _) => claim.discard()?,
            }
        }
        for entry in fs::read_dir(&attempts.site.spool)?.flatten() {
            let id = entry
                .file_name()
                .to_str()
                .and_then(|name| name.strip_prefix(spool::UNREAD_PREFIX)?.parse().ok());
            id.filter(|&id| !attempts.knows(id))
                .inspect(|&id| steps::expire_unread(&attempts.claim(id)));
        }
        Ok(attempts)
    }

    pub fn claim(&self, id: AttemptId) -> Claim {
        Claim::at(self.site.spool.join(id.to_string()))
    }

    pub fn report(&mut self, inventory: Inventory, observation: Observation) -> NodeReport {
        self.untold.clear();
        let spool = self.site.spool.file_name().unwrap_or_default().display();
        let abridged = |(at, outcome): (usize, &Outcome)| match at < LOG_ENDS_IN_A_REPORT {
            true => outcome.clone(),
            false => Outcome {
                log_ends: Vec::new(),
                ..outcome.clone()
            },
        };
        NodeReport {
            inventory,
            observation,
            incarnation: format!("{}/{spool}", self.site.machine.boot_id),
            live: self
                .shares()
                .map(|(id, share)| (id, share.clone()))
                .collect(),
            ended: self.ended.values().enumerate().map(abridged).collect(),
            capabilities: Capability::ALL.into(),
        }
    }

    /// An attempt that has ended counts as live until its outcome is settled.
    pub async fn next_news(&mut self) -> Option<News> {
        self.news.1.recv().await
    }

    pub fn collect_step_outcomes(&mut self, id: AttemptId) {
        let claim = self.claim(id);
        for mut outcome in claim.step_outcomes() {
            if self.told_steps.insert((id, outcome.number)) {
                self.meters
                    .finish((id, Some(outcome.number)), claim.dir(), &mut outcome.usage);
                self.untold_steps.push_back(outcome);
            }
        }
    }

    pub fn collect_ending(&mut self, id: AttemptId) {
        self.untold_endings
            .extend(self.claim(id).early_outcome().map(|outcome| (id, outcome)));
    }

    pub fn next_untold_ending(&mut self) -> Option<Outcome> {
        self.untold_endings.pop_first().map(|(_, outcome)| outcome)
    }

    pub fn measure(&mut self, cards: &Cards) {
        let mut subjects = Vec::new();
        for (&id, Live { share, cgroup, .. }) in &self.live {
            let claim = self.claim(id);
            let subject = |step, root, cards, memory_kib| Subject {
                key: (id, step),
                root,
                cards,
                has_whole_cards: share.gpu_memory_mib.is_none(),
                memory_kib,
                dir: claim.dir().to_path_buf(),
            };
            let memory_kib = cgroup.needed_bytes().map(|bytes| bytes >> 10);
            subjects.extend(
                claim
                    .beginning()
                    .map(|root| subject(None, root, share.gpus.clone(), memory_kib)),
            );
            subjects.extend(
                claim
                    .running_steps()
                    .into_iter()
                    .map(|(number, pid, cards)| {
                        subject(Some(number), Beginning::of_new_process(pid), cards, None)
                    }),
            );
        }
        self.meters.look(&subjects, cards);
    }

    pub fn next_untold_step(&mut self) -> Option<StepOutcome> {
        self.untold_steps.pop_front()
    }

    /// All that the head has not acknowledged, for a new connection.
    pub fn report_steps(&mut self) -> Vec<StepOutcome> {
        (self.told_steps, self.untold_steps) = Default::default();
        let ids: Vec<AttemptId> = self.live.keys().chain(self.ended.keys()).copied().collect();
        for id in ids {
            self.collect_step_outcomes(id);
            self.collect_ending(id);
        }
        self.untold_steps.drain(..).collect()
    }

    pub fn amend(&self, outcome: &Outcome) {
        _ = self.claim(outcome.attempt).put_outcome(outcome);
    }

    pub fn settle(&mut self, mut outcome: Outcome) {
        let label = self
            .live
            .get(&outcome.attempt)
            .map(|live| live.label.clone());
        job_log::note_end(&outcome, &self.claim(outcome.attempt), label);
        self.collect_step_outcomes(outcome.attempt);
        outcome.series = self.meters.finish(
            (outcome.attempt, None),
            self.claim(outcome.attempt).dir(),
            &mut outcome.usage,
        );
        if let Some(supervisor) = self
            .live
            .remove(&outcome.attempt)
            .and_then(|live| live.supervisor)
        {
            self.supervisors.take_back(supervisor);
        }
        self.ended.insert(outcome.attempt, outcome.clone());
        self.untold.push_back(outcome);
    }

    pub fn next_untold(&mut self) -> Option<Outcome> {
        self.untold.pop_front()
    }

    pub fn share(&self, id: AttemptId) -> Option<&NodeAllocation> {
        self.live.get(&id).map(|live| &live.share)
    }

    pub fn shares(&self) -> impl Iterator<Item = (AttemptId, &NodeAllocation)> {
        self.live.iter().map(|(id, live)| (*id, &live.share))
    }

    /// The attempts that were given a card, each with its supervisor's pid.
    pub fn holders(&self, gpu: u32) -> Vec<(AttemptId, Option<u32>)> {
        self.shares()
            .filter(|(_, share)| share.gpus.contains(&gpu))
            .map(|(id, _)| {
                (
                    id,
                    self.claim(id).beginning().map(|beginning| beginning.pid),
                )
            })
            .collect()
    }

    /// A job whose use cannot be measured is taken to use all that it was given.
    pub fn memory_in_use_mib(&self) -> u64 {
        self.live
            .values()
            .map(|live| {
                live.cgroup
                    .needed_bytes()
                    .map_or(live.share.memory_mib, |bytes| bytes >> 20)
            })
            .sum()
    }

    pub fn knows(&self, id: AttemptId) -> bool {
        self.live.contains_key(&id) || self.ended.contains_key(&id)
    }

    pub fn launch(&mut self, launch: Launch, cards: &Cards) {
        let id = launch.attempt;
        if self.knows(id) {
            return;
        }
        job_log::note_start(&launch);
        self.site.hierarchy.renew();
        let spec = self.specify(launch, cards);
        let claim = self.claim(id);
        let mut start = || {
            let listener = claim.stake(&spec)?;
            let control = claim.connect()?;
            self.supervisors
                .assign(&spec.launch.user, &claim, &listener)
                .map(|supervisor| (control, supervisor))
        };
        match start() {
            Ok((control, supervisor)) => self.watch(spec, Some(control), Some(supervisor)),
            Err(error) => self.end_unstarted(
                id,
                Ending::BadNode(format!(
                    "cannot start a supervisor in {}: {error}",
                    claim.dir().display()
                )),
            ),
        }
    }

    fn end_unstarted(&mut self, id: AttemptId, ending: Ending) {
        self.settle(Outcome::unmeasured(id, ending));
    }

    fn specify(&self, mut launch: Launch, cards: &Cards) -> Spec {
        let site = &self.site;
        let share = &launch.share;
        let access = cards.access(&share.gpus, site.hierarchy.filters_gpus);
        let taken: BTreeSet<usize> = self
            .live
            .values()
            .flat_map(|live| live.cores.iter().copied())
            .collect();
        let wanted = if site.pin_cores {
            share.cpus as usize
        } else {
            0
        };
        let cores = cores::choose(
            &site.machine.cores,
            |cpu| !taken.contains(&cpu),
            wanted,
            &access.near_cores,
        );
        let cgroup =
            site.hierarchy
                .cgroup_for(launch.attempt, access.minors.is_some(), !cores.is_empty());
        let confined = cgroup.has("cpuset");
        if share.gpu_memory_mib.is_some() {
            launch
                .defaults
                .extend(SLICE_DEFAULTS.map(|(name, value)| (name.to_string(), value.to_string())));
        }
        launch.variables.insert(
            spool::VARIABLE.to_string(),
            self.claim(launch.attempt).dir().display().to_string(),
        );
        launch.variables.extend(access.variables);
        launch
            .variables
            .insert("LABQ_URL".to_string(), site.url.clone());
        Spec {
            format: spool::FORMAT,
            boot_id: site.machine.boot_id.clone(),
            accounts: site.accounts.clone(),
            disk: site.disk.clone(),
            refuge: site.hierarchy.refuge.clone(),
            quota: Some(share.cpus).filter(|&cpus| !confined && cpus < site.machine.parallelism),
            gpu_minors: access.minors,
            hooks: site.hooks.clone(),
            cgroup,
            cores,
            launch,
        }
    }

    pub fn control(&mut self, id: AttemptId, control: Control) {
        if let Control::Step(number, StepOrder::Acknowledge) = control {
            _ = (
                self.claim(id).discard_step_outcome(number),
                self.told_steps.remove(&(id, number)),
            );
            return;
        }
        match self.live.get(&id) {
            Some(live) => _ = live.controls.send(control),
            // The launch never arrived, and the head waits to hear that nothing is left.
            None if control == Control::Stop && !self.knows(id) => {
                self.end_unstarted(id, Ending::Stopped)
            }
            None => {}
        }
    }

    pub fn forget(&mut self, id: AttemptId) {
        if self.ended.remove(&id).is_some() {
            let claim = self.claim(id);
            steps::expire_unread(&claim);
            spawn_blocking(move || claim.discard());
        }
    }

    fn watch(&mut self, spec: Spec, control: Option<UnixStream>, supervisor: Option<Supervisor>) {
        let id = spec.launch.attempt;
        let label = job_log::label(&spec.launch);
        let (controls, to_pass_on) = unbounded_channel();
        let claim = self.claim(id);
        let news = self.news.0.clone();
        self.live.insert(
            id,
            Live {
                label,
                controls,
                cores: spec.cores,
                share: spec.launch.share,
                cgroup: spec.cgroup,
                supervisor,
            },
        );
        tokio::spawn(async move {
            if let Some(control) = control {
                _ = pass_on_until_done(control, to_pass_on, || _ = news.send(News::InSpool(id)))
                    .await;
            }
            let outcome = match claim.outcome() {
                Some(outcome) => outcome,
                None => clean_up_after(id, &claim).await,
            };
            _ = news.send(News::Ended(outcome.into()));
            tokio::time::sleep(SYNC_AFTER).await;
            if claim.dir().exists() {
                spawn_blocking(move || claim.sync());
            }
        });
    }
}

/// A supervisor says nothing but a byte when it has put news in the spool.
async fn pass_on_until_done(
    supervisor: UnixStream,
    mut controls: UnboundedReceiver<Control>,
    on_news: impl Fn(),
) -> io::Result<()> {
    supervisor.set_nonblocking(true)?;
    let mut supervisor = tokio::net::UnixStream::from_std(supervisor)?;
    loop {
        tokio::select! {
            Some(control) = controls.recv() => supervisor.write_all(&[serde_json::to_vec(&control)?, b"\n".to_vec()].concat()).await?,
            byte = supervisor.read_u8() => byte.map(|_| on_news())?,
        }
    }
}

/// The supervisor is gone without a word. Nothing of the job may outlive it.
async fn clean_up_after(id: AttemptId, claim: &Claim) -> Outcome {
    let cgroup = claim.spec().map(|spec| spec.cgroup).unwrap_or_default();
    while !cgroup.remove() {
        cgroup.kill();
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    if let Some(spec) = claim.spec() {
        super::scratch::remove(spec.disk.tmpdir(id)).await;
    }
    let ending = match claim.has_started() {
        true => Ending::Lost("the job's supervisor was killed".into()),
        false => Ending::BadNode("the job's supervisor ended before it began".into()),
    };
    let outcome = claim
        .early_outcome()
        .unwrap_or(Outcome::unmeasured(id, ending));
    _ = claim.put_outcome(&outcome);
    outcome
}
