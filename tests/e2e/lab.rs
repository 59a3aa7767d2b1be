//! A lab of real processes in a temporary folder, and ways to talk to it as its users do.

use serde_json::Value;
use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

pub const LABQ: &str = env!("CARGO_BIN_EXE_labq");
/// Only a failing test waits this long. It allows for the emulated CPU of the VM.
const PATIENCE: Duration = Duration::from_secs(120);

/// Asks until `probe` has an answer.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, probe).unwrap_or_else(|| panic!("timed out waiting until {what}"))
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

fn within<T>(patience: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let answer = probe();
        if answer.is_some() || began.elapsed() > patience {
            return answer;
        }
        std::thread::sleep(
            (began.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        );
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

pub fn words(line: &str) -> Vec<String> {
    shlex::split(line).expect("the line is quoted as for a shell")
}

pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn own_user() -> String {
    labq::sys::places::own_user()
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        Ran::with_input(command, b"")
    }

    pub fn with_input(command: &mut Command, input: &[u8]) -> Ran {
        let piped = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = piped
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(self, status: i32, saying: &str) {
        assert!(
            self.status == status && self.stderr.contains(saying),
            "expected {status}, {saying:?}: {self:#?}"
        );
    }
}

/// What curl got.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    pub fn of(curl: &mut Command, body: &[u8]) -> Reply {
        let output = Ran::with_input(
            curl.args(["-sS", "--globoff", "--noproxy", "*", "-w", "%{http_code}"]),
            body,
        )
        .ok();
        let (body, status) = output.split_at(output.len() - 3);
        Reply {
            status: status.parse().unwrap(),
            body: body.to_string(),
        }
    }

    #[track_caller]
    pub fn json(self) -> Value {
        assert!(self.status < 300, "{self:#?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn refused(self, status: u16, saying: &str) {
        let problem: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let says = problem["detail"]
            .as_str()
            .is_some_and(|detail| detail.contains(saying));
        assert!(
            self.status == status && problem["status"] == status && says,
            "expected {status}, {saying:?}: {self:#?}"
        );
    }
}

struct Daemon {
    command: Command,
    process: Option<Child>,
}

pub struct Lab {
    dir: tempfile::TempDir,
    /// A loopback address that no other test has, so that a head gets its ports back when it starts again.
    host: String,
    daemons: RefCell<BTreeMap<String, Daemon>>,
}

impl Lab {
    /// A head, and the worker `n1` with 4 CPUs and 4G.
    pub fn new() -> Lab {
        let lab = Lab::with_head("[defaults]\nkill_grace = '1s'");
        lab.add_worker("n1", "--cpus 4 --mem 4G");
        lab
    }

    pub fn with_head(config: &str) -> Lab {
        let lab = Lab::empty();
        let config = lab.write("../labq.toml", config);
        let http = lab.http();
        let https = lab.https();
        let flags = format!(
            "--head --config {} --listen {http} --listen {https}",
            config.display()
        );
        lab.add_daemon("head", lab.daemon_command("head", &flags));
        lab
    }

    /// Nothing runs yet.
    pub fn empty() -> Lab {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let pid = std::process::id();
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let host = format!(
            "127.{}.{}.{}",
            1 + (pid >> 8) % 250,
            (pid + count / 250) % 256,
            1 + count % 250
        );
        // A socket's path must be short, and other users must be able to enter.
        let dir = tempfile::Builder::new()
            .prefix("labq")
            .tempdir_in("/tmp")
            .unwrap();
        for (name, mode) in [("", 0o755), ("bin", 0o755), ("work", 0o1777)] {
            fs::create_dir_all(dir.path().join(name)).unwrap();
            fs::set_permissions(dir.path().join(name), Permissions::from_mode(mode)).unwrap();
        }
        std::os::unix::fs::symlink(LABQ, dir.path().join("bin/labq")).unwrap();
        Lab {
            dir,
            host,
            daemons: RefCell::default(),
        }
    }

    pub fn http(&self) -> String {
        format!("http://{}:17180", self.host)
    }

    pub fn https(&self) -> String {
        format!("https://{}:17181", self.host)
    }

    /// A daemon's state folder, or `bin`, which is first on every command's PATH.
    pub fn dir(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn socket(&self, daemon: &str) -> String {
        self.dir(daemon).join("labq.sock").display().to_string()
    }

    /// Within the folder in which commands, and so jobs, run.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir("work").join(name).components().collect()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Waits until a job has written a whole line to the file.
    #[track_caller]
    pub fn read_when_written(&self, name: &str) -> String {
        let written = || {
            fs::read_to_string(self.path(name))
                .ok()
                .filter(|text| text.ends_with('\n'))
        };
        eventually(&format!("{name} is written"), written)
    }

    /// With a small environment that points at this lab.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .current_dir(self.path(""))
            .env("HOME", self.path(""));
        command.env(
            "PATH",
            format!(
                "{}:{}",
                self.dir("bin").display(),
                std::env::var("PATH").unwrap()
            ),
        );
        command.env("LABQ_URL", format!("unix:{}", self.socket("head")));
        command
    }

    pub fn labq_command(&self, arguments: &str) -> Command {
        let mut command = self.command("labq");
        command.args(words(arguments));
        command
    }

    pub fn labq(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.labq_command(arguments))
    }

    pub fn shell(&self, line: &str) -> Ran {
        Ran::of(self.command("bash").args(["-c", line]))
    }

    /// `path` is below `/api/v1/`.
    pub fn call(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        let mut curl = self.command("curl");
        curl.args([
            "--unix-socket",
            &self.socket("head"),
            "-X",
            method,
            &format!("http://labq/api/v1/{path}"),
        ]);
        Reply::of(
            curl.args(
                ["--data-binary", "@-"]
                    .iter()
                    .filter(|_| !body.as_ref().is_empty()),
            ),
            body.as_ref(),
        )
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, "").json()
    }

    /// Submits a bash script, and returns the job's id.
    #[track_caller]
    pub fn submit(&self, options: &str, script: &str) -> String {
        let mut command = self.labq_command(&format!("submit --parsable {options}"));
        Ran::with_input(&mut command, script.as_bytes())
            .ok()
            .trim()
            .to_string()
    }

    /// Returns the job's output, once it has completed.
    #[track_caller]
    pub fn output_of(&self, options: &str, script: &str) -> String {
        let id = self.submit(options, script);
        self.await_state(&id, "COMPLETED");
        self.labq(&format!("logs {id}")).ok()
    }

    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.labq(&format!("show --json {id}")).json()
    }

    #[track_caller]
    pub fn await_job(&self, id: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let found = within(PATIENCE, || Some(self.job(id)).filter(&wanted));
        found.unwrap_or_else(|| {
            panic!(
                "timed out waiting for:\n{}",
                self.labq(&format!("show {id}")).stdout
            )
        })
    }

    /// Fails at once if the job ends otherwise.
    #[track_caller]
    pub fn await_state(&self, id: &str, state: &str) -> Value {
        let job = self.await_job(id, |job| {
            job["state"] == state || !job["ended_at"].is_null()
        });
        assert_eq!(
            job["state"],
            state,
            "{}",
            self.shell(&format!("labq show {id}; labq logs {id}"))
                .stdout
        );
        job
    }

    /// Waits until the reason why the job waits has this in its text, and returns the text.
    #[track_caller]
    pub fn await_reason(&self, id: &str, saying: &str) -> String {
        let text = |job: &Value| {
            job["reason"]["text"]
                .as_str()
                .unwrap_or_default()
                .to_string()
        };
        text(&self.await_job(id, |job| text(job).contains(saying)))
    }

    #[track_caller]
    pub fn await_node(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let path = format!("nodes/{name}");
        let found = within(PATIENCE, || Some(self.get(&path)).filter(&wanted));
        found.unwrap_or_else(|| panic!("timed out waiting for {:#}", self.get(&path)))
    }

    pub fn daemon_command(&self, name: &str, flags: &str) -> Command {
        self.labq_command(&format!("{flags} --state-dir {}", self.dir(name).display()))
    }

    pub fn worker_command(&self, name: &str, flags: &str) -> Command {
        let token = self.labq("token create --worker").ok();
        self.daemon_command(
            name,
            &format!("--worker --name {name} --join {} {flags}", token.trim()),
        )
    }

    pub fn add_worker(&self, name: &str, flags: &str) {
        self.add_daemon(
            name,
            self.worker_command(name, &format!("--allow-root {flags}")),
        );
    }

    pub fn add_daemon(&self, name: &str, command: Command) {
        self.set_daemon(name, command);
        self.start(name);
    }

    /// Without starting it.
    pub fn set_daemon(&self, name: &str, command: Command) {
        self.daemons.borrow_mut().insert(
            name.to_string(),
            Daemon {
                command,
                process: None,
            },
        );
    }

    /// Returns when the daemon says that it is ready, which a worker does once the head has taken it in.
    #[track_caller]
    pub fn start(&self, name: &str) {
        let greetings = || self.log(name).matches("labq is ready.").count();
        let before = greetings();
        self.spawn(name);
        until(&format!("{name} is ready"), || {
            assert!(!self.has_exited(name), "{name} has exited");
            greetings() > before
        });
    }

    pub fn spawn(&self, name: &str) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.dir(&format!("{name}.log")))
            .unwrap();
        let mut daemons = self.daemons.borrow_mut();
        let Daemon { command, process } = daemons.get_mut(name).unwrap();
        *process = Some(
            command
                .stdin(Stdio::null())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
    }

    pub fn has_exited(&self, name: &str) -> bool {
        let mut daemons = self.daemons.borrow_mut();
        daemons
            .get_mut(name)
            .unwrap()
            .process
            .as_mut()
            .is_none_or(|process| process.try_wait().unwrap().is_some())
    }

    /// As `kill -9` does.
    pub fn kill(&self, name: &str) {
        if let Some(mut process) = self
            .daemons
            .borrow_mut()
            .get_mut(name)
            .and_then(|daemon| daemon.process.take())
        {
            _ = process.kill();
            _ = process.wait();
        }
    }

    pub fn pid(&self, daemon: &str) -> u32 {
        self.daemons.borrow()[daemon].process.as_ref().unwrap().id()
    }

    pub fn log(&self, daemon: &str) -> String {
        fs::read_to_string(self.dir(&format!("{daemon}.log"))).unwrap_or_default()
    }

    fn cancel_everything(&self) -> bool {
        let listed =
            serde_json::from_str(&self.labq("queue --json").stdout).unwrap_or(Vec::<Value>::new());
        for job in listed.iter() {
            self.labq(&format!("cancel {}", job["id"]));
        }
        listed.is_empty()
    }
}

/// Jobs outlive daemons by design, so they are cancelled first.
impl Drop for Lab {
    fn drop(&mut self) {
        let names: Vec<String> = self.daemons.borrow().keys().cloned().collect();
        for name in names.iter().filter(|name| self.has_exited(name)) {
            self.spawn(name);
        }
        if names.iter().any(|name| name == "head") {
            within(Duration::from_secs(40), || {
                self.cancel_everything().then_some(())
            });
        }
        for name in &names {
            self.kill(name);
            if std::thread::panicking() {
                eprintln!("--- {name}\n{}", self.log(name));
            }
        }
    }
}
