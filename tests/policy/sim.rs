//! A real cluster over a real store in memory. After each step it checks what must always hold.

use labq::{
    cluster::{Action, Cluster, Order, OrderKind, Selection, Submission, Updated},
    model::*,
    options::{self, Draft, Origin},
    store::{Filter, Store},
};
use std::collections::{BTreeMap, BTreeSet};

pub const START: Time = Time(1_900_000_000_000);

pub struct Sim {
    pub cluster: Cluster,
    pub store: Store,
    /// What each node has been told to launch, and has not reported ended.
    pub live: BTreeMap<String, BTreeMap<AttemptId, NodeAllocation>>,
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
    Ok(Submission {
        request: draft.request,
        script: String::new(),
        environment: None,
    })
}

/// What an update with these options does to a request.
pub fn change(options: &str, now: Time) -> impl Fn(&Request) -> Result<Request, Refusal> + use<> {
    let (settings, _) =
        options::from_arguments(&shlex::split(options).unwrap(), &Origin::Argument).unwrap();
    move |request| {
        let mut draft = Draft::new(now, || jiff::tz::TimeZone::UTC);
        draft.request = request.clone();
        draft.apply_all(&settings)?;
        draft.finish()?;
        Ok(draft.request)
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
            boots: BTreeMap::new(),
        };
        for (number, inventory) in (1..).zip(machines) {
            sim.connect_with(&format!("n{number}"), inventory.clone());
        }
        sim
    }

    fn connect_with(&mut self, node: &str, inventory: Inventory) {
        let live = self
            .live
            .entry(node.to_string())
            .or_default()
            .clone()
            .into_iter()
            .collect();
        let incarnation = self.boots.entry(node.to_string()).or_default().to_string();
        self.cluster.reconcile(
            node,
            NodeReport {
                inventory,
                observation: Default::default(),
                incarnation,
                live,
                ended: Vec::new(),
                capabilities: Capability::ALL.into(),
            },
            |_| true,
        );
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
            self.store.snapshot().unwrap(),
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
        for Order {
            node,
            attempt,
            kind,
        } in self.cluster.take_orders()
        {
            match kind {
                _ if self.cluster.node(&node).unwrap().silent_since.is_some() => {}
                OrderKind::Launch => {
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
                OrderKind::Control(Control::Stop) => stopped.push((node, attempt)),
                OrderKind::Control(_) | OrderKind::Acknowledge => {}
            }
        }
        for (node, attempt) in stopped {
            self.report(&node, Outcome::unmeasured(attempt, Ending::Stopped));
        }
    }

    fn check(&self) {
        assert_eq!(
            self.cluster.snapshot(),
            self.store.snapshot().unwrap(),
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
        self.cluster.record_outcome(node, &outcome);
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

    pub fn try_submit(&mut self, user: &str, options: &str) -> Result<String, Refusal> {
        let id = self.cluster.submit(
            &person(user),
            submission(options, self.cluster.now())?,
            &self.store,
        );
        self.settle();
        id.map(|id| id.to_string())
    }

    #[track_caller]
    pub fn submit(&mut self, options: &str) -> String {
        self.try_submit("ada", options).unwrap()
    }

    pub fn act(&mut self, user: &str, id: &str, action: Action) -> Result<u64, Refusal> {
        let selection = Selection {
            selector: id.parse().unwrap(),
            states: Vec::new(),
        };
        let count = self
            .cluster
            .control(&person(user), &selection, action, &self.store);
        self.settle();
        count
    }

    pub fn update(&mut self, id: &str, options: &str) -> Result<Updated, Refusal> {
        let change = change(options, self.cluster.now());
        let updated = self.cluster.update(
            &person("ada"),
            &id.parse().unwrap(),
            &change,
            options,
            &self.store,
        );
        self.settle();
        updated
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
        self.cluster
            .explain(&[self.task(id).id])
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
