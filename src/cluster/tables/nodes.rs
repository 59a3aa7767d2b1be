//! The nodes, with what is booked on each.
//!
//! Every change to a node's stored record is handed to the store by [`Nodes::take_changes`].

use crate::{
    model::{Attempt, Change, MissingArea, Node, NodeState, Settings, Time},
    scheduler::NodeMap,
};
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone)]
pub struct Nodes {
    states: NodeMap,
    changed: BTreeSet<String>,
}

impl Nodes {
    pub fn restore(nodes: Vec<Node>, now: Time) -> Nodes {
        let states = nodes
            .into_iter()
            .map(|node| (node.name.clone(), Arc::new(NodeState::new(node, now))));
        Nodes {
            states: states.collect(),
            changed: BTreeSet::new(),
        }
    }

    pub fn map(&self) -> &NodeMap {
        &self.states
    }

    pub fn iter(&self) -> impl Iterator<Item = &NodeState> {
        self.states.values().map(Arc::as_ref)
    }

    pub fn get(&self, name: &str) -> Option<&NodeState> {
        self.states.get(name).map(Arc::as_ref)
    }

    pub fn add(&mut self, node: Node, now: Time) {
        self.changed.insert(node.name.clone());
        self.states
            .insert(node.name.clone(), NodeState::new(node, now).into());
    }

    pub fn remove(&mut self, name: &str) {
        self.states.remove(name);
        self.changed.insert(name.to_string());
    }

    /// Changes the part of a node that is stored.
    pub fn edit_record(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        if let Some(state) = self.states.get_mut(name) {
            change(&mut Arc::make_mut(state).node);
            self.changed.insert(name.to_string());
        }
    }

    /// Changes what is known of a node and not stored. The record and the bookings are not for `change` to touch.
    pub fn edit_live(&mut self, name: &str, change: impl FnOnce(&mut NodeState)) {
        if let Some(state) = self.states.get_mut(name) {
            change(Arc::make_mut(state));
        }
    }

    /// Books the shares that their nodes have not released.
    pub fn book(&mut self, attempt: &Attempt) {
        for share in attempt.allocation.iter().filter(|share| !share.released) {
            self.edit_live(&share.node, |state| {
                _ = state.shares.insert(attempt.id, share.clone())
            });
        }
    }

    pub fn unbook(&mut self, attempt: &Attempt) {
        for share in attempt.allocation.iter().filter(|share| !share.released) {
            self.edit_live(&share.node, |state| _ = state.shares.remove(&attempt.id));
        }
    }

    /// Sets what the worker has seen against the areas that the node should have. Says whether the result is new.
    pub fn check_areas(&mut self, name: &str, settings: &Settings) -> bool {
        let Some(state) = self.get(name) else {
            return false;
        };
        let missing = settings.areas_on(name).find_map(|area| {
            let fault = match state.mount(area) {
                Some(mount) => Some(mount.fault()?.to_string()),
                None => None,
            };
            Some(MissingArea {
                name: area.name.clone(),
                path: area.path.clone(),
                fault,
            })
        });
        let is_new = state.missing_area != missing;
        if is_new {
            self.edit_live(name, |state| state.missing_area = missing);
        }
        is_new
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        let change = |name: String| match self.states.get(&name) {
            Some(state) => Change::Node(state.node.clone().into()),
            None => Change::NodeRemoved(name),
        };
        std::mem::take(&mut self.changed)
            .into_iter()
            .map(change)
            .collect()
    }
}
