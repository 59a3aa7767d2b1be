//! A real cluster over a real store in memory, with nodes that obey at once. After each step it checks what must always
//! hold. Use it for tests of rules; `story.rs` has a shorter notation for tables of them.

use labq::{
    cluster::{Action, Applied, Cluster, Command, NodeEvent, Order, OrderKind, Submission},
    explain,
    model::*,
    options::{self, Draft, Origin, RequestEdit},
    store::{Filter, Store, blob},
};
use std::collections::{BTreeMap, BTreeSet};

pub const START: Time = Time(1_900_000_000_000);

pub struct Sim {
    pub cluster: Cluster,
    pub store: Store,
    /// What each node has been told to launch, and has not reported ended.
    pub live: BTreeMap<String, BTreeMap<AttemptId, NodeAllocation>>,
    /// What each worker that connects from now on can do.
    pub capabilities: Capabilities,
    launched: BTreeSet<(String, AttemptId)>,
    boots: BTreeMap<String, u32>,
}

pub fn person(user: &str) -> Actor {
    Actor {
        user: user.to_string(),
        admin: user == "admin",
    }
}

pub fn submission(options: &str, now: Time) -> Result<Submission, Refusal> {
    let (settings, _) =
        options::from_arguments(&shlex::split(options).unwrap(), &Origin::Argument).unwrap();
    let mut draft = Draft::new(now, || jiff::tz::TimeZone::UTC);
    draft.apply_all(&settings)?;
    draft.finish()?;
    draft.choose_cluster("labq", false)?;
    let mut request = draft.request;
    // The API has fields for these, and no options.
    match request.comment.as_deref() {
        Some("interactive") => request.interactive = true,
        Some("notebook") => request.notebook = true,
        Some("kept") => {
            request.interactive = true;
            request.unattended = true;
            request.keep = Some(Window::default());
            request.command = Some("bash".to_string());
        }
        _ => {}
    }
    request.no_requeue |= request.interactive || request.notebook;
    Ok(Submission {
        request,
        names_time_limit: settings.iter().any(|setting| setting.option.long == "time"),
        script: blob(b"true".to_vec()),
        ..Submission::default()
    })
}

pub fn submit_command(user: &str, submission: Submission) -> Command {
    Command::Submit {
        actor: person(user),
        submission: submission.into(),
    }
}

pub fn control_command(user: &str, selector: Selector, action: Action) -> Command {
    Command::Control {
        actor: person(user),
        selector,
        states: Vec::new(),
        action,
    }
}

pub fn update_command(user: &str, selector: Selector, options: &str, now: Time) -> Command {
    let (settings, _) =
        options::from_arguments(&shlex::split(options).unwrap(), &Origin::Argument).unwrap();
    let edit = RequestEdit::new(settings, user, now, || jiff::tz::TimeZone::UTC).unwrap();
    Command::Update {
        actor: person(user),
        selector,
        edit: edit.into(),
        summary: options.to_string(),
    }
}

pub fn service_command(node: &str, gpu: Option<u32>, service: labq::cluster::Service) -> Command {
    Command::SetService {
        node: node.to_string(),
        gpu,
        service,
        by: "admin".to_string(),
        reason: String::new(),
    }
}

/// With 4G for each CPU.
pub fn machine(cpus: u32, kind: &str, gpus: u32) -> Inventory {
    let gpus = (0..gpus)
        .map(|index| Gpu {
            index,
            kind: kind.to_string(),
            ..Gpu::default()
        })
        .collect();
    Inventory {
        cpus,
        memory_mib: u64::from(cpus) * 4096,
        gpus,
        ..Inventory::default()
    }
}

impl Sim {
    /// The nodes are n1, n2 and so on.
    pub fn new(machines: &[Inventory]) -> Sim {
        Sim::with_settings(Settings::default(), machines)
    }

    pub fn with_settings(settings: Settings, machines: &[Inventory]) -> Sim {
        let store = Store::open(":memory:".as_ref()).unwrap();
        let cluster = Cluster::restore(settings, StoredState::default(), START);
        let mut sim = Sim {
            cluster,
            store,
            live: BTreeMap::new(),
            launched: BTreeSet::new(),
            capabilities: Capability::ALL.into(),
            boots: BTreeMap::new(),
        };
        for (number, inventory) in (1..).zip(machines) {
            sim.connect_with(&format!("n{number}"), inventory.clone());
        }
        sim
    }

    /// The cluster takes the command. Nothing is scheduled, stored or sent until [`Sim::settle`].
    pub fn apply(&mut self, command: Command) -> Result<Applied, Refusal> {
        Ok(self.cluster.apply(command, &self.store)?)
    }

    /// As [`Sim::apply`], for what a node says.
    pub fn hear(&mut self, node: &str, event: NodeEvent) {
        self.apply(Command::Node {
            name: node.to_string(),
            event,
        })
        .unwrap();
    }

    fn connect_with(&mut self, node: &str, inventory: Inventory) {
        let report = NodeReport {
            inventory,
            observation: Observation::default(),
            incarnation: self.boots.entry(node.to_string()).or_default().to_string(),
            live: self
                .live
                .entry(node.to_string())
                .or_default()
                .clone()
                .into_iter()
                .collect(),
            ended: Vec::new(),
            capabilities: self.capabilities.clone(),
        };
        self.hear(node, NodeEvent::Connected(report.into(), Vec::new()));
        self.settle();
    }

    pub fn connect(&mut self, node: &str) {
        self.connect_with(
            node,
            self.cluster.node(node).unwrap().node.inventory.clone(),
        );
    }

    pub fn reboot(&mut self, node: &str) {
        self.live.remove(node);
        *self.boots.get_mut(node).unwrap() += 1;
        self.connect(node);
    }

    pub fn restart_head(&mut self) {
        self.cluster = Cluster::restore(
            self.cluster.settings().clone(),
            self.store.stored_state().unwrap(),
            self.cluster.now(),
        );
        for node in self.boots.keys().cloned().collect::<Vec<_>>().iter() {
            self.connect(node);
        }
    }

    /// One turn of the head's loop, and then the nodes obey.
    pub fn settle(&mut self) {
        self.store.write(&self.cluster.take_changes()).unwrap();
        self.cluster.schedule();
        self.store.write(&self.cluster.take_changes()).unwrap();
        self.check();
        let mut stopped = Vec::new();
        for Order { node, kind } in self.cluster.take_orders() {
            match kind {
                _ if self.cluster.node(&node).unwrap().silent_since.is_some() => {}
                OrderKind::Launch(attempt) => {
                    assert!(
                        self.launched.insert((node.clone(), attempt)),
                        "{attempt} starts twice on {node}"
                    );
                    assert!(
                        attempt.number < 30,
                        "{attempt} is started and stopped without end"
                    );
                    let share = self.cluster.node(&node).unwrap().shares[&attempt].clone();
                    self.live.entry(node).or_default().insert(attempt, share);
                }
                OrderKind::Control(attempt, Control::Stop) => stopped.push((node, attempt)),
                _ => {}
            }
        }
        for (node, attempt) in stopped {
            self.report(&node, Outcome::unmeasured(attempt, Ending::Stopped));
        }
    }

    fn check(&self) {
        assert_eq!(
            self.cluster.stored_state(),
            self.store.stored_state().unwrap(),
            "memory and store differ"
        );
        for state in self.cluster.nodes() {
            let all = &state.node.inventory;
            let shares = || state.shares.values();
            assert!(shares().map(|share| share.cpus).sum::<u32>() <= all.cpus);
            assert!(shares().map(|share| share.memory_mib).sum::<u64>() <= all.memory_mib);
            for gpu in &all.gpus {
                let size = gpu.memory_mib.unwrap_or(1);
                let booked = shares()
                    .filter(|share| share.gpus.contains(&gpu.index))
                    .map(|share| share.gpu_memory_mib.unwrap_or(size));
                assert!(booked.sum::<u64>() <= size, "a GPU is overbooked");
            }
        }
    }

    pub fn report(&mut self, node: &str, outcome: Outcome) {
        self.live
            .entry(node.to_string())
            .or_default()
            .remove(&outcome.attempt);
        self.hear(node, NodeEvent::Ended(outcome));
        self.settle();
    }

    /// Stops at each timer on the way, as the head's loop does.
    pub fn pass(&mut self, seconds: u64) {
        let end = self.cluster.now().plus_seconds(seconds);
        while self.cluster.now() < end {
            self.cluster
                .advance(self.cluster.next_timer().map_or(end, |time| time.min(end)));
            self.settle();
        }
    }

    /// As a head that slept does, without the timers between.
    pub fn leap(&mut self, seconds: u64) {
        self.cluster
            .advance(self.cluster.now().plus_seconds(seconds));
        self.settle();
    }

    fn apply_and_settle(&mut self, command: Command) -> Result<Applied, Refusal> {
        let applied = self.apply(command);
        self.settle();
        applied
    }

    pub fn try_submit(&mut self, user: &str, options: &str) -> Result<String, Refusal> {
        let command = submit_command(user, submission(options, self.cluster.now())?);
        Ok(self.apply_and_settle(command)?.job.unwrap().to_string())
    }

    #[track_caller]
    pub fn submit(&mut self, options: &str) -> String {
        self.try_submit("ada", options).unwrap()
    }

    pub fn act(&mut self, user: &str, id: &str, action: Action) -> Result<u64, Refusal> {
        Ok(self
            .apply_and_settle(control_command(user, id.parse().unwrap(), action))?
            .tasks)
    }

    pub fn update(&mut self, id: &str, options: &str) -> Result<Applied, Refusal> {
        self.apply_and_settle(update_command(
            "ada",
            id.parse().unwrap(),
            options,
            self.cluster.now(),
        ))
    }

    /// In the order of their indices.
    pub fn tasks(&self, id: &str) -> Vec<Task> {
        let filter = Filter {
            ids: Selector::parse_list(id).unwrap(),
            ..Filter::default()
        };
        self.store
            .list_tasks(&filter, None, usize::MAX)
            .unwrap()
            .into_iter()
            .map(|row| row.task)
            .collect()
    }

    #[track_caller]
    pub fn task(&self, id: &str) -> Task {
        let [task] = self.tasks(id).try_into().expect("the id names one task");
        task
    }

    /// Slurm's abbreviations, for ids separated by spaces.
    pub fn states(&self, ids: &str) -> String {
        ids.split(' ')
            .map(|id| self.task(id).state.abbreviation())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[track_caller]
    pub fn shares(&self, id: &str) -> Vec<NodeAllocation> {
        self.task(id)
            .attempt
            .unwrap_or_else(|| panic!("job {id} waits: {:?}", self.reason(id)))
            .allocation
    }

    #[track_caller]
    pub fn reason(&self, id: &str) -> Reason {
        explain::reasons(self.cluster.view(), &[self.task(id).id])
            .remove(0)
            .expect("it waits")
    }

    #[track_caller]
    pub fn exit(&mut self, id: &str, code: i32) {
        let attempt = self.task(id).attempt.expect("it runs");
        let outcome = Outcome {
            exit: Some(Exit::Code(code)),
            ..Outcome::unmeasured(attempt.id, Ending::Exited)
        };
        self.report(&attempt.allocation[0].node, outcome);
    }
}
