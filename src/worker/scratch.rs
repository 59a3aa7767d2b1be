//! The node's scratch disk: what is left on it from before, how much room it has, and which jobs are far over their
//! `--tmp`. It is measured in the background, so a large folder never blocks the worker.

use super::interval::scan_interval;
use crate::{
    model::{AttemptId, Ending},
    runner::scratch_disk::{ScratchDisk, TRASH_PREFIX},
    sys::{
        folders::{disk_space, names_in},
        state_dir, tree,
    },
};
use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::Path,
};
use tokio::{sync::watch, task::spawn_blocking, time::Instant};

/// Counting many small files takes long, and is to take no more than this part of the time.
const REST_PER_WORK: u32 = 10;

/// MiB by attempt.
type Amounts = BTreeMap<AttemptId, u64>;

#[derive(Clone, Default)]
struct Measured {
    room_mib: u64,
    overfull: Vec<(AttemptId, Ending)>,
}

pub struct Scratch {
    pub size_mib: u64,
    booked: watch::Sender<Amounts>,
    measured: watch::Receiver<Measured>,
}

/// `place` may be a folder that anyone can write to.
pub fn prepare(place: &Path, spool_id: &str) -> Result<ScratchDisk> {
    let prepare = || {
        let disk = ScratchDisk(place.canonicalize()?.join(format!("tmp-{spool_id}")));
        _ = DirBuilder::new().mode(0o711).create(&disk.0);
        let found = disk
            .0
            .symlink_metadata()
            .context("no folder can be made in it")?;
        ensure!(
            found.is_dir() && found.uid() == Uid::effective().as_raw(),
            "{} is someone else's",
            disk.0.display()
        );
        state_dir::make_passable(&disk.copies())?;
        state_dir::make_passable(&disk.0)?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(disk.cache())?;
        Ok(disk)
    };
    prepare().with_context(|| {
        format!(
            "cannot use {} for scratch; name another folder with --scratch",
            place.display()
        )
    })
}

pub async fn remove(path: std::path::PathBuf) {
    let removal = move || {
        if let Err(error) = tree::remove(&path) {
            tracing::warn!("cannot remove {}: {error}", path.display());
        }
    };
    _ = spawn_blocking(removal).await;
}

fn measure(disk: &ScratchDisk, booked: &Amounts) -> Measured {
    let free_mib = || disk_space(&disk.0).map_or(0, |space| space.free_mib);
    let mut measured = Measured::default();
    let free_before = free_mib();
    for (&id, &limit_mib) in booked {
        let used_mib = tree::bytes_in(&disk.tmpdir(id)) >> 20;
        // The head takes the whole booking off the room, so what has been used of it must not be missing as well.
        measured.room_mib += used_mib.min(limit_mib);
        if used_mib > limit_mib + limit_mib / 2 {
            measured.overfull.push((
                id,
                Ending::OutOfScratch {
                    limit_mib,
                    used_mib,
                },
            ));
        }
    }
    // What is written or removed during the count must not pass as both used and free.
    measured.room_mib += free_before.min(free_mib());
    measured
}

impl Scratch {
    /// Removes, in the background, the `$TMPDIR` of each attempt that is not live, as after a reboot.
    pub fn watch(disk: ScratchDisk, is_live: impl Fn(AttemptId) -> bool) -> Result<Scratch> {
        for id in names_in(&disk.0).into_iter().filter(|&id| !is_live(id)) {
            // The same attempt may be launched again at once.
            _ = fs::rename(disk.tmpdir(id), disk.new_trash_name());
        }
        for name in names_in::<String>(&disk.0)
            .into_iter()
            .filter(|name| name.starts_with(TRASH_PREFIX))
        {
            tokio::spawn(remove(disk.0.join(name)));
        }
        let size_mib = disk_space(&disk.0)
            .context("cannot measure the scratch disk")?
            .size_mib;
        let (booked, wanted) = watch::channel(Amounts::new());
        let (publish, measured) = watch::channel(measure(&disk, &Amounts::new()));
        tokio::spawn(async move {
            loop {
                let disk = disk.clone();
                let booked = wanted.borrow().clone();
                let began = Instant::now();
                if let Ok(now) = spawn_blocking(move || measure(&disk, &booked)).await {
                    publish.send_replace(now);
                }
                tokio::time::sleep(scan_interval().max(began.elapsed() * REST_PER_WORK)).await;
            }
        });
        Ok(Scratch {
            size_mib,
            booked,
            measured,
        })
    }

    pub fn set_bookings(&self, booked: impl Iterator<Item = (AttemptId, u64)>) {
        self.booked
            .send_replace(booked.filter(|&(_, mib)| mib > 0).collect());
    }

    pub fn room_mib(&self) -> u64 {
        self.measured.borrow().room_mib
    }

    pub fn overfull(&self) -> Vec<(AttemptId, Ending)> {
        self.measured.borrow().overfull.clone()
    }
}
