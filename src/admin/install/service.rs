//! The head's and the worker's systemd units, and the calls to systemctl that install, restart and remove them.

use super::{
    files::{self, COPY},
    program::run,
};
use crate::{
    client::{self, Client},
    sys::places,
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    fs,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
};

pub struct Service {
    pub name: &'static str,
    unit: &'static str,
    /// As the unit has it.
    state_dir: &'static str,
}

pub const HEAD: Service = Service {
    name: "labq-head",
    unit: include_str!("../../../systemd/labq-head.service"),
    state_dir: "/var/lib/labq",
};
pub const WORKER: Service = Service {
    name: "labq-worker",
    unit: include_str!("../../../systemd/labq-worker.service"),
    state_dir: "/var/lib/labq-worker",
};

impl Service {
    pub fn state_dir(&self) -> &Path {
        Path::new(self.state_dir)
    }

    fn file(&self) -> PathBuf {
        format!("/etc/systemd/system/{}.service", self.name).into()
    }

    pub fn is_installed(&self) -> bool {
        self.file().exists()
    }

    /// A labq that root started by hand has the port and the folder that the service would want.
    pub fn check_no_manual_daemon(&self) -> Result<()> {
        if HEAD.is_installed() || WORKER.is_installed() {
            return Ok(());
        }
        for socket in [self.socket(), places::SYSTEM_SOCKET.into()] {
            ensure!(
                UnixStream::connect(&socket).is_err(),
                "a labq that was started by hand answers at {}; stop it first",
                socket.display()
            );
        }
        Ok(())
    }

    fn socket(&self) -> PathBuf {
        self.state_dir().join(places::SOCKET_NAME)
    }

    /// A client that talks to this service's own socket.
    pub fn client(&self) -> Result<Client, client::Error> {
        let url = format!("unix:{}", self.socket().display());
        Ok(Client::new(&[url], None, None)?)
    }

    /// Writes the unit, enables it and restarts it. Returns once the service says that it is ready.
    pub fn install_and_restart(&self, executable: &Path) -> Result<()> {
        let unit = self.unit.replace(COPY, &executable.display().to_string());
        let notice = format!(
            "# `labq install` writes over this file. Change it with `systemctl edit {}`.",
            self.name
        );
        files::replace(&self.file(), 0o644, format!("{notice}\n{unit}").as_bytes())?;
        // This also has systemd read the file again.
        run("systemctl", &["enable", self.name])?;
        if run("systemctl", &["restart", self.name]).is_err() {
            bail!(
                "{} did not start; fix the cause and run this command again. Its log ends:\n{}",
                self.name,
                self.log_tail()
            );
        }
        Ok(())
    }

    pub fn log_tail(&self) -> String {
        let lines = run(
            "journalctl",
            &["--unit", self.name, "--lines", "8", "--output", "cat"],
        );
        lines.unwrap_or_else(|error| error.to_string())
    }

    pub fn remove(&self) -> Result<()> {
        run("systemctl", &["disable", "--now", self.name])?;
        fs::remove_file(self.file())
            .with_context(|| format!("cannot remove {}", self.file().display()))?;
        run("systemctl", &["daemon-reload"]).map(drop)
    }
}
