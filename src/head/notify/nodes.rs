//! Sick nodes and cards. A trouble is reported once it has lasted, so that a restart or a hiccup wakes nobody, and
//! again when it has passed.

use super::{outbox::Outbox, wording};
use crate::{
    explain,
    model::{Event, EventKind, NodeState, Notice, NoticeKind, Time},
    store::{Result, Store},
};
use std::collections::{BTreeMap, BTreeSet};

const LINK: &str = "its link to the head";

/// A node's name, and which part of it ails.
type Key = (String, String);

#[derive(Default)]
pub struct Troubles {
    /// As in the store.
    told: BTreeSet<Key>,
    /// Not yet reported: when each was first seen, and when it will be.
    unreported: BTreeMap<Key, (Time, Time)>,
}

/// By part, what is wrong with it.
fn troubles_of(state: &NodeState) -> BTreeMap<String, String> {
    let inventory = &state.node.inventory;
    let silence = state
        .silent_since
        .map(|_| (LINK.to_string(), "it is not responding".to_string()));
    let failures = &state.launch_failures;
    let launches = failures.is_persistent().then(|| {
        let text = format!(
            "it failed {} launches in a row ({})",
            failures.count, failures.last_error
        );
        ("launching jobs".to_string(), text)
    });
    let driver = (!inventory.gpu_problems.is_empty())
        .then(|| ("finding GPUs".into(), inventory.gpu_problems.join("; ")));
    let cards = inventory.supported_gpus().filter_map(|gpu| {
        let part = format!("GPU {}", gpu.index);
        gpu.fault
            .as_ref()
            .map(|fault| (part.clone(), format!("{part} {}", fault.text)))
    });
    silence
        .into_iter()
        .chain(launches)
        .chain(driver)
        .chain(cards)
        .collect()
}

impl Troubles {
    pub fn restore(store: &Store) -> Result<Troubles> {
        Ok(Troubles {
            told: store.told_troubles()?.into_iter().collect(),
            unreported: BTreeMap::new(),
        })
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.unreported.values().map(|&(_, due)| due).min()
    }

    pub fn report(&mut self, outbox: &Outbox) -> Result<()> {
        let seen_before = std::mem::take(&mut self.unreported);
        // What nobody could hear is still news once somebody can.
        if outbox.settings.webhooks.is_empty()
            && outbox
                .settings
                .mail
                .as_ref()
                .is_none_or(|mail| mail.admins.is_empty())
        {
            return Ok(());
        }
        for (node, part) in self
            .told
            .extract_if(.., |(node, _)| outbox.cluster.node(node).is_err())
        {
            outbox.store.remove_trouble(&node, &part)?;
        }
        for state in outbox.cluster.nodes() {
            let troubles = troubles_of(state);
            self.report_passed(outbox, state, &troubles)?;
            // Whoever takes a node out of service expects it to be away, and knows why.
            if state
                .node
                .withdrawal
                .as_ref()
                .is_none_or(|withdrawal| withdrawal.by.is_none())
            {
                self.report_lasting(outbox, &state.node.name, troubles, &seen_before)?;
            }
        }
        Ok(())
    }

    fn report_lasting(
        &mut self,
        outbox: &Outbox,
        node: &str,
        troubles: BTreeMap<String, String>,
        seen_before: &BTreeMap<Key, (Time, Time)>,
    ) -> Result<()> {
        let now = outbox.cluster.now();
        let mut lasting = Vec::new();
        for (part, text) in troubles {
            let key = (node.to_string(), part);
            if self.told.contains(&key) {
                continue;
            }
            let since = seen_before.get(&key).map_or(now, |&(since, _)| since);
            let due = since.plus_seconds(outbox.settings.sick_after);
            if due > now {
                self.unreported.insert(key, (since, due));
            } else {
                outbox.store.put_trouble(node, &key.1)?;
                self.told.insert(key);
                lasting.push(text);
            }
        }
        let summary = match lasting.as_slice() {
            [] => return Ok(()),
            [only] => format!("Node {node} is sick: {only}"),
            [first, rest @ ..] => format!("Node {node} is sick: {first}, and {} more", rest.len()),
        };
        let mut details = if lasting.len() > 1 {
            lasting
        } else {
            Vec::new()
        };
        details.push(format!("More: labq doctor {node}"));
        post(outbox, node, NoticeKind::NodeSick, &summary, &details)
    }

    fn report_passed(
        &mut self,
        outbox: &Outbox,
        state: &NodeState,
        troubles: &BTreeMap<String, String>,
    ) -> Result<()> {
        // Nothing is known of a silent node, and after the head's start each is silent at first.
        if state.silent_since.is_some() {
            return Ok(());
        }
        let name = &state.node.name;
        let has_passed = |(node, part): &Key| node == name && !troubles.contains_key(part);
        let passed: Vec<String> = self
            .told
            .extract_if(.., has_passed)
            .map(|(_, part)| part)
            .collect();
        if passed.is_empty() {
            return Ok(());
        }
        passed
            .iter()
            .try_for_each(|part| outbox.store.remove_trouble(name, part))?;
        let left: Vec<String> = troubles
            .values()
            .map(|text| format!("Still wrong: {text}"))
            .collect();
        let summary = format!("Node {name} is over its trouble with {}", passed.join(", "));
        post(outbox, name, NoticeKind::NodeWell, &summary, &left)
    }
}

/// Passes over every event but the one that says that an array fails on one node alone.
pub fn report_failing_array(outbox: &Outbox, event: &Event) -> Result<()> {
    let EventKind::FailsAt { place, .. } = &event.kind else {
        return Ok(());
    };
    let Event { job, kind, .. } = event;
    let node = &place.node;
    let summary = format!("Node {node} may be sick: array {job} fails on {place}");
    let details = [
        explain::event_detail(kind),
        format!("Other jobs still go there. `labq node drain {node}` stops that."),
        format!("More: labq show {job}, and labq doctor {node} --gpu-test"),
    ];
    post(outbox, node, NoticeKind::NodeSick, &summary, &details)
}

fn post(
    outbox: &Outbox,
    node: &str,
    event: NoticeKind,
    summary: &str,
    details: &[String],
) -> Result<()> {
    let notice = Notice {
        node: Some(node.to_string()),
        ..wording::notice(outbox.cluster, event, summary, details)
    };
    outbox.post(
        &notice,
        outbox
            .settings
            .mail
            .as_ref()
            .map_or(&[], |mail| &mail.admins),
        true,
    )
}
