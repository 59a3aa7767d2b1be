//! Starting a job's process: into the cgroup, down to the user, and only then to the paths that the user named.

use super::{account::Account, login, spool::Spec, workspace};
use crate::{model::Ending, wire::link::Batch};
use nix::{
    fcntl::OFlag,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sched::{CpuSet, sched_setaffinity},
    sys::{
        prctl,
        resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit},
        signal::{self, SigHandler, SigSet, Signal},
        stat::{Mode, umask},
    },
    unistd::{self, AccessFlags, Gid, Pid, Uid},
};
use std::{
    collections::BTreeMap,
    convert::Infallible,
    fs::{self, File},
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

/// Plenty for data loaders, and few enough for programs that close every possible descriptor.
const OPEN_FILES: u64 = 131_072;

pub struct Child {
    pub pid: Pid,
    complaints: File,
}

impl Child {
    /// Why it never ran, asked once it has exited.
    pub fn failure(mut self) -> Option<Ending> {
        let mut said = Vec::new();
        _ = self.complaints.read_to_end(&mut said);
        serde_json::from_slice(&said).ok()
    }

    /// Returns once it has started its program, or given up.
    pub fn await_failure(self) -> Option<Ending> {
        let mut source = [PollFd::new(self.complaints.as_fd(), PollFlags::POLLIN)];
        while poll(&mut source, PollTimeout::NONE) == Err(nix::Error::EINTR) {}
        self.failure()
    }
}

/// Runs `exec` in a child, as the user and under the job's limits. The calling process must have one thread.
pub fn start(
    spec: &Spec,
    account: &Account,
    cores: &[usize],
    exec: impl FnOnce() -> Result<Infallible, Ending>,
) -> io::Result<Child> {
    let (complaints, complain) = unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
    let (child, inside) = fork_into(spec.cgroup.unified.as_deref())?;
    if let Some(pid) = child {
        return Ok(Child {
            pid,
            complaints: complaints.into(),
        });
    }
    let joined = if inside { Ok(()) } else { spec.cgroup.join() };
    let confined = joined
        .and_then(|()| confine(cores))
        .map_err(|error| format!("cannot apply the job's limits: {error}"));
    let Err(failure) = confined
        .and_then(|()| account.assume())
        .map_err(Ending::BadNode)
        .and_then(|()| {
            // Changing user has cleared this, so it comes after.
            _ = prctl::set_pdeathsig(Signal::SIGKILL);
            exec()
        });
    _ = File::from(complain).write_all(&serde_json::to_vec(&failure).unwrap_or_default());
    std::process::exit(127)
}

/// The child's id, or `None` in the child; and whether it is in the cgroup already.
///
/// On many kernels, moving a process between cgroups stalls for tens of milliseconds, and being born in one does not.
fn fork_into(cgroup: Option<&Path>) -> io::Result<(Option<Pid>, bool)> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    let child = |pid: i32| (pid > 0).then(|| Pid::from_raw(pid));
    if let Some(dir) = cgroup.map(File::open).transpose()? {
        // `struct clone_args`: flags, pidfd, two tids, exit_signal, stack and its size, tls, set_tid and its size, cgroup.
        let arguments: [u64; 11] = [
            CLONE_INTO_CGROUP,
            0,
            0,
            0,
            libc::SIGCHLD as u64,
            0,
            0,
            0,
            0,
            0,
            dir.as_raw_fd() as u64,
        ];
        // SAFETY: the array has the kernel's layout and holds no pointer. Without CLONE_VM this is a fork, and with one
        // thread no lock can be held, so the child may run any code.
        let pid = unsafe {
            libc::syscall(
                libc::SYS_clone3,
                arguments.as_ptr(),
                size_of_val(&arguments),
            )
        };
        // Containers often forbid the call.
        if pid >= 0 {
            return Ok((child(pid as i32), true));
        }
    }
    // SAFETY: with one thread no lock can be held, so the child may run any code.
    let pid = nix::errno::Errno::result(unsafe { libc::fork() })?;
    Ok((child(pid), false))
}

/// Gives the job a clean slate, whatever the worker inherited.
fn confine(cores: &[usize]) -> io::Result<()> {
    unistd::setsid()?;
    for signal in Signal::iterator() {
        // SAFETY: the default action is no handler.
        _ = unsafe { signal::signal(signal, SigHandler::SigDfl) };
    }
    SigSet::empty().thread_set_mask()?;
    // A job that inherited immunity would stall at its memory limit for ever.
    _ = fs::write("/proc/self/oom_score_adj", "0");
    for (resource, wanted) in [
        (Resource::RLIMIT_NOFILE, OPEN_FILES),
        (Resource::RLIMIT_MEMLOCK, RLIM_INFINITY),
    ] {
        let (_, hard) = getrlimit(resource)?;
        setrlimit(resource, wanted, hard.max(wanted))
            .or_else(|_| setrlimit(resource, hard, hard))?;
    }
    if !cores.is_empty() {
        let mut set = CpuSet::new();
        cores.iter().try_for_each(|&core| set.set(core))?;
        sched_setaffinity(Pid::from_raw(0), &set)?;
    }
    Ok(())
}

pub fn bad(what: &str, path: &Path, error: io::Error) -> Ending {
    Ending::BadJob(format!("cannot {what} {}: {error}", path.display()))
}

/// Returns the folder.
pub fn enter(
    spec: &Spec,
    account: &Account,
    chdir: Option<&str>,
    mask: Option<u32>,
) -> Result<PathBuf, Ending> {
    umask(Mode::from_bits_truncate(mask.unwrap_or(0o022)));
    let folder = workspace::furnish(spec, account, chdir)?;
    std::env::set_current_dir(&folder).map_err(|error| bad("enter the folder", &folder, error))?;
    Ok(folder)
}

/// With `from_login`, the submitted variables go on top of the user's login environment.
pub fn set_environment(
    command: &mut Command,
    spec: &Spec,
    account: &Account,
    submitted: &BTreeMap<String, String>,
    from_login: bool,
    folder: &Path,
) -> Result<(), Ending> {
    let login = from_login.then(|| login::capture(account)).transpose();
    let login =
        login.map_err(|error| bad("get the login environment from", &account.shell, error))?;
    command
        .env_clear()
        .envs(&spec.launch.defaults)
        .envs(login.unwrap_or_default())
        .envs(submitted)
        .envs(&spec.launch.variables)
        .env("SLURM_JOB_UID", Uid::current().to_string())
        .env("SLURM_JOB_GID", Gid::current().to_string())
        .env("SLURM_TASK_PID", Pid::this().to_string())
        .env("PWD", folder);
    workspace::set_variables(command, spec, submitted);
    Ok(())
}

pub fn exec_script(
    spec: &Spec,
    batch: &Batch,
    account: &Account,
    script: &Path,
) -> Result<Infallible, Ending> {
    unistd::access(script, AccessFlags::R_OK).map_err(|error| {
        let user = &account.name;
        let script = script.display();
        Ending::BadNode(format!(
            "{user} cannot read {script} ({error}); give the worker a --state-dir that everyone may enter"
        ))
    })?;
    let named = account.folder(batch.chdir.as_deref());
    if spec.launch.snapshot.is_none() && named.try_exists().is_ok_and(|exists| !exists) {
        return Err(Ending::NoFolder(named.display().to_string()));
    }
    let folder = enter(spec, account, batch.chdir.as_deref(), batch.umask)?;
    let [stdin, stdout, stderr] =
        [&batch.stdin, &batch.stdout, &batch.stderr].map(|name| account.path(&folder, name));
    let create = |path: &Path, append| {
        crate::sys::files::open_output(path, append)
            .map_err(|error| bad("write the output to", path, error))
    };
    let output = create(&stdout, batch.append)?;
    let duplicate = |file: &File| {
        file.try_clone()
            .map_err(|error| Ending::BadNode(error.to_string()))
    };
    let errors = if stderr == stdout {
        duplicate(&output)?
    } else {
        create(&stderr, batch.append_errors.unwrap_or(batch.append))?
    };
    let input = File::open(&stdin).map_err(|error| bad("read the input from", &stdin, error))?;

    let (program, options) = batch
        .interpreter
        .split_first()
        .ok_or_else(|| Ending::BadJob("it has no interpreter".into()))?;
    let mut command = Command::new(program);
    command
        .args(options)
        .arg(script)
        .args(&batch.args)
        .stdin(input)
        .stdout(output)
        .stderr(errors);
    set_environment(
        &mut command,
        spec,
        account,
        &batch.environment,
        batch.login_environment,
        &folder,
    )?;
    let failure = bad("run the interpreter", Path::new(program), command.exec());
    if let Ending::BadJob(why) = &failure {
        // Standard error is the job's file by now, which is where people look first.
        _ = writeln!(io::stderr(), "labq: {why}");
    }
    Err(failure)
}
