//! Which interactive jobs and steps have a client, and the end of those that have had none for too long.
//!
//! Absence is counted in rounds that this head has seen, so neither its own outage nor a jump of its clock counts.

use super::Head;
use crate::cluster::Attended;
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

const SHORTEST_ROUND: Duration = Duration::from_millis(250);
const LONGEST_ROUND: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Attendance(Mutex<HashMap<Attended, Record>>);

#[derive(Default)]
struct Record {
    clients: u32,
    /// The node whose worker relayed the last client, once there has been one.
    relay: Option<Option<String>>,
    absence: Duration,
}

/// A client is there for as long as this lives.
pub struct Presence(Arc<Head>, Attended);

impl Attendance {
    fn records(&self) -> MutexGuard<'_, HashMap<Attended, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_client(&self, attended: Attended) -> bool {
        self.records()
            .get(&attended)
            .is_some_and(|record| record.clients > 0)
    }
}

impl Presence {
    pub fn new(head: Arc<Head>, attended: Attended, relay: Option<String>) -> Presence {
        {
            let mut records = head.attendance.records();
            let record = records.entry(attended).or_default();
            *record = Record {
                clients: record.clients + 1,
                relay: Some(relay),
                absence: Duration::ZERO,
            };
        }
        Presence(head, attended)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0
            .attendance
            .records()
            .entry(self.1)
            .and_modify(|record| record.clients -= 1);
    }
}

pub async fn end_the_abandoned(head: Arc<Head>) {
    let mut round = SHORTEST_ROUND;
    loop {
        tokio::time::sleep(round).await;
        let shared = head.clone();
        let grace = head.events.call(move |core| {
            let grace = Duration::from_secs(core.cluster.settings().reattach_grace);
            let wanted: HashMap<_, _> = core.cluster.attended().into_iter().collect();
            let mut records = shared.attendance.records();
            records.retain(|attended, record| record.clients > 0 || wanted.contains_key(attended));
            let mut abandoned = Vec::new();
            for (attended, first_relay) in wanted {
                let record = records.entry(attended).or_default();
                // A client cannot get through while the worker on its box is away.
                let relay = record.relay.as_ref().map_or(first_relay, Option::as_deref);
                let is_cut_off = relay
                    .and_then(|name| core.cluster.node(name).ok())
                    .is_some_and(|state| {
                        state.silent_since.is_some()
                            && !state.node.withdrawal.as_ref().is_some_and(|why| why.down)
                    });
                record.absence = if record.clients > 0 || is_cut_off {
                    Duration::ZERO
                } else {
                    record.absence + round
                };
                abandoned.extend((record.absence > grace.max(LONGEST_ROUND)).then_some(attended));
            }
            for attended in abandoned {
                core.cluster.abandon(attended);
            }
            Ok(grace)
        });
        round = grace.await.map_or(round, |grace| {
            (grace / 10).clamp(SHORTEST_ROUND, LONGEST_ROUND)
        });
    }
}
