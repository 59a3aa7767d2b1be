//! A lab's temporary folder and its loopback address, which no other lab shares.
//!
//! The folder holds `bin/`, which is first on every command's PATH; `work/`, the working and home
//! folder of commands and jobs; and for each daemon its state folder `NAME/` and `NAME.log`.

use super::{process::Daemon, wait::eventually};
use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
};

/// The executable under test.
pub const LABQ: &str = env!("CARGO_BIN_EXE_labq");

pub struct Lab {
    root: tempfile::TempDir,
    host: String,
    pub(super) daemons: RefCell<BTreeMap<String, Daemon>>,
}

/// With an address to itself, a head can use fixed ports, and gets them back after a restart.
fn unique_loopback_address() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let pid = std::process::id();
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    format!(
        "127.{}.{}.{}",
        1 + (pid >> 8) % 250,
        (pid + count / 250) % 256,
        1 + count % 250
    )
}

impl Lab {
    /// A lab in which no daemon runs yet.
    pub fn empty() -> Lab {
        // A socket's path must be short, and other users must be able to enter.
        let root = tempfile::Builder::new()
            .prefix("labq")
            .tempdir_in("/tmp")
            .unwrap();
        for (name, mode) in [("", 0o755), ("bin", 0o755), ("work", 0o1777)] {
            let folder = root.path().join(name);
            fs::create_dir_all(&folder).unwrap();
            fs::set_permissions(&folder, Permissions::from_mode(mode)).unwrap();
        }
        std::os::unix::fs::symlink(LABQ, root.path().join("bin/labq")).unwrap();
        Lab {
            root,
            host: unique_loopback_address(),
            daemons: RefCell::default(),
        }
    }

    /// The head's plain URL.
    pub fn http(&self) -> String {
        format!("http://{}:17180", self.host)
    }

    /// The head's TLS URL.
    pub fn https(&self) -> String {
        format!("https://{}:17181", self.host)
    }

    /// A path at the top of the lab's folder, such as `bin` or a daemon's state folder.
    pub fn dir(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// The path of a daemon's Unix socket.
    pub fn socket(&self, daemon: &str) -> String {
        self.dir(daemon).join("labq.sock").display().to_string()
    }

    /// A path in the folder in which commands and jobs run.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir("work").join(name).components().collect()
    }

    /// Writes a file in the working folder, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// Reads a file in the working folder.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Waits until a job has written a whole line to the file, and reads it.
    #[track_caller]
    pub fn read_when_written(&self, name: &str) -> String {
        eventually(&format!("{name} is written"), || {
            let text = fs::read_to_string(self.path(name)).ok()?;
            text.ends_with('\n').then_some(text)
        })
    }
}
