//! Reading and writing the files of an attempt's folder. A file that was cut short reads as absent, and an attempt can
//! be claimed only once.

use super::{
    job_start::JobStart,
    spec::{Spec, SpecError},
};
use crate::{
    model::{Outcome, StepOutcome, StepStart},
    sys::{files, folders, state_dir},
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

/// A released supervisor writes this file too, and only for a failed epilog.
const WARNINGS: &str = "epilog.failure";
const OUTCOME_BYTES: usize = 4096;
/// Tells a job its folder, so that its `srun` finds the steps' supervisors on the same node.
pub const VARIABLE: &str = "LABQ_JOB_SPOOL";
pub const UNREAD_PREFIX: &str = "unread-";

/// The outcome of a job that has ended and still has processes. It is wrapped, so that no worker takes it for final.
#[derive(Serialize, Deserialize)]
struct EarlyOutcome {
    early: Outcome,
}

pub struct RunningStep {
    pub number: u32,
    pub supervisor_pid: u32,
    pub gpus: Vec<u32>,
}

/// An attempt's folder, which need not exist yet.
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
    pub fn create(&self, spec: &Spec) -> io::Result<UnixListener> {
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

    /// For the step's supervisor. It marks the step as running under the calling process.
    pub fn take_step(&self, number: u32) -> Option<StepStart> {
        let name = format!("step-{number}");
        let start: StepStart = self.get(&name)?;
        _ = fs::remove_file(self.dir.join(&name));
        let gpus = start
            .layout
            .get(start.position)
            .map(|share| share.gpus.clone());
        let running = (number, std::process::id(), gpus.unwrap_or_default());
        _ = self.put(&format!("step-{number}.running"), &running);
        Some(start)
    }

    pub fn running_steps(&self) -> Vec<RunningStep> {
        self.get_all(".running")
            .map(|(number, supervisor_pid, gpus)| RunningStep {
                number,
                supervisor_pid,
                gpus,
            })
            .collect()
    }

    /// Anyone can connect, and the step's supervisor asks the kernel who has.
    pub fn listen_for_step(&self, number: u32) -> io::Result<UnixListener> {
        let name = format!("step-{number}.socket");
        let listener = self.with_socket_path(&name, UnixListener::bind)?;
        fs::set_permissions(self.dir.join(name), PermissionsExt::from_mode(0o666))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    pub fn connect_to_step(&self, number: u32) -> io::Result<tokio::net::UnixStream> {
        let stream =
            self.with_socket_path(&format!("step-{number}.socket"), UnixStream::connect)?;
        stream.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(stream)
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
        self.get_all(".outcome").collect()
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
        frames: impl Iterator<Item = &'a [u8]>,
    ) -> io::Result<()> {
        fs::create_dir_all(self.unread_dir())?;
        let draft = self.unread(number).with_extension("new");
        let mut file = io::BufWriter::new(state_dir::private_file(&draft)?);
        for frame in frames {
            file.write_all(frame)?;
        }
        file.flush()?;
        fs::rename(draft, self.unread(number))
    }

    pub fn spec(&self) -> Result<Spec, SpecError> {
        Spec::parse(&fs::read(self.dir.join("spec")).map_err(|_| SpecError::Unreadable)?)
    }

    pub fn script(&self) -> PathBuf {
        self.dir.join("script")
    }

    pub fn mark_started(&self, job_start: &JobStart) -> io::Result<()> {
        // Room for the outcome is taken now, so that a disk that fills up meanwhile does not lose it.
        self.overwrite_outcome(Vec::new())?;
        self.put("started", job_start)
    }

    pub fn job_start(&self) -> Option<JobStart> {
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

    /// For the worker to log when the attempt has ended.
    pub fn add_warning(&self, text: &str) -> io::Result<()> {
        self.put(WARNINGS, &format!("{}{text}\n", self.warnings()))
    }

    /// One to a line.
    pub fn warnings(&self) -> String {
        self.get(WARNINGS).unwrap_or_default()
    }

    /// Makes the outcome survive a power cut. Most are acknowledged before that is worth its cost.
    pub fn sync(&self) -> io::Result<()> {
        // The file, its folder, and the spool.
        for path in self.dir.join("outcome").ancestors().take(3) {
            File::open(path)?.sync_all()?;
        }
        Ok(())
    }

    pub fn discard(&self) -> io::Result<()> {
        fs::remove_dir_all(&self.dir)
    }

    fn put(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let mut file = state_dir::private_file(&self.dir.join(name))?;
        files::empty(&file)?;
        file.write_all(&serde_json::to_vec(value)?)
    }

    fn get_all<T: DeserializeOwned>(&self, suffix: &str) -> impl Iterator<Item = T> {
        let names = folders::names_in::<String>(&self.dir).into_iter();
        names
            .filter(move |name| name.ends_with(suffix))
            .filter_map(|name| self.get(&name))
    }

    fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.dir.join(name)).ok()?).ok()
    }
}
