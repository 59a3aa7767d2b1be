//! The node's scratch disk: what is left on it from before, and how much of it each job uses. It is measured in the
//! background, so a large folder never blocks the worker.

use super::{
    interval::scan_interval,
    scratch_use::{ScratchUse, Use, Uses},
};
use crate::{
    model::{AttemptId, Ending},
    runner::scratch_disk::{ScratchDisk, TRASH_PREFIX},
    sys::{
        folders::{DiskSpace, disk_space, names_in},
        state_dir, tree,
    },
};
use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};
use tokio::{
    sync::watch,
    task::{block_in_place, spawn_blocking},
    time::Instant,
};

/// Counting many small files takes long, and is to take no more than this part of the time.
const REST_PER_WORK: u32 = 10;
/// Free space is cheap to read, and a fast writer takes gigabytes in a second.
const LOOKS_PER_SCAN: u32 = 5;

/// MiB by attempt.
type Amounts = BTreeMap<AttemptId, u64>;

#[derive(Clone, Default)]
struct Measured {
    room_mib: u64,
    jobs_to_stop: Vec<(AttemptId, Ending)>,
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
        state_dir::make_passable(&disk.images())?;
        state_dir::make_passable(&disk.0)?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(disk.cache())?;
        // After a power cut, an original may be torn.
        _ = fs::rename(disk.originals(), disk.new_trash_name());
        if has_reflinks(&disk.cache()) {
            state_dir::make_passable(&disk.originals())?;
        }
        Ok(disk)
    };
    prepare().with_context(|| {
        format!(
            "cannot use {} for scratch; name another folder with --scratch",
            place.display()
        )
    })
}

fn has_reflinks(folder: &Path) -> bool {
    let [source, clone] = [(); 2].map(|()| tempfile::tempfile_in(folder).ok());
    let files = source.zip(clone);
    files.is_some_and(|(source, clone)| rustix::fs::ioctl_ficlone(clone, source).is_ok())
}

pub async fn remove(path: PathBuf) {
    let removal = move || {
        if let Err(error) = tree::remove(&path) {
            tracing::warn!("cannot remove {}: {error}", path.display());
        }
    };
    _ = spawn_blocking(removal).await;
}

fn free_mib(disk: &ScratchDisk) -> Option<u64> {
    disk_space(&disk.0).ok().map(|space| space.free_mib)
}

fn count(disk: &ScratchDisk, bookings: Amounts) -> Uses {
    let use_of = |(id, booked): (AttemptId, u64)| {
        let used = Use {
            booked,
            in_tmpdir: tree::bytes_in(&disk.tmpdir(id)) >> 20,
            in_copy: tree::bytes_in(&disk.task_dir(id.task)) >> 20,
        };
        (id, used)
    };
    bookings.into_iter().map(use_of).collect()
}

async fn keep_measuring(
    disk: ScratchDisk,
    mut judge: ScratchUse,
    bookings: watch::Receiver<Amounts>,
    publish: watch::Sender<Measured>,
) {
    let mut next_count = Instant::now();
    let mut was_short = false;
    loop {
        let looks = if bookings.borrow().is_empty() {
            1
        } else {
            LOOKS_PER_SCAN
        };
        tokio::time::sleep(scan_interval() / looks).await;
        let Some(free_before) = block_in_place(|| free_mib(&disk)) else {
            publish.send_replace(Measured::default());
            continue;
        };
        let is_short = free_before < judge.needed_mib();
        let began = Instant::now();
        if began >= next_count || (is_short && !was_short) {
            let booked = bookings.borrow().clone();
            let (uses, free_after) = block_in_place(|| {
                let uses = count(&disk, booked);
                (uses, free_mib(&disk).unwrap_or(free_before))
            });
            // What is written or removed during the count must neither be promised twice nor get a job stopped.
            judge.update(uses, free_before.max(free_after));
            publish.send_replace(Measured {
                room_mib: judge.room_mib(free_before.min(free_after)),
                jobs_to_stop: judge.jobs_to_stop(),
            });
            let least_rest = scan_interval() / if is_short { LOOKS_PER_SCAN } else { 1 };
            next_count = began + least_rest.max(began.elapsed() * REST_PER_WORK);
        }
        was_short = is_short;
    }
}

impl Scratch {
    /// Removes, in the background, the `$TMPDIR` of each attempt that is not live, as after a reboot.
    pub fn watch(
        disk: ScratchDisk,
        spool: &Path,
        is_live: impl Fn(AttemptId) -> bool,
    ) -> Result<Scratch> {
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
        let DiskSpace { size_mib, free_mib } =
            disk_space(&disk.0).context("cannot measure the scratch disk")?;
        let device = |path: &Path| path.metadata().map(|found| found.dev()).ok();
        let judge = ScratchUse::new(size_mib, device(spool) == device(&disk.0));
        let (booked, bookings) = watch::channel(Amounts::new());
        let (publish, measured) = watch::channel(Measured {
            room_mib: judge.room_mib(free_mib),
            jobs_to_stop: Vec::new(),
        });
        tokio::spawn(keep_measuring(disk, judge, bookings, publish));
        Ok(Scratch {
            size_mib,
            booked,
            measured,
        })
    }

    /// Of every live attempt, also if it has booked nothing.
    pub fn set_bookings(&self, booked: impl Iterator<Item = (AttemptId, u64)>) {
        self.booked.send_replace(booked.collect());
    }

    pub fn room_mib(&self) -> u64 {
        self.measured.borrow().room_mib
    }

    /// Waits for the next count. It is safe to cancel.
    pub async fn next_jobs_to_stop(&mut self) -> Option<Vec<(AttemptId, Ending)>> {
        self.measured.changed().await.ok()?;
        Some(self.measured.borrow_and_update().jobs_to_stop.clone())
    }
}
