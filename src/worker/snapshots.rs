//! Fetching a job's snapshot before it starts, the cache of those, and the removal of copies whose time is over. Only an
//! archive that matches its digest gets into the cache.

use super::{interval::scan_interval, scratch};
use crate::{
    client::{Client, Error},
    model::{AttemptId, Code, Control, Ending, TaskId, is_digest},
    runner::scratch_disk::ScratchDisk,
    sys::{archive, folders::names_in},
    wire::link::Launch,
};
use http_body_util::BodyExt;
use hyper::Method;
use sha2::{Digest, Sha256};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio::{
    sync::{Mutex, watch},
    task::{AbortHandle, JoinSet, block_in_place},
};

const CACHED_FOR: Duration = Duration::from_secs(2 * 86_400);
const INTERVALS_BETWEEN_SWEEPS: u32 = 60;
const PAUSE_WITHOUT_HEAD: Duration = Duration::from_secs(1);
const MAX_STALL: Duration = Duration::from_secs(60);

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
    fetches: JoinSet<(AttemptId, Result<(), Ending>)>,
    /// One download at a time, so that the tasks of an array share theirs.
    download_lock: Arc<Mutex<()>>,
}

impl Snapshots {
    pub fn start(disk: ScratchDisk, spool: PathBuf, client: watch::Receiver<Client>) -> Snapshots {
        tokio::spawn(sweep_regularly(disk.clone(), spool, client.clone()));
        Snapshots {
            disk,
            client,
            waiting: BTreeMap::new(),
            fetches: JoinSet::new(),
            download_lock: Arc::default(),
        }
    }

    pub fn fetch_for(&mut self, launch: Launch, digest: String) {
        let id = launch.attempt;
        let disk = self.disk.clone();
        let client = self.client.clone();
        let download_lock = self.download_lock.clone();
        self.waiting.entry(id).or_insert_with(|| {
            let fetch = self.fetches.spawn(async move {
                (
                    id,
                    obtain(&disk, &client, &download_lock, id.task, &digest).await,
                )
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
            if let Some(waiting) = self.waiting.remove(&id) {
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
        let Err(error) = download(&client, task, digest, &path).await else {
            break;
        };
        match error.downcast_ref::<Error>().map(Error::code) {
            Some(Code::HeadUnreachable | Code::Unavailable) => {
                tokio::time::sleep(PAUSE_WITHOUT_HEAD).await
            }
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

async fn download(client: &Client, task: TaskId, digest: &str, path: &Path) -> anyhow::Result<()> {
    let mut body = client
        .open(&client.request(Method::GET, "link/snapshot", &[("task", task)])?)
        .await?
        .into_body();
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    let mut hash = Sha256::new();
    let broke = || Error::Unreachable("the download broke off".into());
    while let Some(frame) = tokio::time::timeout(MAX_STALL, body.frame())
        .await
        .map_err(|_| broke())?
    {
        let bytes = frame.map_err(|_| broke())?.into_data().unwrap_or_default();
        hash.update(&bytes);
        block_in_place(|| draft.write_all(&bytes))?;
    }
    anyhow::ensure!(archive::hexadecimal(hash) == digest, "it arrived damaged");
    draft
        .as_file()
        .set_permissions(PermissionsExt::from_mode(0o444))?;
    block_in_place(|| draft.as_file().sync_all())?;
    draft.persist(path).map_err(io::Error::from)?;
    Ok(())
}

async fn sweep_regularly(disk: ScratchDisk, spool: PathBuf, client: watch::Receiver<Client>) {
    loop {
        tokio::time::sleep(scan_interval() * INTERVALS_BETWEEN_SWEEPS).await;
        for entry in fs::read_dir(disk.cache()).into_iter().flatten().flatten() {
            let age = entry
                .metadata()
                .and_then(|found| found.modified())
                .ok()
                .and_then(|used| used.elapsed().ok());
            if age.is_some_and(|age| age > CACHED_FOR) {
                _ = fs::remove_file(entry.path());
            }
        }
        let client = client.borrow().clone();
        // The head has stated the time, so only its word ends a copy.
        for tasks in names_in::<TaskId>(&disk.copies()).chunks(10_000) {
            let expired: Vec<TaskId> = client
                .send_json(Method::POST, "link/expired", &tasks, false)
                .await
                .unwrap_or_default();
            for task in expired {
                let is_requeued = names_in::<AttemptId>(&spool)
                    .iter()
                    .any(|attempt| attempt.task == task);
                let trash = disk.new_trash_name();
                if !is_requeued && fs::rename(disk.task_dir(task), &trash).is_ok() {
                    tracing::info!("the results of job {task} have expired, and are removed");
                    scratch::remove(trash).await;
                }
            }
        }
    }
}
