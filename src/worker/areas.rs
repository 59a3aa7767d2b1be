//! Watching the shared areas and running the head's errands in them, always through another process.

use super::gpus;
use crate::{
    client::Client,
    model::Mount,
    runner::{self, errands::Porter},
    wire::{link::RAW_STREAM, storage::StorageRequest},
};
use anyhow::{Context, Result};
use std::{collections::BTreeMap, io, process::Stdio};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Child,
    sync::watch,
    task::AbortHandle,
    time::timeout,
};

const INTERVALS_BETWEEN_PROBES: u32 = 5;
const INTERVALS_UNTIL_HUNG: u32 = 15;

/// By path.
type Mounts = BTreeMap<String, Mount>;

pub struct Areas {
    pub porter: Porter,
    watchers: BTreeMap<String, AbortHandle>,
    mounts: watch::Sender<Mounts>,
}

impl Areas {
    pub fn new(porter: Porter) -> Areas {
        Areas {
            porter,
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
            let start = |path: &String| {
                tokio::spawn(keep_probing(
                    self.porter.clone(),
                    path.clone(),
                    self.mounts.clone(),
                ))
            };
            self.watchers
                .entry(path)
                .or_insert_with_key(|path| start(path).abort_handle());
        }
    }

    pub fn mounts(&self) -> Mounts {
        self.mounts.borrow().clone()
    }
}

fn send_on(porter: &Porter, errand: &StorageRequest) -> io::Result<Child> {
    let mut command = runner::helper(runner::ERRAND);
    command
        .args(porter.arguments(errand)?)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
}

async fn probe(porter: &Porter, path: &str) -> Result<Mount> {
    let output = send_on(
        porter,
        &StorageRequest::Probe {
            path: path.to_string(),
        },
    )?
    .wait_with_output()
    .await?;
    serde_json::from_slice::<Result<Mount, String>>(&output.stdout)?.map_err(anyhow::Error::msg)
}

async fn keep_probing(porter: Porter, path: String, mounts: watch::Sender<Mounts>) {
    let publish = |mount| mounts.send_modify(|mounts| _ = mounts.insert(path.clone(), mount));
    loop {
        let mut probing = std::pin::pin!(probe(&porter, &path));
        let found = match timeout(gpus::interval() * INTERVALS_UNTIL_HUNG, &mut probing).await {
            Ok(found) => found,
            Err(_) => {
                publish(Mount::Faulty("does not answer".into()));
                // A second probe would only hang beside the first.
                probing.await
            }
        };
        publish(found.unwrap_or_else(|error| Mount::Faulty(format!("cannot be checked: {error}"))));
        tokio::time::sleep(gpus::interval() * INTERVALS_BETWEEN_PROBES).await;
    }
}

/// The errand ends as soon as the head closes the stream.
pub async fn run_errand(
    client: Client,
    porter: Porter,
    id: String,
    errand: StorageRequest,
) -> Result<()> {
    let stream = client
        .upgrade(
            client.request(hyper::Method::GET, "link/stream", &[("id", id)])?,
            RAW_STREAM,
        )
        .await?;
    let (mut from_head, mut to_head) = tokio::io::split(stream);
    let mut child = send_on(&porter, &errand)?;
    let mut output = child.stdout.take().context("the errand has no output")?;
    tokio::select! {
        copied = tokio::io::copy(&mut output, &mut to_head) => { copied?; }
        _ = from_head.read_u8() => {}
    }
    Ok(to_head.shutdown().await?)
}
