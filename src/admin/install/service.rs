//! The two units, and what is asked of systemd about them.

use super::files::{self, COPY};
use crate::sys::places;
use anyhow::{Context, Result, anyhow, ensure};
use std::{
    fs,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::Command,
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

/// Returns what the program printed.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).output();
    let output = output.with_context(|| format!("cannot run {program}; is it on root's PATH?"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`{program} {}` failed: {}",
        arguments.join(" "),
        complaint.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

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
    pub fn require_no_rival(&self) -> Result<()> {
        let is_ours = HEAD.is_installed() || WORKER.is_installed();
        let sockets = [
            self.state_dir().join(places::SOCKET_NAME),
            places::SYSTEM_SOCKET.into(),
        ];
        let rival = sockets
            .iter()
            .find(|socket| !is_ours && UnixStream::connect(socket).is_ok());
        rival.map_or(Ok(()), |socket| {
            Err(anyhow!(
                "a labq that was started by hand answers at {}; stop it first",
                socket.display()
            ))
        })
    }

    /// Returns once the service says that it is ready.
    pub fn start_afresh(&self, executable: &Path) -> Result<()> {
        let unit = self.unit.replace(COPY, &executable.display().to_string());
        let notice = format!(
            "# `labq install` writes over this file. Change it with `systemctl edit {}`.",
            self.name
        );
        files::replace(&self.file(), 0o644, format!("{notice}\n{unit}").as_bytes())?;
        // This also has systemd read the file again.
        run("systemctl", &["enable", self.name])?;
        run("systemctl", &["restart", self.name])
            .map(drop)
            .map_err(|_| {
                anyhow!(
                    "{} did not start; mend the cause and run this again. Its log ends:\n{}",
                    self.name,
                    self.last_words()
                )
            })
    }

    pub fn last_words(&self) -> String {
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
