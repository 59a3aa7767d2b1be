//! Asking the nodes whether they have a new job's folder and account. A batch script finds that out by trying, but a
//! step cannot be sent elsewhere, so jobs that consist of steps ask first.

use super::{Head, storage};
use crate::{cluster::NodeState, model::Request, wire::storage::StorageRequest};
use futures_util::future::join_all;
use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// A node that takes longer to find a folder is given the benefit of the doubt.
const PATIENCE: Duration = Duration::from_secs(2);
/// A sweep's jobs need not each ask every node. A node that lacked the folder is always asked again.
const MEMORY: Duration = Duration::from_secs(300);

/// By user and folder: since when the nodes have been asked, and those that had both.
type Finds = HashMap<(String, Option<String>), (Instant, HashSet<String>)>;

#[derive(Default)]
pub struct Visits(Mutex<Finds>);

impl Visits {
    fn finds(&self) -> MutexGuard<'_, Finds> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn nodes_without(head: &Head, user: &str, request: &Request) -> Vec<String> {
    if request.snapshot.is_some() || !(request.interactive || request.resources.min_nodes() > 1) {
        return Vec::new();
    }
    let computing =
        |state: &&NodeState| state.silent_since.is_none() && state.node.inventory.cpus > 0;
    let nodes = head.events.call(move |core| {
        Ok(core
            .cluster
            .nodes()
            .filter(computing)
            .map(|state| state.node.name.clone())
            .collect::<Vec<_>>())
    });
    let mut nodes = nodes
        .await
        .ok()
        .filter(|nodes| nodes.len() > 1)
        .unwrap_or_default();
    let key = (user.to_string(), request.chdir.clone());
    if let Some((_, found)) = head
        .visits
        .finds()
        .get(&key)
        .filter(|(since, _)| since.elapsed() < MEMORY)
    {
        nodes.retain(|node| !found.contains(node));
    }
    let visits = nodes.into_iter().map(|node| async move {
        let errand = StorageRequest::Visit {
            user: user.to_string(),
            folder: request.chdir.clone(),
        };
        let (has_both, _) = tokio::time::timeout(PATIENCE, storage::send(head, &node, errand))
            .await
            .ok()?
            .ok()?;
        Some((node, has_both))
    });
    let (found, lacking): (Vec<_>, Vec<_>) = join_all(visits)
        .await
        .into_iter()
        .flatten()
        .partition(|(_, has)| *has);
    if !found.is_empty() {
        let mut finds = head.visits.finds();
        finds.retain(|_, (since, _)| since.elapsed() < MEMORY);
        let (_, known) = finds
            .entry(key)
            .or_insert_with(|| (Instant::now(), HashSet::new()));
        known.extend(found.into_iter().map(|(node, _)| node));
    }
    lacking.into_iter().map(|(node, _)| node).collect()
}
