//! Starting a step's ranks with their pipes, files or terminal. They enter the job in the same way as its script does,
//! so they have the same limits and rights.

use super::{
    pmi,
    ranks::{Ends, Rank, window_size},
    variables,
};
use crate::{
    model::{Ending, StepStart, Window},
    runner::{
        container::{self, Plan},
        job::{
            environment,
            login::Login,
            workspace::{self, path_error},
        },
        spool::Spec,
    },
    sys::{self, account::Account, spawn},
};
use nix::{
    fcntl::{FcntlArg, FdFlag, OFlag, fcntl},
    pty::openpty,
    sys::termios::{InputFlags, SetArg, tcgetattr, tcsetattr},
    unistd::{self, Uid},
};
use std::{
    convert::Infallible,
    env,
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

/// The rank's ends of its pipes or terminal: input, output and error.
type Streams = [Option<OwnedFd>; 3];

/// One after another, so that the first rank to use a file has emptied it before the second writes.
pub fn start_ranks(
    spec: &Spec,
    start: &StepStart,
    account: &Account,
    ranks: &mut Vec<Rank>,
    pmi: &mut pmi::Server,
) -> io::Result<()> {
    let request = &start.request;
    let part = start
        .parts
        .get(start.position)
        .ok_or(io::ErrorKind::InvalidData)?;
    let booked = part
        .cpus
        .iter()
        .filter_map(|&cpu| spec.cores.get(cpu as usize).copied());
    let cores = if request.exact {
        booked.collect()
    } else {
        spec.cores.clone()
    };
    if request
        .commands()
        .any(|command| command.container.is_some())
    {
        workspace::prepare_images(spec, account)?;
    }
    for (local_index, (&number, files)) in part.ranks.iter().zip(&start.files).enumerate() {
        let (ends, streams) = match request.terminal {
            Some(window) if number == 0 => terminal(window, account)?,
            Some(_) => Default::default(),
            None => pipes(
                files,
                request.input_rank.is_none_or(|only| only == number),
                account,
            )?,
        };
        let pmi_socket = request.pmi.then(|| pmi.connect(number)).transpose()?;
        let rank = StartingRank {
            spec,
            start,
            account,
            local_index,
            is_terminal: ends.is_terminal,
            pmi_socket,
        };
        let child = spawn::start(&spec.cgroup, account, &cores, || rank.exec(streams))?;
        let pid = child.pid;
        let failure = child.await_failure().map(|failure| match failure {
            Ending::BadJob(why) | Ending::BadNode(why) => why,
            other => format!("{other:?}"),
        });
        ranks.push(Rank::new(number, pid, failure, ends));
    }
    Ok(())
}

fn supervisors_end(fd: OwnedFd) -> io::Result<File> {
    fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(fd.into())
}

/// Programs open `/dev/stdout` and their terminal by name, which takes the right to.
fn ranks_end(fd: OwnedFd, account: &Account) -> io::Result<OwnedFd> {
    if Uid::effective().is_root() {
        unistd::fchown(&fd, Some(account.uid), None)?;
    }
    Ok(fd)
}

fn pipes(
    files: &[Option<String>; 3],
    reads: bool,
    account: &Account,
) -> io::Result<(Ends, Streams)> {
    let mut ends = Ends::default();
    let mut streams = Streams::default();
    if files[0].is_none() && reads {
        let (read, write) = unistd::pipe2(OFlag::O_CLOEXEC)?;
        ends.input = Some(supervisors_end(write)?);
        streams[0] = Some(ranks_end(read, account)?);
    }
    for stream in (1..3).filter(|&stream| files[stream].is_none()) {
        let (read, write) = unistd::pipe2(OFlag::O_CLOEXEC)?;
        ends.outputs[stream - 1] = Some(supervisors_end(read)?);
        streams[stream] = Some(ranks_end(write, account)?);
    }
    Ok((ends, streams))
}

fn terminal(window: Window, account: &Account) -> io::Result<(Ends, Streams)> {
    let pty = openpty(&window_size(window), None)?;
    let mut modes = tcgetattr(&pty.slave)?;
    modes.input_flags |= InputFlags::IUTF8;
    tcsetattr(&pty.slave, SetArg::TCSANOW, &modes)?;
    // Copies are closed when a program starts, which the originals are not.
    let master = supervisors_end(pty.master.try_clone()?)?;
    let slave = ranks_end(pty.slave, account)?;
    let ends = Ends {
        input: Some(master.try_clone()?),
        outputs: [Some(master), None],
        is_terminal: true,
    };
    Ok((
        ends,
        [
            Some(slave.try_clone()?),
            Some(slave.try_clone()?),
            Some(slave.try_clone()?),
        ],
    ))
}

/// A rank between fork and exec. It is in the job's cgroup, and is the user.
struct StartingRank<'a> {
    spec: &'a Spec,
    start: &'a StepStart,
    account: &'a Account,
    /// Its place among the step's ranks on this node.
    local_index: usize,
    is_terminal: bool,
    pmi_socket: Option<OwnedFd>,
}

impl StartingRank<'_> {
    fn exec(self, streams: Streams) -> Result<Infallible, Ending> {
        let part = &self.start.parts[self.start.position];
        let request = self.start.request.of_rank(part, self.local_index);
        let broken = |error: nix::Error| Ending::BadNode(error.to_string());
        let folder = workspace::enter(
            self.spec,
            self.account,
            request.chdir.as_deref(),
            request.umask,
        )?;
        if self.is_terminal
            && let Some(terminal) = &streams[0]
        {
            // SAFETY: the request takes no pointer.
            nix::Error::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSCTTY, 0) })
                .map_err(broken)?;
        }
        let [stdin, stdout, stderr] = streams;
        let stdin = self.open(0, stdin, &folder)?;
        let stdout = self.open(1, stdout, &folder)?;
        let stderr = self.open(2, stderr, &folder)?;
        let (program, arguments) = request
            .command
            .split_first()
            .ok_or(Ending::BadJob("it has no command".into()))?;
        let mut container = Plan::new(self.spec, self.account, Some(request));
        let mut command = container::command(program, true);
        if container.is_none() {
            command = Command::new(locate(program, request.env.get("PATH")));
            command.arg0(program);
        }
        command
            .args(arguments)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr);
        let login = if request.env.contains_key("PATH") {
            Login::No
        } else {
            Login::Own
        };
        environment::set(
            &mut command,
            self.spec,
            self.account,
            &request.env,
            &login,
            &folder,
        )?;
        for (name, value) in variables::of_rank(
            self.spec,
            self.start,
            self.local_index,
            self.pmi_socket.as_ref(),
        ) {
            if let Some(plan) = &mut container {
                plan.options.env.push(name.to_string());
            }
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(socket) = &self.pmi_socket {
            fcntl(socket, FcntlArg::F_SETFD(FdFlag::empty())).map_err(broken)?;
        }
        if let Some(plan) = &container {
            plan.pass_to(&mut command);
        }
        let error = command.exec();
        // Standard error is the rank's by now. Slurm's status is the error's number.
        let node = &self.spec.launch.share.node;
        _ = writeln!(
            io::stderr(),
            "labq: cannot run {program} on {node}: {error}; check its path and permissions there"
        );
        std::process::exit(error.raw_os_error().unwrap_or(1))
    }

    /// A standard stream is the rank's end of a pipe or terminal if it has one, or else the file that the step names.
    fn open(&self, stream: usize, end: Option<OwnedFd>, folder: &Path) -> Result<Stdio, Ending> {
        if let Some(end) = end {
            return Ok(end.into());
        }
        if self.start.request.terminal.is_some() {
            return Ok(Stdio::null());
        }
        let files = &self.start.files;
        let Some(name) = &files[self.local_index][stream] else {
            return Ok(Stdio::null());
        };
        let path = self.account.path(folder, name);
        if stream == 0 {
            return File::open(&path)
                .map(Stdio::from)
                .map_err(|error| path_error("read the input from", &path, error));
        }
        // Only the first to open a file may empty it.
        let mut earlier = files
            .iter()
            .flat_map(|files| &files[1..])
            .take(2 * self.local_index + stream - 1);
        let append = self.start.request.append || earlier.any(|other| other.as_ref() == Some(name));
        sys::files::open_output(&path, append)
            .map(Stdio::from)
            .map_err(|error| path_error("write the output to", &path, error))
    }
}

/// As in Slurm, a program that is not on the path may be in the current folder.
fn locate(program: &str, path: Option<&String>) -> PathBuf {
    let on_path =
        path.is_none_or(|path| env::split_paths(path).any(|folder| folder.join(program).is_file()));
    if !on_path && Path::new(program).is_file() {
        Path::new(".").join(program)
    } else {
        program.into()
    }
}
