//! Forgets old scripts, series, jobs and snapshots, a little at a time so that the loop is never held up for long.

use super::{
    commands::{Expire, ExpireUploads},
    config::Config,
    state::Head,
};
use crate::{model::Refusal, store::UNUSED_SNAPSHOT_SECONDS, sys};
use std::{fs, sync::Arc, time::Duration};

const BLOBS_AT_ONCE: usize = 2000;
const INTERVAL: Duration = Duration::from_secs(3600);

/// Whatever fails is tried again in the next round.
pub async fn expire_regularly(head: Arc<Head>) {
    let mut config = head.config.subscribe();
    loop {
        let Config {
            keep_scripts,
            keep_series,
            keep_jobs,
            ..
        } = *config.borrow_and_update();
        _ = expire_scripts(&head, keep_scripts).await;
        while head
            .event_loop
            .send(Expire::History {
                keep_scripts,
                keep_series,
                keep_jobs,
            })
            .await
            == Ok(true)
        {}
        expire_snapshots(&head).await;
        _ = tokio::time::timeout(INTERVAL, config.changed()).await;
    }
}

/// The search reads every recent job, so it is done beside the loop.
async fn expire_scripts(head: &Head, keep_seconds: u64) -> Result<(), Refusal> {
    let found_at = sys::now();
    let unused = head
        .readers
        .read(move |store| Ok(store.unused_blobs(found_at.minus_seconds(keep_seconds))?))
        .await?;
    head.event_loop.send(Expire::Keys).await?;
    for digests in unused.chunks(BLOBS_AT_ONCE) {
        head.event_loop
            .send(Expire::Blobs {
                digests: digests.to_vec(),
                found_at,
            })
            .await?;
    }
    Ok(())
}

async fn expire_snapshots(head: &Head) {
    let Ok(entries) = fs::read_dir(head.snapshots_dir()) else {
        return;
    };
    let Ok(kept) = head.event_loop.send(ExpireUploads).await else {
        return;
    };
    for entry in entries
        .flatten()
        .filter(|entry| !kept.contains(&*entry.file_name().to_string_lossy()))
    {
        // A young file may be an upload that is about to be recorded.
        let age = entry
            .metadata()
            .and_then(|found| found.modified())
            .ok()
            .and_then(|at| at.elapsed().ok());
        if age.is_some_and(|age| age.as_secs() > UNUSED_SNAPSHOT_SECONDS) {
            _ = fs::remove_file(entry.path());
        }
    }
}
