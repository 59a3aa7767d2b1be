//! Keeps an uploaded snapshot, within its user's cap.
//!
//! The files come and go only on the loop, so that one user's clean-up cannot take what another has just sent.

use crate::{
    api::SnapshotView,
    head::event_loop::{Committed, Core, TwoPhaseCommand},
    model::{Code, Refusal, units},
    store::Store,
};
use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};
use tempfile::NamedTempFile;

pub struct StoreSnapshot {
    pub user: String,
    pub snapshot: SnapshotView,
    /// In `folder`, and synced.
    pub archive: NamedTempFile,
    pub archive_bytes: u64,
    pub folder: PathBuf,
    pub cap_bytes: u64,
}

pub struct Stored {
    snapshot: SnapshotView,
    folder: PathBuf,
    /// The user's snapshots that had to go.
    dropped: Vec<String>,
}

impl TwoPhaseCommand for StoreSnapshot {
    type Applied = Stored;
    type Reply = SnapshotView;

    fn before_commit(self, core: &mut Core) -> Result<Stored, Refusal> {
        let dropped = self.choose_to_drop(core.store())?;
        let StoreSnapshot {
            user,
            snapshot,
            archive,
            archive_bytes,
            folder,
            ..
        } = self;
        archive
            .persist(folder.join(&snapshot.id))
            .map_err(|failure| not_stored(failure.error))?;
        for dir in folder.ancestors().take(2) {
            File::open(dir)
                .and_then(|dir| dir.sync_all())
                .map_err(not_stored)?;
        }
        core.write(|store, now| {
            for digest in &dropped {
                store.forget_upload(digest, Some(&user))?;
            }
            store.put_upload(&snapshot.id, &user, snapshot.content, archive_bytes, now)
        })?;
        Ok(Stored {
            snapshot,
            folder,
            dropped,
        })
    }

    fn after_commit(stored: Stored, committed: &mut Committed) -> Result<SnapshotView, Refusal> {
        if !stored.dropped.is_empty() {
            // Another user may have the same one.
            let kept = committed.store.upload_digests()?;
            for digest in stored
                .dropped
                .iter()
                .filter(|digest| !kept.contains(*digest))
            {
                _ = fs::remove_file(stored.folder.join(digest));
            }
        }
        Ok(stored.snapshot)
    }
}

impl StoreSnapshot {
    /// The snapshots of finished jobs that must go for this one to fit under the cap. They only served a requeue.
    fn choose_to_drop(&self, store: &Store) -> Result<Vec<String>, Refusal> {
        let mut total = store.upload_bytes_of(&self.user)? + self.archive_bytes;
        let mut dropped = Vec::new();
        if total <= self.cap_bytes || store.upload(&self.snapshot.id, &self.user)?.is_some() {
            return Ok(dropped);
        }
        for upload in store
            .uploads_of(&self.user)?
            .into_iter()
            .filter(|upload| !upload.is_needed)
        {
            total -= upload.archive_bytes;
            dropped.push(upload.digest);
            if total <= self.cap_bytes {
                return Ok(dropped);
            }
        }
        Err(over_cap(self.cap_bytes))
    }
}

pub fn not_stored(error: io::Error) -> Refusal {
    Code::Unavailable.because(format!(
        "the head cannot store the snapshot: {error}; ask an admin to free space there"
    ))
}

pub fn over_cap(cap_bytes: u64) -> Refusal {
    Code::TooMany.because(format!(
        "your snapshots would take over {} on the head (`snapshots.max_per_user`); wait for your jobs to end, or leave \
         data out with .labqignore. A snapshot that no job has used is dropped after a day",
        units::bytes(cap_bytes)
    ))
}
