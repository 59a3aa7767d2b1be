//! The admin's programs that run on a node before and after each job, as the worker's user and outside the job's limits.

use super::spool::{Claim, Spec};
use crate::sys::state_dir;
use nix::{
    sys::{
        prctl,
        signal::{SigSet, Signal, killpg},
    },
    unistd::{Pid, Uid},
};
use serde::{Deserialize, Serialize};
use std::{
    fs, io,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The head names a job's variables, and must not get to set the likes of `LD_PRELOAD` for root.
const PASSED_ON: [&str; 3] = ["SLURM_", "LABQ_", "CUDA_VISIBLE_DEVICES"];
const STICKY: u32 = 0o1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hooks {
    pub prolog: Option<PathBuf>,
    pub epilog: Option<PathBuf>,
    /// In seconds, for each.
    pub timeout: u64,
}

/// The program's real path, if nobody but root and this user can change what is there.
pub fn vet(program: &Path) -> Result<PathBuf, String> {
    let unreadable = |error| format!("cannot use {}: {error}", program.display());
    let real = fs::canonicalize(program).map_err(unreadable)?;
    for path in real.ancestors() {
        let found = fs::metadata(path).map_err(unreadable)?;
        let shown = path.display();
        if ![0, Uid::effective().as_raw()].contains(&found.uid()) {
            return Err(format!("{shown} belongs to another user; chown it to root"));
        }
        if found.mode() & 0o022 != 0 && !(found.is_dir() && found.mode() & STICKY != 0) {
            return Err(format!("others can write to {shown}; chmod go-w it"));
        }
        if path == real && (!found.is_file() || found.mode() & 0o100 == 0) {
            return Err(format!("{shown} is not an executable file; chmod +x it"));
        }
    }
    Ok(real)
}

pub fn prolog(spec: &Spec, claim: &Claim) -> Result<(), String> {
    spec.hooks
        .prolog
        .as_ref()
        .map_or(Ok(()), |program| run("prolog", program, spec, claim, None))
}

/// `status` is the script's, where it ran. A failure is left for the worker to tell.
pub fn epilog(spec: &Spec, claim: &Claim, status: Option<i32>) {
    if let Some(Err(why)) = spec
        .hooks
        .epilog
        .as_ref()
        .map(|program| run("epilog", program, spec, claim, status))
    {
        _ = claim.put_epilog_failure(&why);
    }
}

fn run(
    kind: &str,
    program: &Path,
    spec: &Spec,
    claim: &Claim,
    status: Option<i32>,
) -> Result<(), String> {
    let mut command =
        Command::new(vet(program).map_err(|why| format!("its {kind} was not run: {why}"))?);
    let variables = spec
        .launch
        .variables
        .iter()
        .filter(|(name, _)| PASSED_ON.iter().any(|s| name.starts_with(s)));
    command
        .env_clear()
        .envs(variables)
        .env("PATH", PATH)
        .env("SLURM_JOB_USER", &spec.launch.user);
    command.envs(status.map(|status| ("SLURM_JOB_EXIT_CODE", status.to_string())));
    let output = claim.dir().join(format!("{kind}.output"));
    // A daemon that the hook leaves behind is not the job's, so the supervisor must not adopt it and wait for it.
    _ = prctl::set_child_subreaper(false);
    let ended = wait_for(command, &output, Duration::from_secs(spec.hooks.timeout));
    _ = prctl::set_child_subreaper(true);
    let what = match ended {
        Ok(Some(status)) if status.success() => return Ok(()),
        Ok(Some(status)) => format!("failed ({status})"),
        Ok(None) => format!(
            "was killed after {}s, the --hook-timeout",
            spec.hooks.timeout
        ),
        Err(error) => format!("could not start ({error})"),
    };
    let said = fs::read(output).unwrap_or_default();
    let last_line = String::from_utf8_lossy(&said)
        .trim()
        .lines()
        .last()
        .map(|line| format!(": {line:.300}"));
    Err(format!(
        "its {kind} {} {what}{}",
        program.display(),
        last_line.unwrap_or_default()
    ))
}

/// `None` if it took too long.
fn wait_for(
    mut command: Command,
    output: &Path,
    timeout: Duration,
) -> io::Result<Option<ExitStatus>> {
    let output = state_dir::private_file(output)?;
    command
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .process_group(0);
    // SAFETY: the closure makes one system call, which is safe after a fork. It undoes the supervisor's blocking of TERM.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    let mut child = command.spawn()?;
    let began = Instant::now();
    while began.elapsed() < timeout {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)),
        );
    }
    _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
    child.wait().map(|_| None)
}
