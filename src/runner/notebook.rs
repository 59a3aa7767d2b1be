//! Runs JupyterLab as a job's script. Its server and its kernels listen only on sockets in a folder that is closed to
//! other users, so it needs no token. The head lets the owner in.

use super::{container, job::environment::own_tmpdir};
use crate::{
    model::{Exit, NOTEBOOK_PATH_VARIABLE},
    sys::places,
};
use anyhow::{Context, Result, bail};
use nix::sys::signal::{SigSet, Signal};
use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::Command,
    sync::mpsc,
    thread,
    time::Duration,
};

/// In the job's folder on the scratch disk.
pub const SOCKET: &str = "jupyter.sock";
const PROGRAM: &str = "jupyter-lab";
/// A kernel that outlives the server keeps its output open.
const LAST_LINES_TIMEOUT: Duration = Duration::from_secs(1);

/// Returns JupyterLab's exit status.
pub fn run(arguments: &[String]) -> Result<u8> {
    let secret_path =
        env::var(NOTEBOOK_PATH_VARIABLE).context("this runs only in a job from `labq notebook`")?;
    let mut command = jupyter_command(&own_tmpdir()?, &secret_path)
        .context("cannot write to the job's $TMPDIR")?;
    let (output, writer) = io::pipe()?;
    let spawned = command
        .args(arguments)
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn();
    drop(command);
    let mut jupyter = match spawned {
        Err(error) if error.kind() == io::ErrorKind::NotFound => bail!(
            "there is no {PROGRAM} on the job's PATH on {}; install it with `python3 -m pip install jupyterlab`, \
             or activate an environment that has it, and run `labq notebook` from there",
            places::hostname()
        ),
        spawned => spawned.with_context(|| format!("cannot run {PROGRAM}"))?,
    };
    // JupyterLab gets the job's TERM too, and this process must stay for its last lines.
    SigSet::from(Signal::SIGTERM).thread_block()?;
    let (copied, is_copied) = mpsc::channel();
    thread::spawn(move || {
        copy_without(output, &secret_path);
        copied.send(())
    });
    let status = jupyter.wait()?;
    _ = is_copied.recv_timeout(LAST_LINES_TIMEOUT);
    let exit = status
        .signal()
        .map_or(Exit::Code(status.code().unwrap_or(1)), Exit::Signal);
    Ok(u8::try_from(exit.status()).unwrap_or(1))
}

fn jupyter_command(folder: &Path, secret_path: &str) -> io::Result<Command> {
    // In a file, since arguments show in `ps`.
    let runtime = folder.join("jupyter");
    fs::create_dir(&runtime)?;
    let config = serde_json::json!({ "ServerApp": { "base_url": format!("{secret_path}/") } });
    fs::write(
        runtime.join("jupyter_server_config.json"),
        config.to_string(),
    )?;
    let mut config_path = runtime.clone().into_os_string();
    if let Some(others) = env::var_os("JUPYTER_CONFIG_PATH") {
        config_path.extend([":".as_ref(), others.as_os_str()]);
    }
    let mut command = container::command(PROGRAM, env::var_os(container::PLAN_VARIABLE).is_some());
    command
        .env_remove(NOTEBOOK_PATH_VARIABLE)
        .env("JUPYTER_CONFIG_PATH", config_path)
        .env("JUPYTER_RUNTIME_DIR", runtime)
        .arg(format!(
            "--ServerApp.sock={}",
            folder.join(SOCKET).display()
        ))
        .args([
            "--no-browser",
            "--allow-root",
            // It refuses a socket together with any other port, which the user's own settings may name.
            "--ServerApp.port=8888",
            "--ServerApp.token=",
            "--ServerApp.allow_remote_access=True",
            // Over TCP, anyone on the box could read what a kernel prints.
            "--KernelManager.transport=ipc",
        ]);
    Ok(command)
}

/// Others can often read a job's log.
fn copy_without(output: io::PipeReader, secret_path: &str) {
    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line).replace(&secret_path[1..], "...");
        _ = io::stdout().write_all(format!("{line}\n").as_bytes());
    }
}
