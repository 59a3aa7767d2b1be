//! A process for each look at shared storage, so that a mount which hangs takes only that process with it.
//!
//! The head names the paths, so whatever changes a file or tells its name is done as a user.

use super::{
    ERRAND,
    account::Account,
    tree::{Folder, Found, Scale},
    workspace::{Disk, Results},
};
use crate::{
    model::{Accounts, DiskUsage, Mount, Stale},
    sys::places,
    wire::storage::{AreaUsage, StorageRequest},
};
use nix::{sys::statvfs::statvfs, unistd::Uid};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File, Metadata},
    io::{self, BufWriter, Write},
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

const PATHS_LISTED: usize = 1000;

/// What an errand needs to know of its node.
#[derive(Clone, Serialize, Deserialize)]
pub struct Porter {
    pub accounts: Accounts,
    pub disk: Disk,
}

pub fn run(porter: &str, errand: &str) -> io::Result<()> {
    super::processes::close_inherited();
    let porter: Porter = serde_json::from_str(porter)?;
    match serde_json::from_str(errand)? {
        StorageRequest::Probe { path } => answer(Ok(probe(Path::new(&path)))),
        StorageRequest::Measure { path } => answer(porter.measure(&path)),
        StorageRequest::MeasureFolder { path, name } => {
            answer(porter.measure_folder(&path, OsStr::from_bytes(&name)))
        }
        StorageRequest::Purge {
            path,
            user,
            unused_for_ms,
            remove,
        } => answer(porter.purge(&path, &user, unused_for_ms, remove)),
        StorageRequest::Visit { user, folder } => answer(Ok(porter
            .assume(&user)
            .is_ok_and(|account| account.folder(folder.as_deref()).is_dir()))),
        StorageRequest::Results { user, task } => {
            let measured = porter.assume(&user).and_then(|_| {
                let results = Results::find(&porter.disk, task)?;
                Ok((results.measure()?, results))
            });
            match measured {
                Ok((total, results)) => {
                    answer(Ok(total)).and_then(|()| results.pack(BufWriter::new(raw_output()?)))
                }
                Err(error) => answer::<()>(Err(error)),
            }
        }
    }
}

fn raw_output() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

fn answer<T: Serialize>(result: io::Result<T>) -> io::Result<()> {
    let line = serde_json::to_string(&result.map_err(|error| error.to_string()))? + "\n";
    raw_output()?.write_all(line.as_bytes())
}

/// The second column of a table such as /etc/fstab.
fn mount_points(table: &str) -> Vec<PathBuf> {
    let text = String::from_utf8_lossy(&fs::read(table).unwrap_or_default()).into_owned();
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let points = lines
        .filter_map(|line| line.split_whitespace().nth(1))
        .map(|point| point.replace("\\040", " "));
    points.map(PathBuf::from).collect()
}

pub fn space(path: &Path) -> io::Result<(u64, u64)> {
    let disk = statvfs(path)?;
    let mib = |blocks: u64| blocks.saturating_mul(disk.fragment_size()) >> 20;
    Ok((mib(disk.blocks()), mib(disk.blocks_available())))
}

fn probe(path: &Path) -> Mount {
    let (size_mib, free_mib) = match space(&path.join("")) {
        Ok(space) => space,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Mount::Faulty("does not exist".into());
        }
        Err(error) => return Mount::Faulty(format!("cannot be used: {error}")),
    };
    // A mount that failed leaves its bare folder, which would fill the system's disk.
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    let mounted = mount_points("/proc/self/mounts");
    let is_absent = |point: &PathBuf| {
        point.parent().is_some() && real.starts_with(point) && !mounted.contains(point)
    };
    match mount_points("/etc/fstab").iter().any(is_absent) {
        true => Mount::Faulty("is not mounted, though /etc/fstab says that it should be".into()),
        false => Mount::Present { size_mib, free_mib },
    }
}

fn open_area(path: &str) -> io::Result<Folder> {
    match probe(Path::new(path)) {
        Mount::Present { .. } => Folder::open(Path::new(path)),
        Mount::Faulty(why) => Err(io::Error::other(format!("{path} {why}"))),
    }
}

/// By owner.
#[derive(Default)]
struct SizesByOwner(BTreeMap<u32, DiskUsage>, Scale);

impl SizesByOwner {
    fn count(&mut self, metadata: &Metadata) {
        let one = DiskUsage {
            files: u64::from(!metadata.is_dir()),
            bytes: self.1.weigh(metadata),
        };
        self.0.entry(metadata.uid()).or_default().add(one);
    }

    fn add_to(self, census: &mut AreaUsage) {
        for (uid, used) in self.0 {
            census
                .users
                .entry(places::user_name(Uid::from_raw(uid)))
                .or_default()
                .add(used);
        }
    }
}

impl Porter {
    /// What follows the executable's name on the command line.
    pub fn arguments(&self, errand: &StorageRequest) -> io::Result<[String; 2]> {
        Ok([serde_json::to_string(self)?, serde_json::to_string(errand)?])
    }

    fn assume(&self, user: &str) -> io::Result<Account> {
        let account = Account::find(user, &self.accounts).map_err(io::Error::other)?;
        account.assume().map(|()| account).map_err(io::Error::other)
    }

    fn measure(&self, path: &str) -> io::Result<AreaUsage> {
        let area = open_area(path)?;
        let mut census = AreaUsage::default();
        let mut loose = SizesByOwner::default();
        for entry in fs::read_dir(area.path())?.flatten() {
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            if !metadata.is_dir() {
                loose.count(&metadata);
                continue;
            }
            let errand = StorageRequest::MeasureFolder {
                path: path.to_string(),
                name: entry.file_name().as_bytes().to_vec(),
            };
            let output = Command::new("/proc/self/exe")
                .arg(ERRAND)
                .args(self.arguments(&errand)?)
                .output()?;
            let part = serde_json::from_slice::<Result<AreaUsage, String>>(&output.stdout)
                .ok()
                .and_then(Result::ok);
            let part = part.unwrap_or(AreaUsage {
                unreadable_folders: 1,
                ..AreaUsage::default()
            });
            census.unreadable_folders += part.unreadable_folders;
            for (user, used) in part.users {
                census.users.entry(user).or_default().add(used);
            }
        }
        loose.add_to(&mut census);
        Ok(census)
    }

    fn measure_folder(&self, path: &str, name: &OsStr) -> io::Result<AreaUsage> {
        let folder = Folder::open(Path::new(path))?.child(name)?;
        // NFS servers commonly give root no rights. A folder of no person's is read as the worker.
        if let Ok(owner) = Account::find(
            &places::user_name(folder.metadata()?.uid().into()),
            &self.accounts,
        ) {
            owner.assume().map_err(io::Error::other)?;
        }
        let mut counts = SizesByOwner::default();
        let unreadable_folders = folder.walk(&mut |found| counts.count(found.metadata));
        let mut census = AreaUsage {
            unreadable_folders,
            ..AreaUsage::default()
        };
        counts.add_to(&mut census);
        Ok(census)
    }

    fn purge(&self, path: &str, user: &str, unused_for_ms: u64, remove: bool) -> io::Result<Stale> {
        let mut stale = Stale::default();
        // Whatever else has the user's name, a link or a mount among them, is not theirs to lose.
        let Ok(folder) = open_area(path)?.enter(user) else {
            return Ok(stale);
        };
        let uid = self.assume(user)?.uid.as_raw();
        if folder.metadata()?.uid() != uid {
            return Ok(stale);
        }
        let cutoff = crate::sys::now().0.saturating_sub_unsigned(unused_for_ms);
        folder.walk(&mut |Found {
                              path,
                              name,
                              metadata,
                          }| {
            if metadata.uid() != uid || last_use_ms(metadata) >= cutoff {
                return;
            }
            if metadata.is_dir() {
                _ = remove && fs::remove_dir(path).is_ok();
            } else if !remove || fs::remove_file(path).is_ok() {
                stale.total.add(DiskUsage {
                    files: 1,
                    bytes: metadata.len(),
                });
                stale
                    .paths
                    .extend((stale.paths.len() < PATHS_LISTED).then(|| name.display().to_string()));
            }
        });
        stale.paths.sort();
        Ok(stale)
    }
}

/// The change time spares a file just unpacked with an old date. Measuring reads folders, so that is no use of them.
fn last_use_ms(metadata: &Metadata) -> i64 {
    let ms = |seconds: i64, nanoseconds: i64| {
        seconds
            .saturating_mul(1000)
            .saturating_add(nanoseconds / 1_000_000)
    };
    let read = if metadata.is_dir() {
        i64::MIN
    } else {
        ms(metadata.atime(), metadata.atime_nsec())
    };
    read.max(ms(metadata.mtime(), metadata.mtime_nsec()))
        .max(ms(metadata.ctime(), metadata.ctime_nsec()))
}
