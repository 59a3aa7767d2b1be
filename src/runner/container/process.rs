//! Running a container runtime's processes, so that the command in the container gets each signal once, and none of the
//! runtime's own processes is left.
//!
//! Supervisors signal each process of a job. They leave out the runtime's, which would pass the signal on a second time,
//! or end the container at once.

use super::Plan;
use crate::{
    model::Runtime,
    runner::spool::Spec,
    sys::{
        children,
        process_table::{self, ProcessTable},
        signals,
    },
};
use anyhow::{Context, Result, ensure};
use nix::{
    sys::{
        signal::SigSet,
        signalfd::{SfdFlags, SignalFd},
        wait::wait,
    },
    unistd::Pid,
};
use std::{
    ffi::OsString,
    fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
};
use tempfile::TempDir;

/// In the job's `$TMPDIR`, once it has started a container. Podman refuses a long path.
const STATE: &str = ".c";
const RUNTIME_PROGRAMS: [&str; 6] = [
    "starter",
    "starter-suid",
    "fuse-overlayfs",
    "podman",
    "conmon",
    "catatonit",
];

fn name_of(pid: Pid) -> String {
    let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    name.trim_end().to_string()
}

/// Whether a supervisor is to leave the process out of a signal.
pub fn spares(spec: &Spec, pid: Pid, signal: i32) -> bool {
    ![libc::SIGKILL, libc::SIGSTOP, libc::SIGCONT].contains(&signal)
        && spec.disk.tmpdir(spec.launch.attempt).join(STATE).exists()
        && RUNTIME_PROGRAMS.contains(&name_of(pid).as_str())
}

/// For the runtime's own files.
pub fn state_folder(plan: &Plan) -> Result<TempDir> {
    let parent = plan.tmpdir.join(STATE);
    fs::create_dir_all(&parent)
        .and_then(|()| TempDir::with_prefix_in("", parent))
        .context("cannot write to the job's $TMPDIR")
}

/// A runtime finds its helpers beside itself or in the usual places, and never in the job's Python environment.
pub fn path_for(program: &Path) -> OsString {
    let mut path = OsString::from(program.parent().unwrap_or(program));
    path.push(":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    path
}

/// Runs a command that prepares an image. Its progress and its errors go to the job's log.
pub fn output_of(mut command: Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let ran = command
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output();
    end_leftovers();
    let output = ran.with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} has failed ({}), and says why above",
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_string())
}

/// Podman leaves a process that holds its user namespace, and others that clean up a store which is about to go.
fn end_leftovers() {
    loop {
        for pid in process_table::own_descendants() {
            signals::send(pid, libc::SIGKILL);
        }
        if wait().is_err() {
            return;
        }
    }
}

/// The process of the command itself, once the container has started.
fn command_process(runtime: Runtime) -> Option<Pid> {
    let table = ProcessTable::read();
    let mut all = table.descendants_of(&[Pid::this()]).into_iter();
    if runtime == Runtime::Podman {
        // Below the monitor comes the container's first process, and below that the command.
        let monitor = all.find(|&pid| name_of(pid) == "conmon")?;
        return table.descendants_of(&[monitor]).get(1).copied();
    }
    all.find(|&pid| !RUNTIME_PROGRAMS.contains(&name_of(pid).as_str()))
}

/// Returns the container's exit status.
pub fn run(mut command: Command, runtime: Runtime, is_script: bool) -> Result<u8> {
    SigSet::all().thread_block()?;
    let arrivals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC)?;
    // SAFETY: changing the signal mask is allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    let started = command.spawn();
    let started = started.with_context(|| format!("cannot start {runtime}"))?;
    let child = Pid::from_raw(started.id().cast_signed());
    let exit = loop {
        let Some(arrival) = arrivals.read_signal()? else {
            continue;
        };
        let signal = arrival.ssi_signo.cast_signed();
        if signal == libc::SIGCHLD {
            let mut ended = children::reap().ended.into_iter();
            match ended.find(|&(pid, _)| pid == child.as_raw()) {
                Some((_, exit)) => break exit,
                None => continue,
            }
        }
        // These come to this process alone: a signal for the script's shell, and the hang-up of a terminal.
        let is_for_script = is_script && arrival.ssi_ptr != signals::JOB_WIDE as u64;
        let is_hang_up = signal == libc::SIGHUP && arrival.ssi_code == libc::SI_KERNEL;
        match command_process(runtime) {
            Some(pid) if is_for_script || is_hang_up => signals::send(pid, signal),
            None if signal == libc::SIGTERM => signals::send(child, libc::SIGKILL),
            _ => {}
        }
    };
    // What Apptainer's command leaves running is the job's, as it would be outside a container.
    if runtime == Runtime::Podman {
        end_leftovers();
    }
    Ok(u8::try_from(exit.status()).unwrap_or(1))
}
