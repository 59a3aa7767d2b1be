//! A daemon's process, which can be killed and started again with the same command.

use std::{
    fs::{self, File},
    path::Path,
    process::{Child, Command, Stdio},
};

/// Whether the process exists and is not a zombie.
pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

pub struct Daemon {
    command: Command,
    process: Option<Child>,
}

impl Daemon {
    pub fn new(command: Command) -> Daemon {
        Daemon {
            command,
            process: None,
        }
    }

    /// Starts the process, with its output appended to `log`.
    pub fn spawn(&mut self, log: &Path) {
        let log = File::options().create(true).append(true).open(log).unwrap();
        self.command
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        self.process = Some(self.command.spawn().unwrap());
    }

    pub fn has_exited(&mut self) -> bool {
        match &mut self.process {
            Some(process) => process.try_wait().unwrap().is_some(),
            None => true,
        }
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }
}
