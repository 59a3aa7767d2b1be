//! Fetching a job's snapshot before it starts, and the cache of those. Only an archive that matches its digest gets into
//! the cache.

use super::{carry, download};
use crate::{
    client::{Client, Error},
    model::{AttemptId, Control, Ending, TaskId, is_digest},
    runner::scratch_disk::ScratchDisk,
    sys::archive,
    wire::link::{Launch, SnapshotSource},
};
use sha2::{Digest, Sha256};
use std::{collections::BTreeMap, fs::File, io::Write, path::Path, sync::Arc, time::SystemTime};
use tokio::{
    sync::{Mutex, watch},
    task::{AbortHandle, JoinSet},
};

/// The lines for the job's log, or why it cannot start.
type Fetched = Result<Vec<String>, Ending>;

/// A launch that waits for its snapshot, and what the head has said about it meanwhile.
pub struct Waiting {
    pub launch: Launch,
    pub controls: Vec<Control>,
    fetch: AbortHandle,
}

pub struct Snapshots {
    disk: ScratchDisk,
    client: watch::Receiver<Client>,
    waiting: BTreeMap<AttemptId, Waiting>,
    fetches: JoinSet<(AttemptId, Fetched)>,
    /// One download at a time, so that the tasks of an array share theirs.
    download_lock: Arc<Mutex<()>>,
}

impl Snapshots {
    pub fn new(disk: ScratchDisk, client: watch::Receiver<Client>) -> Snapshots {
        Snapshots {
            disk,
            client,
            waiting: BTreeMap::new(),
            fetches: JoinSet::new(),
            download_lock: Arc::default(),
        }
    }

    pub fn fetch_for(&mut self, launch: Launch, snapshot: SnapshotSource) {
        let id = launch.attempt;
        let disk = self.disk.clone();
        let client = self.client.clone();
        let download_lock = self.download_lock.clone();
        self.waiting.entry(id).or_insert_with(|| {
            let fetch = self.fetches.spawn(async move {
                let fetching = async {
                    obtain(&disk, &client, &download_lock, id.task, &snapshot.id).await?;
                    if snapshot.may_carry {
                        return carry::fetch(&disk, &client, id).await;
                    }
                    Ok(Vec::new())
                };
                (id, fetching.await)
            });
            Waiting {
                launch,
                controls: Vec::new(),
                fetch,
            }
        });
    }

    pub fn cancel(&mut self, id: AttemptId) {
        if let Some(waiting) = self.waiting.remove(&id) {
            waiting.fetch.abort();
        }
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.waiting.values().map(|waiting| &waiting.launch)
    }

    /// `None` unless the attempt's launch waits here.
    pub fn held_controls(&mut self, id: AttemptId) -> Option<&mut Vec<Control>> {
        Some(&mut self.waiting.get_mut(&id)?.controls)
    }

    /// `None` while nothing is being fetched. It is safe to cancel.
    pub async fn next_fetched(&mut self) -> Option<(Waiting, Result<(), Ending>)> {
        loop {
            let Ok((id, result)) = self.fetches.join_next().await? else {
                continue;
            };
            if let Some(mut waiting) = self.waiting.remove(&id) {
                let result = result.map(|notes| {
                    if let Some(snapshot) = &mut waiting.launch.snapshot {
                        snapshot.notes = notes;
                    }
                });
                return Some((waiting, result));
            }
        }
    }
}

/// Also marks it as used.
fn is_cached(path: &Path) -> bool {
    File::open(path)
        .and_then(|file| file.set_modified(SystemTime::now()))
        .is_ok()
}

async fn obtain(
    disk: &ScratchDisk,
    client: &watch::Receiver<Client>,
    download_lock: &Mutex<()>,
    task: TaskId,
    digest: &str,
) -> Result<(), Ending> {
    if !is_digest(digest) {
        return Err(Ending::BadJob("its snapshot has no valid id".into()));
    }
    let path = disk.cache().join(digest);
    while !is_cached(&path) {
        let _guard = download_lock.lock().await;
        let client = client.borrow().clone();
        if is_cached(&path) {
            break;
        }
        let Err(error) = add_to_cache(&client, task, digest, &path).await else {
            break;
        };
        match error.downcast_ref::<Error>() {
            Some(error) if download::is_passing(error) => tokio::time::sleep(download::PAUSE).await,
            Some(_) => return Err(Ending::BadJob(error.to_string())),
            None => {
                return Err(Ending::BadNode(format!(
                    "cannot store the snapshot: {error}"
                )));
            }
        }
    }
    Ok(())
}

async fn add_to_cache(
    client: &Client,
    task: TaskId,
    digest: &str,
    path: &Path,
) -> anyhow::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    let mut hash = Sha256::new();
    let write = |bytes: &[u8]| {
        hash.update(bytes);
        draft.write_all(bytes)
    };
    download::receive(client, "link/snapshot", &[("task", task)], write).await?;
    anyhow::ensure!(archive::hexadecimal(hash) == digest, "it arrived damaged");
    Ok(download::keep(draft, path)?)
}
