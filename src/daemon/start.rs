//! Starts the head, the worker or both in this process, tells systemd that they are ready, and runs until a signal
//! stops the process. Stopping disturbs no running job.

use super::{Flags, banner, join_token, logging};
use crate::{
    head::{self, Head},
    runner::hooks::Hooks,
    sys::places,
    terminal,
    wire::tokens::Ticket,
    worker::{self, Admission, Membership, Worker},
};
use anyhow::{Context, Result};
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    stat::{Mode, umask},
};
use sd_notify::NotifyState;
use std::{
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
};
use tokio::signal::unix::{SignalKind, signal};

const HOOK_TIMEOUT_SECONDS: u64 = 300;

pub fn run(mut flags: Flags) -> Result<()> {
    // Before signals are caught, so that Ctrl-C ends a wait for standard input.
    flags.join = join_token::find(flags.join.take())?;
    logging::start();
    // Whoever could write in a folder that is made from here on could choose what root runs. Jobs have their own masks.
    umask(umask(Mode::empty()) | Mode::S_IWGRP | Mode::S_IWOTH);
    raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build();
    let runtime =
        runtime.context("cannot start labq's threads; check the limits in `ulimit -a`")?;
    let roles: Pin<Box<dyn Future<Output = _>>> = Box::pin(run_until_stopped(flags));
    let served = runtime.block_on(roles);
    runtime.shutdown_background();
    served
}

async fn run_until_stopped(flags: Flags) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        failure = run_roles(flags) => return failure,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping; running jobs go on, and are picked up at the next start");
    Ok(())
}

/// Each running job and each open call takes a descriptor.
fn raise_open_file_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// Returns only if a role fails.
async fn run_roles(flags: Flags) -> Result<()> {
    let state_dir = flags
        .state_dir
        .clone()
        .unwrap_or_else(places::default_state_dir);
    let state_dir = std::path::absolute(state_dir)?;
    let has_own_socket = flags.state_dir.is_some();
    let socket = if has_own_socket {
        state_dir.join(places::SOCKET_NAME)
    } else {
        places::default_socket()
    };

    let mut head = None;
    if flags.head {
        let options = head::Options {
            state_dir: state_dir.clone(),
            socket: socket.clone(),
            config: flags.config.clone(),
            listen: flags.listen.clone(),
        };
        head = Some(Head::start(options).await?);
    }
    let mut worker = None;
    if flags.worker {
        worker = Some(start_worker(flags, head.as_ref(), state_dir, &socket).await?);
    }

    _ = sd_notify::notify(&[NotifyState::Ready]);
    tokio::spawn(feed_watchdog(
        head.clone(),
        worker.as_ref().map(Worker::pulse),
    ));
    let banner = banner::text(head.as_deref(), worker.as_ref(), &socket, has_own_socket).await;
    let Some(mut worker) = worker else {
        terminal::println(&banner);
        return std::future::pending().await;
    };
    let mut banner = Some(banner);
    let on_connected = || match banner.take() {
        Some(text) => terminal::println(&text),
        None => tracing::info!("connected to the head again"),
    };
    Err(worker.run(on_connected).await)
}

/// A worker that shares its process with the head is enrolled there directly, and needs no join token.
async fn start_worker(
    flags: Flags,
    head: Option<&Arc<Head>>,
    state_dir: PathBuf,
    socket: &Path,
) -> Result<Worker> {
    let admission = match head {
        Some(head) => {
            let name = flags.name.clone().unwrap_or_else(worker::default_name);
            let urls = vec![format!("unix:{}", socket.display())];
            let credential = Ticket {
                urls,
                pin: head.pin().to_string(),
                secret: head.enrol(&name).await?,
            };
            Admission::Local(Membership {
                name,
                cluster_name: head.cluster_name().to_string(),
                credential,
            })
        }
        None => Admission::Remote(flags.join),
    };
    let declared = worker::Declared {
        cpus: flags.cpus,
        memory_mib: flags.mem,
        gpus: flags.gpus,
        features: flags.features,
        address: flags.address.map(|address| address.to_string()),
    };
    let options = worker::Options {
        state_dir,
        socket: socket.to_path_buf(),
        name: flags.name,
        declared,
        allow_root: flags.allow_root,
        gpus_only_in_jobs: flags.gpus_only_in_jobs,
        hooks: Hooks {
            prolog: flags.prolog,
            epilog: flags.epilog,
            timeout: flags.hook_timeout.unwrap_or(HOOK_TIMEOUT_SECONDS),
        },
        scratch: flags.scratch,
    };
    Worker::start(options, admission).await
}

/// Pings systemd's watchdog only while each role's own loop answers, so that systemd restarts one that is stuck.
async fn feed_watchdog(head: Option<Arc<Head>>, worker: Option<worker::Pulse>) {
    while let Some(timeout) = sd_notify::watchdog_enabled() {
        if let Some(head) = &head {
            head.wait_for_a_turn().await;
        }
        if let Some(worker) = &worker {
            worker.wait_for_a_turn().await;
        }
        _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(timeout / 3).await;
    }
}
