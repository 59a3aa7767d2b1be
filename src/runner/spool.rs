//! An attempt's folder on a node. Supervisors outlive upgrades, so every released [`FORMAT`] must stay readable.
//!
//! Making the folder claims the attempt. `spec` says what to run, `control` is the supervisor's socket and takes a
//! [`Control`](crate::model::Control) a line, `started` has its [`Beginning`] once the job may have run, and `outcome` stays until the
//! head has committed it. While a job that has ended is cleaned up after, `outcome` has an [`EarlyOutcome`].
//!
//! Step N has `step-N` until its keeper has read it, that keeper's socket `step-N.socket`, and `step-N.outcome`. Output
//! that no client had fetched when a keeper left lies beside the folder, in `unread-ATTEMPT/N`, since it outlasts the claim.

use super::{Beginning, cgroup::Cgroup, hooks::Hooks};
use crate::{
    model::{Accounts, Outcome, StepOutcome, StepStart},
    sys::state_dir,
    wire::link::Launch,
};
use nix::{
    fcntl::{OFlag, open},
    sys::stat::Mode,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    os::{
        fd::AsRawFd,
        unix::{
            fs::PermissionsExt,
            net::{UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
};

const OUTCOME_BYTES: usize = 4096;
pub const FORMAT: u32 = 1;
/// Tells a job its folder, so that its `srun` finds the keepers on the same node.
pub const VARIABLE: &str = "LABQ_JOB_SPOOL";
pub const UNREAD_PREFIX: &str = "unread-";

#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub format: u32,
    pub boot_id: String,
    pub launch: Launch,
    pub accounts: Accounts,
    pub disk: super::workspace::Disk,
    /// The job's own, which the supervisor makes and removes.
    pub cgroup: Cgroup,
    /// Where the supervisor goes so as to outlive the worker's service.
    pub refuge: Option<PathBuf>,
    /// Empty if the job is not pinned.
    pub cores: Vec<usize>,
    /// How many CPUs' worth of time it may use, where no cpuset confines it.
    pub quota: Option<u32>,
    /// The only NVIDIA cards that it may open. Absent where there is no filter.
    pub gpu_minors: Option<Vec<u32>>,
    #[serde(default)]
    pub hooks: Hooks,
}

/// Wrapped, so that no worker takes it for the last word.
#[derive(Serialize, Deserialize)]
struct EarlyOutcome {
    early: Outcome,
}

#[derive(Clone)]
pub struct Claim {
    dir: PathBuf,
}

impl Claim {
    pub fn at(dir: PathBuf) -> Claim {
        Claim { dir }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Fails if the attempt has been claimed before. Returns the socket that the supervisor is to listen on.
    pub fn stake(&self, spec: &Spec) -> io::Result<UnixListener> {
        fs::create_dir(&self.dir)?;
        fs::set_permissions(&self.dir, PermissionsExt::from_mode(0o711))?;
        self.put("spec", spec)?;
        self.with_socket_path("control", UnixListener::bind)
    }

    /// Succeeds as long as the supervisor lives.
    pub fn connect(&self) -> io::Result<UnixStream> {
        self.with_socket_path("control", UnixStream::connect)
    }

    /// A socket's path may have only 107 bytes, and a state folder's any number.
    fn with_socket_path<T>(
        &self,
        name: &str,
        use_path: fn(String) -> io::Result<T>,
    ) -> io::Result<T> {
        let dir = open(&self.dir, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
        use_path(format!("/proc/self/fd/{}/{name}", dir.as_raw_fd()))
    }

    pub fn put_step(&self, start: &StepStart) -> io::Result<()> {
        self.put(&format!("step-{}", start.number), start)
    }

    /// For the step's keeper, which it marks as running.
    pub fn take_step(&self, number: u32) -> Option<StepStart> {
        let start: StepStart = {
            let name = format!("step-{number}");
            self.get(&name)
                .inspect(|_| _ = fs::remove_file(self.dir.join(&name)))
        }?;
        let cards = start
            .layout
            .get(start.position)
            .map(|share| share.gpus.clone())
            .unwrap_or_default();
        _ = self.put(
            &format!("step-{number}.running"),
            &(number, std::process::id(), cards),
        );
        Some(start)
    }

    /// Each one's number, keeper and cards.
    pub fn running_steps(&self) -> Vec<(u32, u32, Vec<u32>)> {
        let names = fs::read_dir(&self.dir)
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        names
            .filter(|name| name.ends_with(".running"))
            .filter_map(|name| self.get(&name))
            .collect()
    }

    /// Anyone can connect, and the keeper asks the kernel who has.
    pub fn listen_for_step(&self, number: u32) -> io::Result<UnixListener> {
        let name = format!("step-{number}.socket");
        let listener = self.with_socket_path(&name, UnixListener::bind)?;
        fs::set_permissions(self.dir.join(name), PermissionsExt::from_mode(0o666))?;
        listener.set_nonblocking(true).map(|()| listener)
    }

    pub fn connect_to_step(&self, number: u32) -> io::Result<tokio::net::UnixStream> {
        let stream =
            self.with_socket_path(&format!("step-{number}.socket"), UnixStream::connect)?;
        stream
            .set_nonblocking(true)
            .and_then(|()| tokio::net::UnixStream::from_std(stream))
    }

    pub fn remove_step_socket(&self, number: u32) -> io::Result<()> {
        fs::remove_file(self.dir.join(format!("step-{number}.socket")))
    }

    pub fn put_step_outcome(&self, outcome: &StepOutcome) -> io::Result<()> {
        _ = fs::remove_file(self.dir.join(format!("step-{}.running", outcome.number)));
        self.put(&format!("step-{}.outcome", outcome.number), outcome)
    }

    /// Those that the head has not acknowledged.
    pub fn step_outcomes(&self) -> Vec<StepOutcome> {
        let names = fs::read_dir(&self.dir)
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        names
            .filter(|name| name.ends_with(".outcome"))
            .filter_map(|name| self.get(&name))
            .collect()
    }

    pub fn discard_step_outcome(&self, number: u32) -> io::Result<()> {
        fs::remove_file(self.dir.join(format!("step-{number}.outcome")))
    }

    pub fn unread_dir(&self) -> PathBuf {
        self.dir.with_file_name(format!(
            "{UNREAD_PREFIX}{}",
            self.dir.file_name().unwrap_or_default().display()
        ))
    }

    pub fn unread(&self, number: u32) -> PathBuf {
        self.unread_dir().join(number.to_string())
    }

    /// The file appears whole or not at all.
    pub fn leave_unread<'a>(
        &self,
        number: u32,
        mut frames: impl Iterator<Item = &'a [u8]>,
    ) -> io::Result<()> {
        fs::create_dir_all(self.unread_dir())?;
        let draft = self.unread(number).with_extension("new");
        let mut file = io::BufWriter::new(state_dir::private_file(&draft)?);
        frames
            .try_for_each(|frame| file.write_all(frame))
            .and_then(|()| file.flush())?;
        fs::rename(draft, self.unread(number))
    }

    pub fn spec(&self) -> Option<Spec> {
        self.get("spec")
    }

    pub fn script(&self) -> PathBuf {
        self.dir.join("script")
    }

    pub fn mark_started(&self, beginning: &Beginning) -> io::Result<()> {
        // Room for the outcome is taken now, so that a disk that fills up meanwhile does not lose it.
        self.overwrite_outcome(Vec::new())?;
        self.put("started", beginning)
    }

    pub fn beginning(&self) -> Option<Beginning> {
        self.get("started")
    }

    pub fn has_started(&self) -> bool {
        self.dir.join("started").exists()
    }

    pub fn put_outcome(&self, outcome: &Outcome) -> io::Result<()> {
        self.overwrite_outcome(serde_json::to_vec(outcome)?)
    }

    pub fn put_early_outcome(&self, early: Outcome) -> io::Result<()> {
        self.overwrite_outcome(serde_json::to_vec(&EarlyOutcome { early })?)
    }

    pub fn early_outcome(&self) -> Option<Outcome> {
        self.get("outcome").map(|EarlyOutcome { early }| early)
    }

    fn overwrite_outcome(&self, mut json: Vec<u8>) -> io::Result<()> {
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(self.dir.join("outcome"))?;
        json.resize(
            json.len()
                .max(OUTCOME_BYTES)
                .max(file.metadata()?.len() as usize),
            b' ',
        );
        file.write_all(&json)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.get("outcome")
    }

    pub fn put_epilog_failure(&self, why: &str) -> io::Result<()> {
        self.put("epilog.failure", &why)
    }

    pub fn epilog_failure(&self) -> Option<String> {
        self.get("epilog.failure")
    }

    /// Makes the outcome survive a power cut. Most are acknowledged before that is worth its cost.
    pub fn sync(&self) -> io::Result<()> {
        self.dir
            .join("outcome")
            .ancestors()
            .take(3)
            .try_for_each(|path| File::open(path)?.sync_all())
    }

    pub fn discard(&self) -> io::Result<()> {
        fs::remove_dir_all(&self.dir)
    }

    /// A file that was cut short is no valid JSON, and so reads as absent.
    fn put(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let mut file = state_dir::private_file(&self.dir.join(name))?;
        crate::sys::files::empty(&file)?;
        file.write_all(&serde_json::to_vec(value)?)
    }

    fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.dir.join(name)).ok()?).ok()
    }
}
