//! The boosts and limits that have not ended. Every change is handed to the store by [`TemporaryRules::take_changes`].

use crate::{
    model::{Change, RuleKind, TemporaryRule},
    scheduler::RuleMap,
};
use std::sync::Arc;

#[derive(Clone)]
pub struct TemporaryRules {
    rules: Arc<RuleMap>,
    changes: Vec<Change>,
}

impl TemporaryRules {
    pub fn restore(stored: Vec<TemporaryRule>) -> TemporaryRules {
        let rules = stored
            .into_iter()
            .map(|rule| ((rule.user.clone(), rule.kind), rule));
        TemporaryRules {
            rules: Arc::new(rules.collect()),
            changes: Vec::new(),
        }
    }

    pub fn map(&self) -> &RuleMap {
        &self.rules
    }

    /// It replaces the user's earlier one of its kind.
    pub fn set(&mut self, rule: TemporaryRule) {
        self.changes.push(Change::TemporaryRule(rule.clone()));
        Arc::make_mut(&mut self.rules).insert((rule.user.clone(), rule.kind), rule);
    }

    pub fn remove(&mut self, user: &str, kind: RuleKind) -> Option<TemporaryRule> {
        let removed = Arc::make_mut(&mut self.rules).remove(&(user.to_string(), kind))?;
        self.changes
            .push(Change::TemporaryRuleRemoved(user.to_string(), kind));
        Some(removed)
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }
}
