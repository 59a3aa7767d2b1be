//! Runs bash scripts on another cluster through the user's own ssh.
//!
//! A script travels as one encoded line of standard input, so no text of a job passes through a login shell. All of a
//! user's forwarders on a node take turns, and share the knowledge that the host is down.

use crate::{
    model::{RemoteLogin, RemoteTrouble, Time},
    sys,
};
use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, Uid},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use std::{
    env,
    fs::{self, DirBuilder, File},
    io::{self, BufRead, BufReader, Read, Seek, Write},
    os::unix::{
        fs::{DirBuilderExt, MetadataExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

/// What the login prints comes before this line.
const GREETING: &str = "labq-ready";
/// It means the same to sh and csh. A line that was cut short is not run.
const REMOTE_COMMAND: &str =
    r#"bash -c 'echo; echo labq-ready; read -r line && eval "$(base64 -d <<<"$line")"'"#;
/// Some sites put Slurm on the path only for login shells.
const PREAMBLE: &str = r#"type sbatch >/dev/null 2>&1 || { . /etc/profile; . ~/.bash_profile || . ~/.profile; } >/dev/null 2>&1 </dev/null
cd || exit
base=${base#\~/}; [[ $base == /* ]] || base=$PWD/$base
"#;
const SSH_FAILED: i32 = 255;
const ERROR_BYTES: u64 = 1000;
pub const QUICK: Duration = Duration::from_secs(300);
pub const WITH_FILES: Duration = Duration::from_secs(12 * 3600);
const LONGEST_PAUSE_SECONDS: u64 = 60;
/// Sites ban addresses from which logins keep failing.
const LONGEST_PAUSE_WITHOUT_LOGIN_SECONDS: u64 = 600;
/// A new forwarder tries at once, unless another has failed this recently.
const FRESH_FAILURE_SECONDS: u64 = 10;

/// A script and the values of its variables.
pub struct Script(String);

pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl Script {
    pub fn new(text: &str) -> Script {
        Script(format!("{PREAMBLE}{text}"))
    }

    pub fn with(self, name: &str, value: impl ToString) -> Script {
        Script(format!("{name}={}\n{}", quote(&value.to_string()), self.0))
    }

    pub fn with_list(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Script {
        let words = Vec::from_iter(values.into_iter().map(|value| quote(&value.to_string())));
        Script(format!("{name}=({})\n{}", words.join(" "), self.0))
    }
}

#[derive(Debug)]
pub enum Failure {
    /// ssh failed. With `is_unsent`, the script did not leave this node.
    Connection {
        trouble: RemoteTrouble,
        is_unsent: bool,
    },
    /// The script failed, with this text.
    Script(String),
    /// Something failed on this node.
    Local(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Local(error)
    }
}

#[derive(Serialize, Deserialize)]
struct Outage {
    trouble: RemoteTrouble,
    since: Time,
    last_try: Time,
}

pub struct Connection {
    login: RemoteLogin,
    /// What the user's forwarders on this node share.
    pub dir: PathBuf,
    opened_at: Time,
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// The file appears whole.
pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&serde_json::to_vec(value)?)?;
    Ok(file.persist(path).map(drop)?)
}

impl Connection {
    /// It does not connect yet. Its folder is in `/tmp`, since a home may be shared and a socket's path must be short.
    pub fn to(login: &RemoteLogin) -> Result<Connection> {
        let uid = Uid::effective();
        let own = PathBuf::from(format!("/tmp/labq-clusters-{uid}"));
        let make = |dir: &Path| DirBuilder::new().mode(0o700).recursive(true).create(dir);
        make(&own).with_context(|| format!("cannot make {}", own.display()))?;
        let found = own.symlink_metadata()?;
        ensure!(
            found.is_dir() && found.uid() == uid.as_raw() && found.mode() & 0o077 == 0,
            "{} is not a private folder of yours; have it removed",
            own.display()
        );
        let home =
            nix::unistd::User::from_uid(uid)?.map_or_else(env::home_dir, |user| Some(user.dir));
        let digest = Sha256::digest(format!("{home:?} {login:?}"));
        let name: String = digest[..8]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let dir = own.join(name);
        make(&dir)?;
        Ok(Connection {
            login: login.clone(),
            dir,
            opened_at: sys::now(),
        })
    }

    /// That of the connection which `labq cluster login` leaves open.
    pub fn socket(&self) -> PathBuf {
        self.dir.join("ssh")
    }

    pub fn is_logged_in(&self) -> bool {
        UnixStream::connect(self.socket()).is_ok()
    }

    /// ssh with these options, up to the host's name.
    pub fn ssh(&self, options: &[&str], uses_socket: bool) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(options).args(["-T", "-x"]);
        for option in [
            "ClearAllForwardings=yes",
            "RemoteCommand=none",
            "ConnectTimeout=30",
            "ServerAliveInterval=30",
            "ServerAliveCountMax=4",
        ] {
            ssh.args(["-o", option]);
        }
        // Otherwise a shared connection of the user's own configuration serves.
        if uses_socket {
            ssh.arg("-S").arg(self.socket());
        }
        ssh.args(["--", &self.login.ssh]);
        ssh
    }

    fn outage(&self) -> Option<Outage> {
        read_json(&self.dir.join("outage"))
    }

    /// Why the last call of any forwarder did not get through.
    pub fn trouble(&self) -> Option<RemoteTrouble> {
        self.outage().map(|outage| outage.trouble)
    }

    pub fn forget_outage(&self) {
        _ = fs::remove_file(self.dir.join("outage"));
    }

    fn may_call(&self) -> bool {
        let Some(outage) = self.outage() else {
            return true;
        };
        let mut longest = match outage.trouble {
            RemoteTrouble::NeedsLogin(_) => LONGEST_PAUSE_WITHOUT_LOGIN_SECONDS,
            _ => LONGEST_PAUSE_SECONDS,
        };
        if outage.last_try < self.opened_at {
            longest = FRESH_FAILURE_SECONDS;
        }
        let pause = outage
            .last_try
            .seconds_since(outage.since)
            .clamp(2, longest);
        // The clock may have been set back.
        sys::now().0.abs_diff(outage.last_try.0) >= pause * 1000
    }

    /// The right to make calls of one kind, while the file is open. `None` if another has it, or the host is to be spared.
    pub fn take_turn(&self, kind: &str) -> io::Result<Option<File>> {
        fs::create_dir_all(&self.dir)?;
        let lock = File::create(self.dir.join(format!("{kind}.lock")))?;
        Ok((lock.try_lock().is_ok() && self.may_call()).then_some(lock))
    }

    /// Returns what the script printed.
    pub fn ask(&self, script: Script) -> Result<String, Failure> {
        let read = |output: &mut dyn Read| {
            let mut bytes = Vec::new();
            output.read_to_end(&mut bytes)?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        self.call(script, QUICK, |_| Ok(()), read)
    }

    /// `send` writes the script's input, and `receive` reads its output.
    pub fn call<T>(
        &self,
        script: Script,
        timeout: Duration,
        send: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
        receive: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let line = BASE64_STANDARD.encode(script.with("base", &self.login.folder).0) + "\n";
        // A file, which cannot fill up as a pipe does.
        let mut errors = tempfile::tempfile_in(&self.dir)?;
        // A shared connection that began here would end with this job.
        let options = ["-o", "BatchMode=yes", "-o", "ControlMaster=no"];
        let spawned = (self.ssh(&options, self.is_logged_in()).arg(REMOTE_COMMAND))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?)
            .spawn();
        let mut ssh = spawned.map_err(|error| {
            self.note_outage(
                format!("cannot run ssh: {error}; install OpenSSH's client"),
                true,
            )
        })?;
        let (mut input, output) = (ssh.stdin.take().zip(ssh.stdout.take()))
            .ok_or_else(|| io::Error::other("ssh has no pipes"))?;
        let pid = Pid::from_raw(ssh.id().cast_signed());
        let received = thread::scope(|scope| {
            let (_until_done, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                if done.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                    _ = kill(pid, Signal::SIGKILL);
                }
            });
            let mut output = BufReader::new(output);
            let mut lines = (&mut output).split(b'\n').map_while(Result::ok);
            lines.find(|line| line == GREETING.as_bytes())?;
            let sender = scope.spawn(move || {
                input
                    .write_all(line.as_bytes())
                    .and_then(|()| send(&mut input))
            });
            let received = receive(&mut output);
            _ = io::copy(&mut output, &mut io::sink());
            Some(match sender.join() {
                // A script need not read all of its input.
                Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
                _ => received,
            })
        });
        let status = ssh.wait()?;
        let mut said = Vec::new();
        let length = errors.stream_position()?;
        errors.seek(io::SeekFrom::Start(length.saturating_sub(ERROR_BYTES)))?;
        errors.read_to_end(&mut said)?;
        let said = String::from_utf8_lossy(&said);
        // A site's banner comes before the error.
        let last = said.lines().map(str::trim).rfind(|line| !line.is_empty());
        let last = last.map_or_else(|| format!("ssh ended with {status}"), String::from);
        match received {
            Some(received) if status.code().is_some_and(|code| code != SSH_FAILED) => {
                self.forget_outage();
                match received {
                    Ok(_) if !status.success() => Err(Failure::Script(last)),
                    Err(error) if !status.success() => {
                        Err(Failure::Script(format!("{last}; {error}")))
                    }
                    received => Ok(received?),
                }
            }
            _ => Err(self.note_outage(last, received.is_none())),
        }
    }

    fn note_outage(&self, error: String, is_unsent: bool) -> Failure {
        let wants_a_person = [
            "Permission denied",
            "Host key verification",
            "authentication",
        ];
        let trouble = if wants_a_person.iter().any(|sign| error.contains(sign)) {
            RemoteTrouble::NeedsLogin(error)
        } else {
            RemoteTrouble::Unreachable(error)
        };
        let now = sys::now();
        let outage = Outage {
            trouble: trouble.clone(),
            since: self.outage().map_or(now, |outage| outage.since),
            last_try: now,
        };
        _ = write_json(&self.dir.join("outage"), &outage);
        Failure::Connection { trouble, is_unsent }
    }
}
