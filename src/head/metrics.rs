//! Figures for Prometheus. Labels name only states, nodes, cards and channels, so the number of series depends on the
//! hardware and the configuration, never on the jobs.

use crate::{
    api::{GpuCondition, GpuView, NodeCondition, NodeView},
    model::{Change, EventKind, State, StateCounts},
};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use std::{collections::HashMap, sync::atomic::AtomicU64, time::Duration};

const WAIT_BUCKETS: [f64; 9] = [
    1.0, 10.0, 60.0, 300.0, 1800.0, 3600.0, 14_400.0, 86_400.0, 604_800.0,
];
const PASS_BUCKETS: [f64; 10] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1.0,
];
const TURN_BUCKETS: [f64; 7] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0];
const MIB: f64 = 1024.0 * 1024.0;

pub type Labels = Vec<(&'static str, String)>;

/// What the loop has counted since the head started.
#[derive(Clone)]
pub struct Activity {
    ended: Family<Labels, Counter>,
    requeued: Counter,
    waits: Histogram,
    turns: Histogram,
    passes: Histogram,
}

fn state_label(state: State) -> Labels {
    vec![("state", state.word().to_ascii_lowercase())]
}

impl Default for Activity {
    fn default() -> Activity {
        let ended: Family<Labels, Counter> = Family::default();
        // A series that first appears at 1 would hide that first one from rate().
        for state in State::all_where(|state| state.is_final() && state != State::Requeued) {
            ended.get_or_create(&state_label(state)).inc_by(0);
        }
        let waits = Histogram::new(WAIT_BUCKETS);
        let turns = Histogram::new(TURN_BUCKETS);
        Activity {
            ended,
            requeued: Counter::default(),
            waits,
            turns,
            passes: Histogram::new(PASS_BUCKETS),
        }
    }
}

impl Activity {
    pub fn count(&self, changes: &[Change]) {
        let mut tasks = HashMap::new();
        // Tasks come before the events that speak of them.
        for change in changes {
            match change {
                Change::Task { task, .. } => _ = tasks.insert(task.id, task),
                Change::Event(event) if let Some(task) = tasks.get(&event.task) => match event.kind
                {
                    EventKind::Ended(state, _) => {
                        _ = self
                            .ended
                            .get_or_create(&state_label(state))
                            .inc_by(task.count())
                    }
                    EventKind::Requeued(_) => _ = self.requeued.inc_by(task.count()),
                    EventKind::Started(_) => self
                        .waits
                        .observe(event.at.millis_since(task.queued_at) as f64 / 1e3),
                    _ => {}
                },
                _ => {}
            }
        }
    }

    pub fn note_pass(&self, took: Duration) {
        self.passes.observe(took.as_secs_f64());
    }

    pub fn note_turn(&self, took: Duration) {
        self.turns.observe(took.as_secs_f64());
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "tasks_ended",
            "Jobs and array tasks that have ended",
            self.ended.clone(),
        );
        registry.register(
            "tasks_requeued",
            "Jobs and array tasks that went back to the queue",
            self.requeued.clone(),
        );
        registry.register(
            "wait_seconds",
            "The time from entering the queue to starting",
            self.waits.clone(),
        );
        registry.register(
            "turn_seconds",
            "The time that the head takes to apply, schedule and commit",
            self.turns.clone(),
        );
        registry.register(
            "scheduling_pass_seconds",
            "The time that deciding what starts takes",
            self.passes.clone(),
        );
    }
}

pub fn add_gauge(
    registry: &mut Registry,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels, f64)>,
) {
    let family: Family<Labels, Gauge<f64, AtomicU64>> = Family::default();
    for (labels, value) in series {
        family.get_or_create(&labels).set(value);
    }
    registry.register(name, help, family);
}

pub fn add_queue(registry: &mut Registry, unfinished: &StateCounts) {
    let series = State::UNFINISHED.map(|state| (state_label(state), unfinished.of(state) as f64));
    add_gauge(
        registry,
        "tasks",
        "Jobs and array tasks in the queue",
        series,
    );
}

/// A name, its help, and the figure. One that is unknown has no series.
type Figure<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

fn add_figures<T>(
    registry: &mut Registry,
    things: &[T],
    labels: fn(&T) -> Labels,
    figures: &[Figure<T>],
) {
    for (name, help, figure) in figures {
        add_gauge(
            registry,
            name,
            help,
            things
                .iter()
                .filter_map(|thing| Some((labels(thing), figure(thing)?))),
        );
    }
}

/// 1 for the state that it is in, and 0 for each of the others.
fn one_of<S: PartialEq + std::fmt::Debug>(labels: Labels, own: S, all: &[S]) -> Vec<(Labels, f64)> {
    let with = |state: &S| {
        [
            labels.clone(),
            vec![("state", format!("{state:?}").to_ascii_lowercase())],
        ]
        .concat()
    };
    all.iter()
        .map(|state| (with(state), f64::from(*state == own)))
        .collect()
}

fn bytes(mib: u64) -> f64 {
    mib as f64 * MIB
}

pub fn add_nodes(registry: &mut Registry, nodes: &[NodeView]) {
    use NodeCondition::{Allocated, Down, Drained, Draining, Idle, Mixed, Unreachable};
    let labels = |node: &NodeView| vec![("node", node.name.clone())];
    let all = [Idle, Mixed, Allocated, Draining, Drained, Down, Unreachable];
    let states = nodes
        .iter()
        .flat_map(|node| one_of(labels(node), node.state, &all));
    add_gauge(
        registry,
        "node_state",
        "1 for the state that the node is in",
        states,
    );
    let figures: [Figure<NodeView>; 6] = [
        ("node_cpus", "The CPUs that the node offers", |node| {
            Some(node.inventory.cpus.into())
        }),
        ("node_booked_cpus", "The CPUs that jobs hold", |node| {
            Some(node.booked_cpus.into())
        }),
        (
            "node_memory_bytes",
            "The memory that the node offers",
            |node| Some(bytes(node.inventory.memory_mib)),
        ),
        (
            "node_booked_memory_bytes",
            "The memory that jobs hold",
            |node| Some(bytes(node.booked_memory_mib)),
        ),
        (
            "node_available_memory_bytes",
            "The memory that the kernel counts as available",
            |node| {
                node.readings
                    .available_memory_mib
                    .filter(|_| node.silent_since.is_none())
                    .map(bytes)
            },
        ),
        ("node_load", "The one-minute load average", |node| {
            node.readings.load.filter(|_| node.silent_since.is_none())
        }),
    ];
    add_figures(registry, nodes, labels, &figures);
}

pub fn add_gpus(registry: &mut Registry, cards: &[GpuView]) {
    use GpuCondition::{
        Claimed, Drained, Faulty, Free, Held, Offline, Outside, Reserved, Shared, Stranded,
        Unsupported,
    };
    // The encoder writes a label as it stands, and a card's type is whatever its worker says.
    let labels = |card: &GpuView| {
        let kind = card.gpu.kind.replace(['"', '\\', '\n'], "_");
        vec![
            ("node", card.node.clone()),
            ("gpu", card.gpu.index.to_string()),
            ("type", kind),
        ]
    };
    let all = [
        Free,
        Reserved,
        Claimed,
        Stranded,
        Held,
        Shared,
        Outside,
        Drained,
        Faulty,
        Unsupported,
        Offline,
    ];
    let states = cards
        .iter()
        .flat_map(|card| one_of(labels(card), card.state, &all));
    add_gauge(
        registry,
        "gpu_state",
        "1 for the state that the card is in",
        states,
    );
    let figures: [Figure<GpuView>; 3] = [
        (
            "gpu_utilization_ratio",
            "How busy the card is, from 0 to 1",
            |card| card.utilization.map(|percent| f64::from(percent) / 100.0),
        ),
        ("gpu_memory_bytes", "The card's memory", |card| {
            card.gpu.memory_mib.map(bytes)
        }),
        (
            "gpu_used_memory_bytes",
            "The card's memory that is in use",
            |card| card.used_memory_mib.map(bytes),
        ),
    ];
    add_figures(registry, cards, labels, &figures);
}
