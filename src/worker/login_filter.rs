//! For `--gpus-only-in-jobs`: has the kernel keep logins from computing on the cards, and tells people so at login.
//!
//! systemd puts all logins below one cgroup, and jobs live outside it. The filter ends with the worker, so nothing is
//! left to undo, and people can use the cards while labq is down.

use crate::gpu::{
    device_filter::{DeviceFilter, DeviceRange},
    vendors,
};
use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use std::{
    fs::{self, Permissions},
    io,
    os::{
        fd::OwnedFd,
        unix::fs::{FileTypeExt, MetadataExt, PermissionsExt},
    },
    path::Path,
    time::Duration,
};

/// Among the limits that a node enforces.
pub const LIMIT: &str = "logins";
const LOGINS: &str = "/sys/fs/cgroup/user.slice";
/// PAM prints the files of this folder at each login.
const GREETINGS: &str = "/run/motd.d";
const GREETING: &str = "
The GPUs of this box compute only in labq jobs. To get one:
  labq run --keep -J dev --gpus 1 bash   a shell that stays; `labq attach dev` returns to it
  labq notebook --gpus 1                 JupyterLab in your browser
  labq ssh-config                        ssh and VS Code into a job

";
/// A driver's devices get their numbers when it is loaded, and systemd may make the cgroup anew.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What the filter was made for.
#[derive(PartialEq)]
struct Subject {
    cgroup_inode: u64,
    devices: Vec<libc::dev_t>,
}

impl Subject {
    fn find() -> io::Result<Subject> {
        // Before the first login it may be missing.
        fs::create_dir_all(LOGINS)?;
        let files = vendors::compute_devices().flat_map(fs::metadata);
        let devices = files.filter(|file| file.file_type().is_char_device());
        Ok(Subject {
            cgroup_inode: fs::metadata(LOGINS)?.ino(),
            devices: devices.map(|file| file.rdev()).collect(),
        })
    }

    fn deny(&self) -> io::Result<OwnedFd> {
        let range = |&device: &libc::dev_t| DeviceRange {
            major: libc::major(device),
            minors: libc::minor(device)..libc::minor(device) + 1,
        };
        let filter = DeviceFilter {
            denied: self.devices.iter().map(range).collect(),
            except: Vec::new(),
        };
        filter.apply_while_open(Path::new(LOGINS))
    }
}

pub fn start() -> Result<()> {
    ensure!(
        Uid::effective().is_root(),
        "--gpus-only-in-jobs needs a worker that is root"
    );
    ensure!(
        sd_notify::booted().unwrap_or(false)
            && Path::new("/sys/fs/cgroup/cgroup.controllers").exists(),
        "--gpus-only-in-jobs needs systemd and cgroup v2; boot with systemd.unified_cgroup_hierarchy=1, or drop the flag"
    );
    ensure!(
        !fs::read_to_string("/proc/self/cgroup")?.contains(":/user.slice/"),
        "--gpus-only-in-jobs would keep this worker off the cards, since it runs in a login; use `labq install --worker`"
    );
    let failed = "cannot keep logins off the cards, which takes Linux 5.7 or later; drop --gpus-only-in-jobs";
    let subject = Subject::find().context(failed)?;
    let filter = subject.deny().context(failed)?;
    if let Err(error) = write_greeting() {
        tracing::warn!(
            "logins are not told how to get a card: cannot write to {GREETINGS}: {error}"
        );
    }
    tokio::spawn(keep_up_to_date(subject, filter));
    Ok(())
}

async fn keep_up_to_date(mut subject: Subject, mut _filter: OwnedFd) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        if let Ok(found) = Subject::find()
            && found != subject
        {
            match found.deny() {
                Ok(filter) => _filter = filter,
                Err(error) => tracing::warn!("logins may be able to compute on the cards: {error}"),
            }
            subject = found;
        }
    }
}

fn write_greeting() -> io::Result<()> {
    let file = Path::new(GREETINGS).join("labq");
    fs::create_dir_all(GREETINGS)?;
    fs::write(&file, GREETING)?;
    fs::set_permissions(file, Permissions::from_mode(0o644))
}

/// For a worker that starts without the flag, or is uninstalled.
pub fn remove_greeting() {
    _ = fs::remove_file(Path::new(GREETINGS).join("labq"));
}
