//! The one way to run a helper: a child process of labq's own, for work that may hang, that must be done as a user, or
//! that must outlive its parent.
//!
//! A helper is this executable with a hidden command word, and `runner::run` lists the words. It is always the very
//! program that the parent runs, even if an upgrade has replaced the file, so both belong to the same release.
//!
//! A helper that acts for a user looks like this:
//!
//! ```ignore
//! // In the worker.
//! let mut running = Helper::for_user(COMMAND, &accounts, &request)?.start()?;
//! let answer: Answer = helper::read_answer(&mut running.output, Some(timeout)).await?;
//!
//! // In the helper.
//! let (accounts, request): (Accounts, Request) = helper::receive(first_argument, second_argument)?;
//! let account = Account::find_and_switch_to(&request.user, &accounts)?;
//! helper::answer(&work(&account, &request))
//! ```
//!
//! The helper switches user itself, after it has started. So a directory service that hangs cannot block the parent, and
//! the kernel does not let the user attach a debugger to the helper.

use super::account::Account;
use nix::{
    sys::{
        signal::{Signal, kill},
        wait::waitpid,
    },
    unistd::{ForkResult, Pid, fork},
};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    env,
    ffi::OsStr,
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Command, Stdio},
    time::Duration,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStdin, ChildStdout},
};

/// A helper that is yet to start.
pub struct Helper(Command);

/// A helper with pipes to and from it. Dropping `process` kills it, and does not wait for it to die.
pub struct RunningHelper {
    pub process: Child,
    pub input: ChildStdin,
    pub output: BufReader<ChildStdout>,
}

impl Helper {
    pub fn new(command_word: &str) -> Helper {
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("labq")
            .arg(command_word)
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Helper(command)
    }

    /// A helper that will switch to a user. It gets nothing of this process's environment but `HOME`.
    ///
    /// `node` is what it must know of this node, such as the rule on accounts. Both values show in `ps`.
    pub fn for_user(
        command_word: &str,
        node: &impl Serialize,
        request: &impl Serialize,
    ) -> io::Result<Helper> {
        let mut helper = Helper::new(command_word)
            .arg(serde_json::to_string(node)?)
            .arg(serde_json::to_string(request)?);
        helper.0.env_clear();
        if let Some(home) = env::var_os("HOME") {
            helper.0.env("HOME", home);
        }
        Ok(helper)
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Helper {
        self.0.arg(argument);
        self
    }

    /// Starts a helper that runs only as long as the caller keeps it. This needs a tokio runtime.
    pub fn start(self) -> io::Result<RunningHelper> {
        let mut process = tokio::process::Command::from(self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let input = process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let output = process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(RunningHelper {
            process,
            input,
            output: BufReader::new(output),
        })
    }

    /// Starts a helper that may outlive this process, with `socket` as its standard input.
    ///
    /// Inside a tokio runtime, the runtime reaps it. Elsewhere the caller must.
    pub fn detach(mut self, socket: UnixStream) -> io::Result<Pid> {
        self.0.stdin(OwnedFd::from(socket));
        let id = if tokio::runtime::Handle::try_current().is_ok() {
            let child = tokio::process::Command::from(self.0).spawn()?;
            child.id().ok_or(io::ErrorKind::NotFound)?
        } else {
            self.0.spawn()?.id()
        };
        Ok(Pid::from_raw(id.cast_signed()))
    }

    /// Runs the helper to its end, and returns its one answer. This blocks, and is for callers without a runtime.
    /// The error is `WouldBlock` if the helper has been silent for `timeout`.
    pub fn call<T: DeserializeOwned>(mut self, timeout: Option<Duration>) -> io::Result<T> {
        let (ours, theirs) = UnixStream::pair()?;
        let id = self.0.stdout(OwnedFd::from(theirs)).spawn()?.id();
        // The command holds the other end, which must close for the answer to end.
        drop(self);
        collect_answer(Pid::from_raw(id.cast_signed()), ours, timeout)
    }
}

/// Like [`Helper::call`], but it runs `work` as the user in a copy of this process, which must have one thread.
///
/// This is for supervisors, where starting the executable would cost more than a tiny task does.
pub fn call_in_fork<T: Serialize + DeserializeOwned>(
    account: &Account,
    timeout: Option<Duration>,
    work: impl FnOnce() -> T,
) -> io::Result<T> {
    let (ours, mut theirs) = UnixStream::pair()?;
    // SAFETY: with one thread no lock can be held, so the child may run any code.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        drop(theirs);
        return collect_answer(child, ours, timeout);
    }
    // Others wait for the parent's sockets to close, and a child that hangs must not keep them open.
    let kept = theirs.as_raw_fd();
    // SAFETY: this process ends below, and uses none of these descriptors.
    unsafe {
        libc::syscall(libc::SYS_close_range, 0, kept - 1, 0);
        libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
    }
    if account.switch_to().is_ok() {
        _ = theirs.write_all(&serde_json::to_vec(&work()).unwrap_or_default());
    }
    std::process::exit(0)
}

/// Kills the child once it has answered, or has been silent for `timeout`.
fn collect_answer<T: DeserializeOwned>(
    child: Pid,
    mut socket: UnixStream,
    timeout: Option<Duration>,
) -> io::Result<T> {
    let mut answer = Vec::new();
    let read = socket
        .set_read_timeout(timeout)
        .and_then(|()| socket.read_to_end(&mut answer));
    _ = kill(child, Signal::SIGKILL);
    // A child that is stuck in the kernel may not die either, so it is not waited for.
    read?;
    _ = waitpid(child, None);
    Ok(serde_json::from_slice(&answer)?)
}

/// Reads the next [`answer`] of a running helper. The error is `TimedOut` if none comes in time, and `UnexpectedEof`
/// if the helper has ended.
pub async fn read_answer<T: DeserializeOwned>(
    output: &mut BufReader<ChildStdout>,
    timeout: Option<Duration>,
) -> io::Result<T> {
    let mut line = String::new();
    let reading = output.read_line(&mut line);
    let size = match timeout {
        Some(timeout) => tokio::time::timeout(timeout, reading).await??,
        None => reading.await?,
    };
    if size == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(serde_json::from_slice(line.as_bytes())?)
}

/// In a helper from [`Helper::for_user`]: returns its two values. It must come before anything is opened.
pub fn receive<N: DeserializeOwned, R: DeserializeOwned>(
    node: &str,
    request: &str,
) -> io::Result<(N, R)> {
    close_inherited();
    Ok((
        serde_json::from_slice(node.as_bytes())?,
        serde_json::from_slice(request.as_bytes())?,
    ))
}

/// In a helper: closes what leaked from the worker's parent, since a user could name it as `/proc/self/fd/7`. It must
/// come before anything is opened.
pub fn close_inherited() {
    // SAFETY: nothing in this process owns a descriptor above 2 yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}

/// In a helper: writes a line of JSON to the parent.
pub fn answer(value: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(value)? + "\n";
    raw_output()?.write_all(line.as_bytes())
}

/// In a helper from [`Helper::call`]: restarts the caller's timeout. JSON may begin with spaces.
pub fn report_progress() {
    _ = raw_output().and_then(|mut output| output.write_all(b" "));
}

/// In a helper: standard output without a buffer, for the bytes that follow an answer.
pub fn raw_output() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// In a helper from [`Helper::detach`]: its socket to the parent.
pub fn parent_socket() -> io::Result<UnixStream> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_child_is_killed_at_its_timeout() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let mut child = Command::new("sleep")
            .arg("600")
            .stdout(OwnedFd::from(theirs))
            .spawn()
            .unwrap();
        let pid = Pid::from_raw(child.id().cast_signed());
        collect_answer::<()>(pid, ours, Some(Duration::from_millis(20))).unwrap_err();
        assert!(!child.wait().unwrap().success());
    }
}
