//! Watching whether the shared areas are there on this node. Each check runs in a helper, so a mount that hangs never
//! blocks the worker.

use super::interval::scan_interval;
use crate::{
    model::Mount, runner::user_helpers::storage::StorageHelper, sys::helper,
    wire::storage::StorageRequest,
};
use anyhow::Result;
use std::collections::BTreeMap;
use tokio::{sync::watch, task::AbortHandle, time::timeout};

const INTERVALS_BETWEEN_PROBES: u32 = 5;
const INTERVALS_UNTIL_HUNG: u32 = 15;

/// By path.
type Mounts = BTreeMap<String, Mount>;

pub struct Areas {
    storage: StorageHelper,
    watchers: BTreeMap<String, AbortHandle>,
    mounts: watch::Sender<Mounts>,
}

impl Areas {
    pub fn new(storage: StorageHelper) -> Areas {
        Areas {
            storage,
            watchers: BTreeMap::new(),
            mounts: watch::Sender::default(),
        }
    }

    pub fn watch_only(&mut self, paths: Vec<String>) {
        for (_, watcher) in self
            .watchers
            .extract_if(.., |path, _| !paths.contains(path))
        {
            watcher.abort();
        }
        self.mounts
            .send_modify(|mounts| mounts.retain(|path, _| paths.contains(path)));
        for path in paths {
            self.watchers.entry(path).or_insert_with_key(|path| {
                let probing = keep_probing(self.storage.clone(), path.clone(), self.mounts.clone());
                tokio::spawn(probing).abort_handle()
            });
        }
    }

    pub fn mounts(&self) -> Mounts {
        self.mounts.borrow().clone()
    }
}

async fn probe(storage: &StorageHelper, path: &str) -> Result<Mount> {
    let path = path.to_string();
    let mut running = storage
        .for_request(&StorageRequest::Probe { path })?
        .start()?;
    let answer: Result<Mount, String> = helper::read_answer(&mut running.output, None).await?;
    running.process.wait().await?;
    answer.map_err(anyhow::Error::msg)
}

async fn keep_probing(storage: StorageHelper, path: String, mounts: watch::Sender<Mounts>) {
    let publish = |mount| mounts.send_modify(|mounts| _ = mounts.insert(path.clone(), mount));
    loop {
        let mut probing = std::pin::pin!(probe(&storage, &path));
        let found = match timeout(scan_interval() * INTERVALS_UNTIL_HUNG, &mut probing).await {
            Ok(found) => found,
            Err(_) => {
                publish(Mount::Faulty("does not answer".into()));
                // A second probe would only hang beside the first.
                probing.await
            }
        };
        publish(found.unwrap_or_else(|error| Mount::Faulty(format!("cannot be checked: {error}"))));
        tokio::time::sleep(scan_interval() * INTERVALS_BETWEEN_PROBES).await;
    }
}
