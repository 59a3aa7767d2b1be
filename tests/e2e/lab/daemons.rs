//! Starting, killing and restarting a lab's head and workers. The head is named `head`, and a
//! worker has its node's name. No daemon outlives its lab.

use super::{
    folder::Lab,
    process::Daemon,
    wait::{TIMEOUT, poll, until},
};
use serde_json::Value;
use std::{fs, path::PathBuf, process::Command, time::Duration};

const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(40);

impl Lab {
    /// A head, and the worker `n1` with 4 CPUs and 4G.
    pub fn new() -> Lab {
        let lab = Lab::with_head("[defaults]\nkill_grace = '1s'");
        lab.add_worker("n1", "--cpus 4 --mem 4G");
        lab
    }

    /// A head with this configuration, and no worker. To change the configuration later, write
    /// `../labq.toml` and run `labq reload`.
    pub fn with_head(config: &str) -> Lab {
        let lab = Lab::empty();
        let config_file = lab.write("../labq.toml", config);
        let flags = format!(
            "--head --config {} --listen {} --listen {}",
            config_file.display(),
            lab.http(),
            lab.https()
        );
        lab.add_daemon("head", lab.daemon_command("head", &flags));
        lab
    }

    /// `labq` with these flags and the daemon's own state folder.
    pub fn daemon_command(&self, name: &str, flags: &str) -> Command {
        self.labq_command(&format!("{flags} --state-dir {}", self.dir(name).display()))
    }

    /// The command for a worker that joins this lab with a new token.
    pub fn worker_command(&self, name: &str, flags: &str) -> Command {
        let token = self.labq("token create --worker").ok();
        let flags = format!("--worker --name {name} --join {} {flags}", token.trim());
        self.daemon_command(name, &flags)
    }

    /// Starts a worker, and waits until it has joined.
    pub fn add_worker(&self, name: &str, flags: &str) {
        let command = self.worker_command(name, &format!("--allow-root {flags}"));
        self.add_daemon(name, command);
    }

    /// Starts a daemon, and waits until it is ready.
    pub fn add_daemon(&self, name: &str, command: Command) {
        self.set_daemon(name, command);
        self.start(name);
    }

    /// Sets the command that [`Lab::start`] and [`Lab::spawn`] will run.
    pub fn set_daemon(&self, name: &str, command: Command) {
        let daemon = Daemon::new(command);
        self.daemons.borrow_mut().insert(name.to_string(), daemon);
    }

    /// Starts a daemon that is not running, and waits until it says that it is ready. A worker
    /// says so once the head has accepted it.
    #[track_caller]
    pub fn start(&self, name: &str) {
        let times_ready = || self.log(name).matches("labq is ready.").count();
        let before = times_ready();
        self.spawn(name);
        until(&format!("{name} is ready"), || {
            assert!(!self.has_exited(name), "{name} has exited");
            times_ready() > before
        });
    }

    /// Starts a daemon without waiting for it.
    pub fn spawn(&self, name: &str) {
        let mut daemons = self.daemons.borrow_mut();
        daemons.get_mut(name).unwrap().spawn(&self.log_file(name));
    }

    pub fn has_exited(&self, name: &str) -> bool {
        let mut daemons = self.daemons.borrow_mut();
        daemons.get_mut(name).unwrap().has_exited()
    }

    /// Ends a daemon as `kill -9` does. Its jobs run on.
    pub fn kill(&self, name: &str) {
        if let Some(daemon) = self.daemons.borrow_mut().get_mut(name) {
            daemon.kill();
        }
    }

    pub fn pid(&self, daemon: &str) -> u32 {
        self.daemons.borrow()[daemon].pid()
    }

    /// All that a daemon has printed, over all its starts.
    pub fn log(&self, daemon: &str) -> String {
        fs::read_to_string(self.log_file(daemon)).unwrap_or_default()
    }

    fn log_file(&self, daemon: &str) -> PathBuf {
        self.dir(&format!("{daemon}.log"))
    }

    /// Waits until the head's view of the node is as wanted, and returns it.
    #[track_caller]
    pub fn await_node(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let path = format!("nodes/{name}");
        let Some(node) = poll(TIMEOUT, || Some(self.get(&path)).filter(&wanted)) else {
            panic!("timed out waiting for {:#}", self.get(&path));
        };
        node
    }
}

/// Jobs outlive daemons by design, so they are cancelled first, for which the daemons must run.
impl Drop for Lab {
    fn drop(&mut self) {
        let names: Vec<String> = self.daemons.borrow().keys().cloned().collect();
        for name in &names {
            if self.has_exited(name) {
                self.spawn(name);
            }
        }
        if names.iter().any(|name| name == "head") {
            poll(CLEAN_UP_TIMEOUT, || {
                (self.cancel_all_jobs() == 0).then_some(())
            });
        }
        for name in &names {
            self.kill(name);
            if std::thread::panicking() {
                eprintln!("--- {name}\n{}", self.log(name));
            }
        }
        // Workers leave the links to their scratch disks, for the jobs that outlive them.
        let places = ["/run", "/tmp"].map(std::fs::read_dir);
        for entry in places.into_iter().flatten().flatten().flatten() {
            if std::fs::read_link(entry.path()).is_ok_and(|to| to.starts_with(self.dir(""))) {
                _ = std::fs::remove_file(entry.path());
            }
        }
    }
}
