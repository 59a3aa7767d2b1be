//! The clients that are attached to interactive jobs and steps. The cluster is told of them at regular intervals, and
//! decides what has been without one for too long.

use super::{config::Config, event_loop::EventLoop};
use crate::cluster::{Client, ClientTarget, Command};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::sync::watch;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);

/// A target stays listed until the report after its last client has left.
#[derive(Clone, Default)]
pub struct AttachedClients(Arc<Mutex<BTreeMap<ClientTarget, Attached>>>);

#[derive(Default)]
struct Attached {
    count: u32,
    /// The node whose worker relays the latest client.
    relay: Option<String>,
}

/// A client is attached for as long as this lives.
pub struct Attachment {
    clients: AttachedClients,
    target: ClientTarget,
}

impl AttachedClients {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<ClientTarget, Attached>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn attach(&self, client: Client) -> Attachment {
        let mut all = self.lock();
        let attached = all.entry(client.target).or_default();
        attached.count += 1;
        attached.relay = client.relay;
        Attachment {
            clients: self.clone(),
            target: client.target,
        }
    }

    pub fn has_one(&self, target: ClientTarget) -> bool {
        self.lock()
            .get(&target)
            .is_some_and(|attached| attached.count > 0)
    }

    /// Those that have been attached at any time since the last call.
    fn take_seen(&self) -> Vec<Client> {
        let mut all = self.lock();
        let seen = all
            .iter()
            .map(|(&target, attached)| Client {
                target,
                relay: attached.relay.clone(),
            })
            .collect();
        all.retain(|_, attached| attached.count > 0);
        seen
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if let Some(attached) = self.clients.lock().get_mut(&self.target) {
            attached.count -= 1;
        }
    }
}

pub async fn report_regularly(
    clients: AttachedClients,
    event_loop: EventLoop,
    config: watch::Receiver<Config>,
) {
    loop {
        let grace = Duration::from_secs(config.borrow().settings.reattach_grace);
        let interval = (grace / 10).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        tokio::time::sleep(interval).await;
        // The time asked for, not the time that has passed: while the head was stalled, no client could get through.
        let elapsed_ms = interval.as_millis() as u64;
        _ = event_loop
            .send(Command::CheckClients {
                seen: clients.take_seen(),
                elapsed_ms,
            })
            .await;
    }
}
