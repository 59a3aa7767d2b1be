//! Nodes coming and going, and the head's half of reconciliation.

use super::{Cluster, OrderKind, attempts::batch_step, health::Launches};
use crate::model::{
    AttemptId, Change, Code, Control, Ending, Inventory, Node, NodeAllocation, NodeReport,
    Observation, Outcome, Partition, Refusal, Settings, State, StopKind, Time, Verdict, Withdrawal,
    hostlist, units,
};
use std::collections::BTreeMap;

pub struct NodeState {
    pub node: Node,
    /// `None` while its worker is connected.
    pub silent_since: Option<Time>,
    pub observation: Observation,
    pub(super) launches: Launches,
    pub(super) mount_fault: Option<String>,
    /// What is booked on it.
    pub shares: BTreeMap<AttemptId, NodeAllocation>,
    /// What runs there and is not booked: attempts that were given up, or that began after the backup that the head was
    /// restored from. They keep their resources until they end.
    pub unbooked: BTreeMap<AttemptId, NodeAllocation>,
}

impl NodeState {
    pub(super) fn new(node: Node, now: Time) -> NodeState {
        let (observation, launches, shares, unbooked) = Default::default();
        NodeState {
            node,
            silent_since: Some(now),
            observation,
            launches,
            mount_fault: None,
            shares,
            unbooked,
        }
    }

    /// Why it takes no new work.
    pub fn obstacle(&self) -> Option<String> {
        match &self.node.withdrawal {
            Some(Withdrawal {
                down: true, reason, ..
            }) => Some(format!("is down ({reason})")),
            Some(Withdrawal { reason, .. }) => Some(format!("is drained ({reason})")),
            None if self.silent_since.is_some() => Some("is not responding".to_string()),
            None => self
                .mount_fault
                .clone()
                .or_else(|| self.launches.obstacle()),
        }
    }

    pub fn is_in_service(&self) -> bool {
        self.obstacle().is_none()
    }

    /// A drain follows its card to a new index, and goes when the card does.
    fn set_inventory(&mut self, inventory: Inventory) {
        let old = std::mem::replace(&mut self.node.inventory, inventory);
        let moved = |(index, drain): (u32, Withdrawal)| {
            let was = old.gpus.iter().find(|gpu| gpu.index == index)?;
            let mut cards = self.node.inventory.gpus.iter();
            let now = cards
                .find(|gpu| gpu.uuid == was.uuid && (was.uuid.is_some() || gpu.index == index))?;
            Some((now.index, drain))
        };
        self.node.drained_gpus = std::mem::take(&mut self.node.drained_gpus)
            .into_iter()
            .filter_map(moved)
            .collect();
    }

    fn is_down(&self) -> bool {
        self.node
            .withdrawal
            .as_ref()
            .is_some_and(|withdrawal| withdrawal.down)
    }

    pub(super) fn give_up_at(&self, settings: &Settings) -> Option<Time> {
        Some(self.silent_since?.plus_seconds(settings.node_timeout?)).filter(|_| !self.is_down())
    }
}

impl Cluster {
    pub fn nodes(&self) -> impl Iterator<Item = &NodeState> {
        self.nodes.values()
    }

    /// A name that no node has is either misspelt, or that of a box which is yet to join.
    pub fn doubts_about_partitions(&self) -> Vec<String> {
        let doubt = |partition: &Partition| {
            let unknown = hostlist::compress(
                partition
                    .nodes
                    .iter()
                    .flatten()
                    .filter(|name| !self.nodes.contains_key(*name)),
            );
            let name = &partition.name;
            (!unknown.is_empty()).then(|| {
                format!("partition {name} names nodes that have not joined: {unknown}; `labq nodes` has the names")
            })
        };
        self.settings.partitions.iter().filter_map(doubt).collect()
    }

    pub fn node(&self, name: &str) -> Result<&NodeState, Refusal> {
        let unknown = || {
            Code::NotFound.because(format!(
                "there is no node {name:?}; `labq nodes` lists them"
            ))
        };
        self.nodes.get(name).ok_or_else(unknown)
    }

    pub(super) fn edit_node(&mut self, name: &str, change: impl FnOnce(&mut NodeState)) {
        let Some(state) = self.nodes.get_mut(name) else {
            return;
        };
        change(state);
        state.check_mounts(&self.settings);
        self.changes.push(Change::Node(state.node.clone()));
        self.may_schedule = true;
    }

    /// A worker has connected. Sets the books against what it reports.
    pub fn reconcile(
        &mut self,
        name: &str,
        report: NodeReport,
        is_on_record: impl Fn(AttemptId) -> bool,
    ) {
        let NodeReport {
            inventory,
            observation,
            incarnation,
            live,
            ended,
            ..
        } = report;
        let node = Node {
            name: name.to_string(),
            inventory,
            incarnation,
            withdrawal: None,
            drained_gpus: BTreeMap::new(),
        };
        let known = self
            .nodes
            .entry(node.name.clone())
            .or_insert_with(|| NodeState::new(node.clone(), self.now));
        let rebooted = known.node.incarnation != node.incarnation;
        self.edit_node(name, |state| {
            // What a person decided stands until a person undoes it.
            let withdrawal = state
                .node
                .withdrawal
                .take()
                .filter(|withdrawal| withdrawal.by.is_some());
            state.set_inventory(node.inventory);
            state.node.incarnation = node.incarnation;
            state.node.withdrawal = withdrawal;
            state.silent_since = None;
            state.observation = observation.without_arguments();
            if rebooted {
                state.launches = Launches::default();
            }
            state.unbooked = live
                .iter()
                .filter(|(attempt, _)| !state.shares.contains_key(attempt))
                .cloned()
                .collect();
        });
        for outcome in ended.iter() {
            self.record_outcome(name, outcome);
        }
        for attempt in self.nodes[name]
            .unbooked
            .clone()
            .into_keys()
            .filter(|&attempt| is_on_record(attempt))
        {
            self.order(name, attempt, OrderKind::Control(Control::Stop));
        }
        for id in self.booked_on(name) {
            let Some(attempt) = &self.tasks[&id.task].attempt else {
                continue;
            };
            let stopping = attempt.state == State::Completing;
            let limit = attempt.time_limit;
            let is_preempted = attempt
                .stop
                .as_ref()
                .is_some_and(|stop| stop.kind == StopKind::Preempt);
            let is_from_backup = self
                .restored_at
                .is_some_and(|time| attempt.started_at < time);
            match (live.iter().any(|(other, _)| *other == id), stopping) {
                (true, true) => {
                    if is_preempted {
                        self.order(name, id, OrderKind::Control(Control::Yield));
                    }
                    self.order(name, id, OrderKind::Control(Control::Stop));
                }
                (true, false) => {
                    self.order(name, id, OrderKind::Control(Control::TimeLimit(limit)))
                }
                // It may have ended, and been acknowledged, since.
                (false, false) if is_from_backup => {
                    let cause =
                        "it ended before the head was restored from a backup, and how is not known"
                            .to_string();
                    let verdict = Verdict {
                        state: State::NodeFail,
                        cause,
                        by: None,
                        requeue: false,
                    };
                    self.edit_attempt(id.task, |attempt| attempt.verdict = Some(verdict));
                    self.release(name, &Outcome::unmeasured(id, Ending::Stopped));
                }
                (false, _) if rebooted => self.release(
                    name,
                    &Outcome::unmeasured(id, Ending::Lost("it rebooted".into())),
                ),
                (false, true) => self.release(name, &Outcome::unmeasured(id, Ending::Stopped)),
                (false, false) => self.launch_again(name, id),
            }
        }
        self.repeat_step_orders(name);
        for id in self.booked_on(name) {
            self.repeat_signals(name, id);
        }
    }

    /// The node has not rebooted and has no claim on the attempt, so the launch never arrived.
    fn launch_again(&mut self, node: &str, id: AttemptId) {
        let now = self.now;
        let step = self.edit(id.task, |task| {
            task.attempt
                .as_mut()
                .filter(|attempt| attempt.allocation[0].node == node)?
                .started_at = now;
            batch_step(task, task.attempt.as_ref()?)
        });
        self.changes.extend(step.map(Change::Step));
        self.order(node, id, OrderKind::Launch);
    }

    fn booked_on(&self, node: &str) -> Vec<AttemptId> {
        self.nodes
            .get(node)
            .map(|state| state.shares.keys().copied().collect())
            .unwrap_or_default()
    }

    /// Its jobs stay as they are: nothing is started a second time on a guess.
    pub fn node_fell_silent(&mut self, name: &str) {
        if let Some(state) = self.nodes.get_mut(name) {
            state.silent_since.get_or_insert(self.now);
            self.may_schedule = true;
        }
    }

    pub fn record_inventory(&mut self, name: &str, inventory: Inventory) {
        self.edit_node(name, |state| state.set_inventory(inventory));
    }

    /// Takes a node out of service, or with `None` puts it back.
    pub fn withdraw_node(
        &mut self,
        name: &str,
        withdrawal: Option<Withdrawal>,
    ) -> Result<(), Refusal> {
        self.node(name)?;
        let given_up = withdrawal
            .as_ref()
            .filter(|w| w.down)
            .map(|w| format!("it was declared down ({})", w.reason));
        self.edit_node(name, |state| {
            (state.node.withdrawal, state.launches) = (withdrawal, Launches::default())
        });
        let Some(why) = given_up else { return Ok(()) };
        for id in self.booked_on(name) {
            let share = self.nodes[name].shares.get(&id).cloned();
            self.release(name, &Outcome::unmeasured(id, Ending::Lost(why.clone())));
            self.order(name, id, OrderKind::Control(Control::Stop));
            self.nodes
                .get_mut(name)
                .zip(share)
                .map(|(state, share)| state.unbooked.insert(id, share));
        }
        Ok(())
    }

    pub(super) fn give_up_on_silent_nodes(&mut self) {
        let overdue = |state: &&NodeState| {
            state
                .give_up_at(&self.settings)
                .is_some_and(|time| time <= self.now)
        };
        let nodes: Vec<Node> = self
            .nodes
            .values()
            .filter(overdue)
            .map(|state| state.node.clone())
            .collect();
        for node in nodes {
            let reason = format!(
                "silent for {}",
                units::duration(self.settings.node_timeout.unwrap_or_default())
            );
            // A node that someone had drained must not come back into service by returning.
            let by = node.withdrawal.and_then(|withdrawal| withdrawal.by);
            _ = self.withdraw_node(
                &node.name,
                Some(Withdrawal {
                    down: true,
                    reason,
                    by,
                    at: self.now,
                }),
            );
        }
    }

    pub fn remove_node(&mut self, name: &str) -> Result<(), Refusal> {
        let state = self.node(name)?;
        let running = state.shares.len()
            + if state.silent_since.is_none() {
                state.unbooked.len()
            } else {
                0
            };
        if running > 0 {
            let jobs = units::counted(running as u64, "job");
            return Err(Code::Conflict.because(format!(
                "{name} still runs {jobs}; wait for them, or give them up with `labq node down {name}`"
            )));
        }
        self.nodes.remove(name);
        self.may_schedule = true;
        self.changes.push(Change::NodeRemoved(name.to_string()));
        Ok(())
    }
}
