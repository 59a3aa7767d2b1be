//! A head that commits as the real loop does, and its workers.

use super::{
    node::{Down, Link, Up, Worker},
    promises::Promises,
};
use crate::sim::{START, machine};
use labq::{
    cluster::{Cluster, Order, OrderKind},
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
}

impl World {
    pub fn new() -> World {
        let machines = [
            machine(4, "a100", 2),
            machine(4, "a100", 1),
            machine(2, "", 0),
        ];
        let mut world = World {
            cluster: Cluster::restore(Settings::default(), StoredState::default(), START),
            store: Store::open(":memory:".as_ref()).unwrap(),
            clock: START,
            workers: NODES.into_iter().zip(machines.map(Worker::with)).collect(),
            promises: Promises::default(),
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
    pub fn turn<T>(
        &mut self,
        fate: Fate,
        event: impl FnOnce(&mut Cluster, &Store) -> T,
    ) -> Option<T> {
        let save = |world: &mut World| world.store.write(&world.cluster.take_changes()).unwrap();
        self.store.begin().unwrap();
        self.cluster.advance(self.clock);
        save(self);
        let answer = event(&mut self.cluster, &self.store);
        save(self);
        self.cluster.schedule();
        save(self);
        if fate == Fate::IsUndone {
            self.store.roll_back()
        } else {
            self.store.commit()
        }
        .unwrap();
        if fate != Fate::Commits {
            self.cluster = Cluster::restore(
                Settings::default(),
                self.store.snapshot().unwrap(),
                self.clock,
            );
            self.workers.values_mut().for_each(Worker::disconnect);
        }
        for order in self.cluster.take_orders() {
            self.send(order);
        }
        self.check_commit();
        (fate == Fate::Commits).then_some(answer)
    }

    fn send(
        &mut self,
        Order {
            node,
            attempt: id,
            kind,
        }: Order,
    ) {
        let launch = || {
            let task = self.cluster.task(id.task)?;
            let attempt = task.attempt.as_ref().filter(|attempt| attempt.id == id)?;
            let position = attempt
                .allocation
                .iter()
                .position(|share| share.node == node && !share.released)?;
            Some(Down::Launch {
                share: attempt.allocation[position].clone(),
                has_script: position == 0 && !task.request.interactive,
                time_limit: attempt.time_limit,
            })
        };
        let message = match kind {
            OrderKind::Launch => launch(),
            OrderKind::Control(control) => Some(Down::Control(control)),
            OrderKind::Acknowledge => Some(Down::Acknowledge),
        };
        if let Some((link, message)) = self.worker(&node).link.as_mut().zip(message) {
            link.down.push_back((id, message));
        }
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
        self.turn(fate, |cluster, store| {
            for outcome in &steps {
                cluster.record_step_outcome(node, outcome);
            }
            cluster.reconcile(node, report, |attempt| store.has_attempt(attempt).unwrap())
        });
    }

    pub fn hear(&mut self, node: &str, message: &Up, fate: Fate) {
        self.turn(fate, |cluster, _| match message {
            Up::Ending(outcome) => cluster.record_ending(node, outcome),
            Up::Ended(outcome) => cluster.record_outcome(node, outcome),
            Up::StepEnded(outcome) => cluster.record_step_outcome(node, outcome),
        });
    }
}
