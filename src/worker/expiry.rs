//! Removing from the scratch disk what has had its time: cached snapshots and images, and the results of old jobs.

use super::{interval::scan_interval, scratch};
use crate::{
    client::Client,
    model::{AttemptId, TaskId},
    runner::scratch_disk::ScratchDisk,
    sys::{files, folders::names_in},
};
use hyper::Method;
use std::{
    fs::{self, DirEntry},
    path::{Path, PathBuf},
    time::Duration,
};
use tokio::sync::watch;

const SNAPSHOTS_KEPT_FOR: Duration = Duration::from_secs(2 * 86_400);
const IMAGES_KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);
const INTERVALS_BETWEEN_SWEEPS: u32 = 60;

/// What is in a cache, and was last marked as used longer ago than `age`.
fn unused_in(cache: &Path, age: Duration) -> Vec<PathBuf> {
    let is_old = |entry: &DirEntry| {
        let used = entry.metadata().and_then(|found| found.modified());
        used.is_ok_and(|used| used.elapsed().is_ok_and(|unused| unused > age))
    };
    let entries = fs::read_dir(cache).into_iter().flatten().flatten();
    entries.filter(is_old).map(|entry| entry.path()).collect()
}

/// Removes such folders, but for those that a job holds a lock on.
async fn remove_unused(disk: &ScratchDisk, cache: &Path, age: Duration) {
    for folder in unused_in(cache, age) {
        let trash = disk.new_trash_name();
        if files::open_without_following(&folder)
            .is_ok_and(|lock| lock.try_lock().is_ok() && fs::rename(folder, &trash).is_ok())
        {
            scratch::remove(trash).await;
        }
    }
}

pub async fn sweep_regularly(disk: ScratchDisk, spool: PathBuf, client: watch::Receiver<Client>) {
    loop {
        let pause = scan_interval() * INTERVALS_BETWEEN_SWEEPS;
        tokio::time::sleep(pause).await;
        for archive in unused_in(&disk.cache(), SNAPSHOTS_KEPT_FOR) {
            _ = fs::remove_file(archive);
        }
        remove_unused(&disk, &disk.originals(), pause).await;
        for user in names_in::<String>(&disk.images()) {
            remove_unused(&disk, &disk.images().join(user), IMAGES_KEPT_FOR).await;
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
