//! Running the admin's prolog and epilog, as the worker's user and outside the job's limits. Each has a timeout, and gets
//! only those of the job's variables that are safe for root.

use crate::{
    gpu::vendors,
    runner::{
        hooks,
        spool::{Claim, Spec},
    },
    sys::state_dir,
};
use nix::{
    sys::{
        prctl,
        signal::{SigSet, Signal, killpg},
    },
    unistd::Pid,
};
use std::{
    fs, io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn prolog(program: &Path, spec: &Spec, claim: &Claim) -> Result<(), String> {
    run("prolog", program, spec, claim, None)
}

/// `status` is the script's, where it ran. A failure is left in the spool, for the worker to log.
pub fn epilog(program: &Path, spec: &Spec, claim: &Claim, status: Option<i32>) {
    if let Err(why) = run("epilog", program, spec, claim, status) {
        _ = claim.add_warning(&why);
    }
}

/// The head names a job's variables, and must not get to set the likes of `LD_PRELOAD` for root.
fn is_passed_on(name: &str) -> bool {
    let mut prefixes = vendors::visible_devices_variables().chain(["SLURM_", "LABQ_"]);
    prefixes.any(|prefix| name.starts_with(prefix))
}

fn run(
    kind: &str,
    program: &Path,
    spec: &Spec,
    claim: &Claim,
    status: Option<i32>,
) -> Result<(), String> {
    let real_path = hooks::vet(program).map_err(|why| format!("its {kind} was not run: {why}"))?;
    let mut command = Command::new(real_path);
    command
        .env_clear()
        .envs(
            spec.launch
                .variables
                .iter()
                .filter(|(name, _)| is_passed_on(name)),
        )
        .env("PATH", PATH)
        .env("SLURM_JOB_USER", &spec.launch.user);
    if let Some(status) = status {
        command.env("SLURM_JOB_EXIT_CODE", status.to_string());
    }
    let output = claim.dir().join(format!("{kind}.output"));
    let seconds = spec.hooks.timeout;
    // A daemon that the hook leaves behind is not the job's, so the supervisor must not adopt it and wait for it.
    _ = prctl::set_child_subreaper(false);
    let ended = wait_for(command, &output, Duration::from_secs(seconds));
    _ = prctl::set_child_subreaper(true);
    let what = match ended {
        Ok(Some(status)) if status.success() => return Ok(()),
        Ok(Some(status)) => format!("failed ({status})"),
        Ok(None) => format!("was killed after {seconds}s, the --hook-timeout"),
        Err(error) => format!("could not start ({error})"),
    };
    let mut why = format!("its {kind} {} {what}", program.display());
    let printed = fs::read(output).unwrap_or_default();
    if let Some(last_line) = String::from_utf8_lossy(&printed).trim().lines().last() {
        why += &format!(": {last_line:.300}");
    }
    Err(why)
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
