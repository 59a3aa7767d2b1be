//! A head that commits as the real loop does, and its workers.

use super::{
    campus::{self, Campus},
    node::{Down, Link, Worker},
    promises::Promises,
};
use crate::sim::{START, machine};
use labq::{
    cluster::{Applied, Cluster, Command, NodeEvent, Order, OrderKind, Rejection},
    model::*,
    store::{Filter, Store},
};
use std::collections::BTreeMap;

pub const NODES: [&str; 3] = ["n1", "n2", "n3"];

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Commits,
    /// The commit fails, or the head dies before it.
    IsUndone,
    /// The head dies between the commit and the replies.
    GoesUntold,
}

pub struct World {
    pub cluster: Cluster,
    pub store: Store,
    pub clock: Time,
    pub workers: BTreeMap<&'static str, Worker>,
    pub promises: Promises,
    pub campus: Campus,
}

impl World {
    pub fn new() -> World {
        let machines = [
            machine(4, "a100", 2),
            machine(4, "a100", 1),
            machine(2, "", 0),
        ];
        let mut world = World {
            cluster: Cluster::restore(campus::settings(), StoredState::default(), START),
            store: Store::open(":memory:".as_ref()).unwrap(),
            clock: START,
            workers: NODES.into_iter().zip(machines.map(Worker::with)).collect(),
            promises: Promises::default(),
            campus: Campus::new(),
        };
        for node in NODES {
            world.connect(node, Fate::Commits);
        }
        world
    }

    pub fn worker(&mut self, node: &str) -> &mut Worker {
        self.workers.get_mut(node).unwrap()
    }

    /// The answer, if the caller gets one.
    pub fn turn(
        &mut self,
        fate: Fate,
        command: Option<Command>,
    ) -> Option<Result<Applied, Rejection>> {
        self.store.begin().unwrap();
        self.cluster.advance(self.clock);
        self.save();
        let answer = command.map(|command| self.cluster.apply(command, &self.store));
        let changes = self.save();
        assert!(
            !matches!(answer, Some(Err(_))) || changes == 0,
            "a rejected command changes something"
        );
        self.cluster.schedule();
        self.save();
        if fate == Fate::IsUndone {
            self.store.roll_back().unwrap();
        } else {
            self.store.commit().unwrap();
        }
        if fate != Fate::Commits {
            self.cluster = Cluster::restore(
                campus::settings(),
                self.store.stored_state().unwrap(),
                self.clock,
            );
            for worker in self.workers.values_mut() {
                worker.disconnect();
            }
        }
        for order in self.cluster.take_orders() {
            self.deliver(order);
        }
        self.check_commit();
        self.check_campus();
        if fate == Fate::Commits { answer } else { None }
    }

    /// What the command has done, if it is accepted and the caller hears so.
    pub fn send(&mut self, fate: Fate, command: Command) -> Option<Applied> {
        self.turn(fate, Some(command))?.ok()
    }

    /// Returns how many changes there were.
    fn save(&mut self) -> usize {
        let changes = self.cluster.take_changes();
        self.store.write(&changes).unwrap();
        changes.len()
    }

    fn deliver(&mut self, Order { node, kind }: Order) {
        let message = match kind {
            OrderKind::Launch(id) => self.launch_message(&node, id).map(|launch| (id, launch)),
            OrderKind::Control(id, control) => Some((id, Down::Control(control))),
            OrderKind::Acknowledge(id) => Some((id, Down::Acknowledge)),
            OrderKind::Warn(..) | OrderKind::ClearGpu(_) | OrderKind::WatchAreas(_) => None,
        };
        if let Some(link) = &mut self.worker(&node).link {
            link.down.extend(message);
        }
    }

    fn launch_message(&self, node: &str, id: AttemptId) -> Option<Down> {
        let task = self.cluster.task(id.task)?;
        let attempt = task.attempt.as_ref().filter(|attempt| attempt.id == id)?;
        let position = attempt
            .allocation
            .iter()
            .position(|share| share.node == node && !share.released)?;
        Some(Down::Launch {
            share: attempt.allocation[position].clone(),
            has_script: position == 0 && !task.request.interactive && attempt.remote().is_none(),
            is_cancelled: attempt.stop.is_some(),
            time_limit: attempt.time_limit,
        })
    }

    /// As they are stored. Without a selector, all.
    pub fn tasks(&self, selector: Option<Selector>) -> Vec<Task> {
        let filter = Filter {
            ids: selector.into_iter().collect(),
            ..Filter::default()
        };
        self.store
            .list_tasks(&filter, None, usize::MAX)
            .unwrap()
            .into_iter()
            .map(|row| row.task)
            .collect()
    }

    pub fn connect(&mut self, node: &str, fate: Fate) {
        let worker = self.worker(node);
        worker.disconnect();
        worker.link = Some(Link::default());
        let (report, steps) = worker.report();
        self.hear(node, NodeEvent::Connected(report.into(), steps), fate);
    }

    pub fn hear(&mut self, node: &str, event: NodeEvent, fate: Fate) {
        self.send(
            fate,
            Command::Node {
                name: node.to_string(),
                event,
            },
        );
    }
}
