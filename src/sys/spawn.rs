//! Starting a process of a job. It enters the job's cgroup and becomes the user before any of the caller's code runs in
//! it, so no path that a user names is touched with the worker's rights.

use super::{account::Account, cgroup::Cgroup};
use crate::model::Ending;
use nix::{
    fcntl::OFlag,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sched::{CpuSet, sched_setaffinity},
    sys::{
        prctl,
        resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit},
        signal::{self, SigHandler, SigSet, Signal},
    },
    unistd::{self, Pid},
};
use std::{
    convert::Infallible,
    fs::{self, File},
    io::{self, Read, Write},
    os::fd::{AsFd, AsRawFd},
    path::Path,
};

/// Plenty for data loaders, and few enough for programs that close every possible descriptor.
const OPEN_FILES: u64 = 131_072;

pub struct Child {
    pub pid: Pid,
    /// The child writes to it why it gave up. It closes when the child starts its program.
    failure_pipe: File,
}

impl Child {
    /// Why it never ran, asked once it has exited.
    pub fn failure(mut self) -> Option<Ending> {
        let mut said = Vec::new();
        _ = self.failure_pipe.read_to_end(&mut said);
        serde_json::from_slice(&said).ok()
    }

    /// Returns once it has started its program, or given up.
    pub fn await_failure(self) -> Option<Ending> {
        let mut source = [PollFd::new(self.failure_pipe.as_fd(), PollFlags::POLLIN)];
        while poll(&mut source, PollTimeout::NONE) == Err(nix::Error::EINTR) {}
        self.failure()
    }
}

/// Runs `exec` in a child, as the user and under the job's limits. The calling process must have one thread.
pub fn start(
    cgroup: &Cgroup,
    account: &Account,
    cores: &[usize],
    exec: impl FnOnce() -> Result<Infallible, Ending>,
) -> io::Result<Child> {
    let (reader, writer) = unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
    let is_in_cgroup = match fork_into(cgroup.unified.as_deref())? {
        Forked::Parent(pid) => {
            return Ok(Child {
                pid,
                failure_pipe: reader.into(),
            });
        }
        Forked::Child { is_in_cgroup } => is_in_cgroup,
    };
    let confine_and_exec = || {
        let no_limits = |error| Ending::BadNode(format!("cannot apply the job's limits: {error}"));
        if !is_in_cgroup {
            cgroup.join().map_err(no_limits)?;
        }
        confine(cores).map_err(no_limits)?;
        account.switch_to().map_err(Ending::BadNode)?;
        // Changing user has cleared this, so it comes after.
        _ = prctl::set_pdeathsig(Signal::SIGKILL);
        exec()
    };
    let Err(failure) = confine_and_exec();
    _ = File::from(writer).write_all(&serde_json::to_vec(&failure).unwrap_or_default());
    std::process::exit(127)
}

enum Forked {
    Parent(Pid),
    Child { is_in_cgroup: bool },
}

/// On many kernels, moving a process between cgroups stalls for tens of milliseconds, and being born in one does not.
fn fork_into(cgroup: Option<&Path>) -> io::Result<Forked> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    let forked = |pid, is_in_cgroup| match pid {
        0 => Forked::Child { is_in_cgroup },
        pid => Forked::Parent(Pid::from_raw(pid)),
    };
    if let Some(cgroup) = cgroup {
        let dir = File::open(cgroup)?;
        // This is `struct clone_args`, of which the flags, the exit signal and the cgroup are set.
        let mut arguments = [0_u64; 11];
        arguments[0] = CLONE_INTO_CGROUP;
        arguments[4] = libc::SIGCHLD as u64;
        arguments[10] = dir.as_raw_fd() as u64;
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
            return Ok(forked(pid as i32, true));
        }
    }
    // SAFETY: with one thread no lock can be held, so the child may run any code.
    let pid = nix::errno::Errno::result(unsafe { libc::fork() })?;
    Ok(forked(pid, false))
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
        for &core in cores {
            set.set(core)?;
        }
        sched_setaffinity(Pid::from_raw(0), &set)?;
    }
    Ok(())
}
