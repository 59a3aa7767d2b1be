//! `labq install` and `labq uninstall`: make this box a head, a worker or both, as services of systemd.
//!
//! Installing again upgrades. The configuration and the join token are checked before anything is put in place, running
//! jobs are not disturbed, and uninstalling keeps the data.

mod files;
mod logind;
mod program;
mod service;
mod worker_flags;

pub use logind::removes_shared_memory as logout_removes_shared_memory;

use crate::{
    api::NewToken,
    client::{self, Patience},
    daemon::join_token,
    head::Config,
    model::{TokenKind, VERSION},
    terminal, worker,
};
use anyhow::{Context, Result, ensure};
use nix::{
    sys::stat::{Mode, umask},
    unistd::Uid,
};
use service::{HEAD, Service, WORKER};
use std::{
    path::Path,
    time::{Duration, Instant},
};
use worker_flags::WorkerFlags;

/// How long a worker that has started may take to connect to its head.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Flags {
    /// Make this box the head, with HTTPS on port 7443
    #[arg(long)]
    head: bool,
    /// Run jobs on this box
    #[arg(long)]
    worker: bool,
    #[command(flatten)]
    worker_flags: WorkerFlags,
}

/// `slurm_commands` are the names under which the executable is linked as well.
pub fn install(flags: Flags, slurm_commands: &[&str]) -> Result<()> {
    require_root_and_systemd("install")?;
    let head = flags.head || HEAD.is_installed();
    let worker = flags.worker || WORKER.is_installed();
    ensure!(
        head || worker,
        "there is nothing here to upgrade; on the first box add --head, and --worker if it computes too, \
         and on the others paste the line from `sudo labq node add`"
    );
    let mut services = Vec::new();
    if head {
        services.push(&HEAD);
    }
    if worker {
        services.push(&WORKER);
    }
    for service in &services {
        service.check_no_manual_daemon()?;
    }
    if head {
        Config::load(None, HEAD.state_dir())
            .context("nothing was changed, since this release would not start")?;
    }
    // Before anything is put in place, so that a bad token leaves the box as it was.
    let WorkerFlags { join, name, kept } = flags.worker_flags;
    // LABQ_JOIN counts only where --join is allowed, so a leftover one does not disturb an upgrade.
    let join = if flags.worker && !flags.head {
        join_token::find(join)?
    } else {
        None
    };
    let joins_own_head = flags.worker && head && join.is_none();
    let mut node = None;
    if worker && !joins_own_head {
        ensure!(
            join.is_some() || worker::has_joined(WORKER.state_dir()),
            "this box has not joined a lab; run `sudo labq node add` on the head, and paste its line here"
        );
        node = Some(client::block_on(worker::join(
            WORKER.state_dir(),
            join.as_deref(),
            name.clone(),
        ))?);
    }

    let executable = files::place_executable()?;
    let mut rows = vec![
        ("Executable", executable.display().to_string()),
        (
            "Slurm's commands",
            files::link_slurm_commands(executable, slurm_commands)?,
        ),
    ];
    if head {
        rows.push((
            "Configuration",
            files::prepare_head(HEAD.state_dir())?.display().to_string(),
        ));
        HEAD.install_and_restart(executable)?;
    }
    if joins_own_head {
        node = Some(client::block_on(join_own_head(name))?);
    }
    if let Some(node) = node {
        worker_flags::save(&kept)?;
        logind::keep_shared_memory()?;
        WORKER.install_and_restart(executable)?;
        rows.push(("Node", client::block_on(await_connection(&node))?));
    }
    let units: Vec<String> = services
        .iter()
        .map(|service| format!("-u {}", service.name))
        .collect();
    rows.push(("Logs", format!("sudo journalctl {}", units.join(" "))));
    rows.push((
        "Page",
        "`labq web` prints a link that logs you in".to_string(),
    ));
    terminal::println(&terminal::list(
        &format!("labq {} is running.", VERSION),
        rows,
    ));
    if flags.head {
        print_join_line()?;
    }
    Ok(())
}

/// Prints the line that installs a worker on the next box.
fn print_join_line() -> Result<()> {
    let created = client::block_on(async {
        HEAD.client()?
            .create_token(&NewToken::of_kind(TokenKind::Join))
            .await
    })?;
    match created.install {
        Some(line) => terminal::println(&format!(
            "\nPaste this on the next box, within an hour. `sudo labq node add` prints another.\n\n{line}"
        )),
        None => terminal::println(
            "\nNo other box can join until `listen` in the configuration has an https:// address.",
        ),
    }
    Ok(())
}

pub fn uninstall(slurm_commands: &[&str]) -> Result<()> {
    require_root_and_systemd("uninstall")?;
    let installed: Vec<&Service> = [&WORKER, &HEAD]
        .into_iter()
        .filter(|service| service.is_installed())
        .collect();
    for service in &installed {
        service.remove()?;
    }
    logind::remove_setting()?;
    worker::login_filter::remove_greeting();
    let removed_files = files::remove(slurm_commands)?;
    if installed.is_empty() && !removed_files {
        terminal::println("labq has no services on this box, so nothing was changed.");
        return Ok(());
    }
    let kept = [
        HEAD.state_dir(),
        WORKER.state_dir(),
        Path::new(worker_flags::FOLDER),
    ];
    let kept: Vec<String> = kept
        .iter()
        .filter(|dir| dir.exists())
        .map(|dir| dir.display().to_string())
        .collect();
    terminal::println(
        "labq's services are removed. Jobs that were running here go on to their end.",
    );
    if !kept.is_empty() {
        terminal::println(&format!(
            "Kept, so that a later `labq install` can reuse them: {}",
            kept.join(" ")
        ));
    }
    Ok(())
}

fn require_root_and_systemd(command: &str) -> Result<()> {
    ensure!(
        Uid::effective().is_root(),
        "`labq {command}` changes the system, so run it with sudo; `labq --head --worker` needs no root"
    );
    ensure!(
        sd_notify::booted().unwrap_or(false),
        "systemd does not run this box; have its init run `labq --head` or `labq --worker` instead"
    );
    // sudo keeps its caller's umask, which may hide from the users what is made here.
    umask(Mode::from_bits_truncate(0o022));
    Ok(())
}

/// What to do when no head answers, if this box has labq's services.
pub fn advice_when_unreachable() -> Option<&'static str> {
    (HEAD.is_installed() || WORKER.is_installed())
        .then_some("See `systemctl status 'labq-*'`, here and on the head.")
}

async fn join_own_head(name: Option<String>) -> Result<String> {
    let head = HEAD.client()?;
    let created = head
        .create_token(&NewToken::of_kind(TokenKind::Join))
        .await?;
    let joined = worker::join(WORKER.state_dir(), Some(&created.token), name).await;
    // The token is still unused if the node was a member already.
    _ = head.revoke_token(created.record.id).await;
    joined
}

/// Waits for the head to accept the node, and describes its hardware. An unreachable head must not fail an upgrade, so
/// a timeout only prints a warning.
async fn await_connection(name: &str) -> Result<String> {
    let client = WORKER.client()?.with_patience(Patience::None);
    let began = Instant::now();
    while began.elapsed() < CONNECT_TIMEOUT {
        match tokio::time::timeout(CONNECT_TIMEOUT, client.node(name)).await {
            Ok(Ok(node)) if node.silent_since.is_none() => {
                return Ok(format!(
                    "{name}: {}",
                    terminal::inventory::describe(&node.inventory)
                ));
            }
            _ => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
    terminal::eprintln(&format!(
        "labq: the head has not accepted {name} as a node. Its worker says:\n{}",
        WORKER.log_tail()
    ));
    Ok(format!("{name}: not connected yet"))
}
