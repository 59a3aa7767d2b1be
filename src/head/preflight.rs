//! Asks the nodes whether they have a new job's folder and account.
//!
//! A batch script finds that out by trying. A step cannot be sent elsewhere, so jobs that consist of steps ask first.

use super::{event_loop::EventLoop, streams::Streams};
use crate::{model::Request, wire::storage::StorageRequest};
use futures_util::future::join_all;
use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// A node that takes longer to find a folder is taken to have it.
const TIMEOUT: Duration = Duration::from_secs(2);
/// A sweep's jobs need not each ask every node. A node that lacked the folder is always asked again.
const REMEMBERED_FOR: Duration = Duration::from_secs(300);

/// A user and a folder.
type Key = (String, Option<String>);

#[derive(Default)]
pub struct PreflightChecks(Mutex<HashMap<Key, Passed>>);

/// The nodes that had both.
struct Passed {
    since: Instant,
    nodes: HashSet<String>,
}

impl PreflightChecks {
    fn passed(&self) -> MutexGuard<'_, HashMap<Key, Passed>> {
        let mut passed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        passed.retain(|_, passed| passed.since.elapsed() < REMEMBERED_FOR);
        passed
    }

    pub async fn unfit_nodes(
        &self,
        event_loop: &EventLoop,
        streams: &Streams,
        user: &str,
        request: &Request,
    ) -> Vec<String> {
        let needs_steps = request.interactive || request.resources.min_nodes() > 1;
        if request.snapshot.is_some() || request.only_cluster().is_some() || !needs_steps {
            return Vec::new();
        }
        let Ok(cluster) = event_loop.cluster().await else {
            return Vec::new();
        };
        let computing = cluster
            .nodes()
            .filter(|state| state.is_connected() && state.node.inventory.cpus > 0);
        let mut nodes: Vec<String> = computing.map(|state| state.node.name.clone()).collect();
        if nodes.len() <= 1 {
            return Vec::new();
        }
        let key = (user.to_string(), request.chdir.clone());
        if let Some(passed) = self.passed().get(&key) {
            nodes.retain(|node| !passed.nodes.contains(node));
        }

        let answers = join_all(nodes.iter().map(|node| {
            let question = StorageRequest::Visit {
                user: user.to_string(),
                folder: request.chdir.clone(),
            };
            tokio::time::timeout(TIMEOUT, streams.ask_about_storage::<bool>(node, question))
        }))
        .await;
        let mut passed = self.passed();
        let mut unfit = Vec::new();
        for (node, answer) in nodes.into_iter().zip(answers) {
            match answer {
                Ok(Ok((true, _))) => {
                    let new = || Passed {
                        since: Instant::now(),
                        nodes: HashSet::new(),
                    };
                    passed
                        .entry(key.clone())
                        .or_insert_with(new)
                        .nodes
                        .insert(node);
                }
                Ok(Ok((false, _))) => unfit.push(node),
                _ => {}
            }
        }
        unfit
    }
}
