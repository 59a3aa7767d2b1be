//! `labq --head` and `labq --worker`: starting the roles, and saying how to use them.

use crate::{
    head::{self, Head},
    model::{Gpus, check_name, units},
    options::parse_gpus,
    protocol::{places, tokens::Ticket},
    runner::hooks::{self, Hooks},
    terminal,
    worker::{self, Admission, Membership, Worker},
};
use anyhow::{Context, Result};
use nix::sys::stat::{Mode, umask};
use sd_notify::NotifyState;
use std::{
    env, fs,
    io::{self, IsTerminal},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};
use tokio::signal::unix::{SignalKind, signal};

const HOOK_TIMEOUT_SECONDS: u64 = 300;

#[derive(clap::Args)]
#[group(skip)]
#[command(group(clap::ArgGroup::new("role").args(["head", "worker"]).multiple(true)))]
pub struct Flags {
    /// Run the head: the queue, the API and the page
    #[arg(long)]
    head: bool,
    /// Run jobs on this box
    #[arg(long)]
    worker: bool,
    /// Where to keep state, and the socket labq.sock
    #[arg(long, value_name = "DIR", requires = "role")]
    state_dir: Option<PathBuf>,
    /// The configuration [default: labq.toml in the state folder, if it is there]
    #[arg(long, value_name = "FILE", requires = "head", help_heading = "Head")]
    config: Option<PathBuf>,
    /// Where to serve, such as https://0.0.0.0:7443; may be repeated [default: http://127.0.0.1:7070]
    #[arg(long, value_name = "URL", requires = "head", help_heading = "Head")]
    listen: Vec<String>,
    /// From `labq token create --worker`; needed only the first time. LABQ_JOIN in its place keeps it out of `ps`
    #[arg(long, value_name = "TOKEN", requires = "worker", conflicts_with = "head", help_heading = "Worker")]
    join: Option<String>,
    /// The node's name [default: the host's]
    #[arg(long, requires = "worker", help_heading = "Worker", value_parser = |text: &str| name("node", text))]
    name: Option<String>,
    /// Also run jobs of root and system accounts
    #[arg(long, requires = "worker", help_heading = "Worker")]
    allow_root: bool,
    /// Offer this many CPUs; 0 makes a login box
    #[arg(long, value_name = "N", requires = "worker", help_heading = "Worker", value_parser = clap::value_parser!(u32).range(..=65_536))]
    cpus: Option<u32>,
    /// Offer this much memory, such as 120G
    #[arg(long, value_name = "SIZE", requires = "worker", help_heading = "Worker", value_parser = units::parse_size)]
    mem: Option<u64>,
    /// Offer these GPUs, such as a100:4, unwatched and in place of those found
    #[arg(long, value_name = "TYPE:N", requires = "worker", help_heading = "Worker", value_parser = declared_gpus)]
    gpus: Option<Gpus>,
    /// A folder on a fast local disk, for jobs' $TMPDIR and copies of snapshots [default: the state folder]
    #[arg(long, value_name = "DIR", requires = "worker", help_heading = "Worker")]
    scratch: Option<PathBuf>,
    /// Words that jobs can ask for with --constraint
    #[arg(long, value_name = "A,B", requires = "worker", help_heading = "Worker", value_delimiter = ',', value_parser = |text: &str| name("feature", text))]
    features: Vec<String>,
    /// The address at which other nodes reach this one, for MASTER_ADDR [default: that of the default route]
    #[arg(long, value_name = "IP", requires = "worker", help_heading = "Worker")]
    address: Option<std::net::IpAddr>,
    /// A program of root's to run before each job; if it fails, the job goes elsewhere
    #[arg(long, value_name = "FILE", requires = "worker", help_heading = "Worker", value_parser = hook)]
    prolog: Option<PathBuf>,
    /// A program of root's to run after each job
    #[arg(long, value_name = "FILE", requires = "worker", help_heading = "Worker", value_parser = hook)]
    epilog: Option<PathBuf>,
    /// How long the prolog or the epilog may take [default: 5m]
    #[arg(long, value_name = "TIME", requires = "worker", help_heading = "Worker", value_parser = units::parse_duration)]
    hook_timeout: Option<u64>,
}

fn name(what: &str, text: &str) -> Result<String, String> {
    check_name(what, text.trim()).map(|()| text.trim().to_string())
}

fn hook(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    if path.is_absolute() { hooks::vet(&path).map(|_| path) } else { Err("give its whole path, from /".to_string()) }
}

fn declared_gpus(text: &str) -> Result<Gpus, String> {
    let gpus = parse_gpus(text)?.unwrap_or(Gpus { count: 0, kind: None });
    if gpus.count > 1024 { Err("no box has more than 1024 GPUs".to_string()) } else { Ok(gpus) }
}

pub fn run(flags: Flags) -> ExitCode {
    super::journal::start();
    // Whoever could write in a folder that is made from here on could choose what root runs. Jobs have their own masks.
    umask(umask(Mode::empty()) | Mode::S_IWGRP | Mode::S_IWOTH);
    // Each running job and each open call takes a descriptor.
    let files = nix::sys::resource::Resource::RLIMIT_NOFILE;
    _ = nix::sys::resource::getrlimit(files).and_then(|(_, hard)| nix::sys::resource::setrlimit(files, hard, hard));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let served = runtime.context("cannot start").and_then(|runtime| {
        let served = runtime.block_on(serve(flags));
        runtime.shutdown_background();
        served
    });
    served
        .inspect_err(|error| terminal::complain(&format!("labq: {error:#}")))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(flags: Flags) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        failure = start(flags) => return failure,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping; running jobs go on, and are picked up at the next start");
    Ok(())
}

async fn start(flags: Flags) -> Result<()> {
    let state_dir = std::path::absolute(flags.state_dir.clone().unwrap_or_else(places::default_state_dir))?;
    let socket = flags.state_dir.as_ref().map_or_else(places::default_socket, |_| state_dir.join(places::SOCKET_NAME));
    let mut head = None;
    if flags.head {
        let options = head::Options {
            state_dir: state_dir.clone(),
            socket: socket.clone(),
            config: flags.config,
            listen: flags.listen,
        };
        head = Some(Head::start(options).await?);
    }
    let mut worker = None;
    if flags.worker {
        let admission = match &head {
            Some(head) => {
                let name = flags.name.clone().unwrap_or_else(worker::default_name);
                let urls = vec![format!("unix:{}", socket.display())];
                let credential = Ticket { urls, pin: head.pin().to_string(), secret: head.enrol(&name).await? };
                Admission::Local(Membership { name, cluster_name: head.cluster_name().to_string(), credential })
            }
            None => Admission::Remote(flags.join.or(env::var("LABQ_JOIN").ok().filter(|token| !token.is_empty()))),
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
            socket: socket.clone(),
            name: flags.name,
            declared,
            allow_root: flags.allow_root,
            hooks: Hooks {
                prolog: flags.prolog,
                epilog: flags.epilog,
                timeout: flags.hook_timeout.unwrap_or(HOOK_TIMEOUT_SECONDS),
            },
            scratch: flags.scratch,
        };
        worker = Some(Worker::start(options, admission).await?);
    }
    _ = sd_notify::notify(&[NotifyState::Ready]);
    tokio::spawn(feed_watchdog(head.clone()));
    let mut greeting = Some(greeting(head.as_deref(), worker.as_ref(), &socket, flags.state_dir.is_some()).await);
    let mut greet =
        || greeting.take().map_or_else(|| tracing::info!("connected to the head again"), |text| terminal::say(&text));
    match worker {
        Some(mut worker) => Err(worker.run(greet).await),
        None => {
            greet();
            std::future::pending().await
        }
    }
}

async fn feed_watchdog(head: Option<Arc<Head>>) {
    while let Some(patience) = sd_notify::watchdog_enabled() {
        if let Some(head) = &head {
            head.wait_for_a_turn().await;
        }
        _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(patience / 3).await;
    }
}

/// A terminal, a pipe, or a file that is closed to others; not the journal, which is a socket.
fn output_is_private() -> io::Result<bool> {
    const OUTPUT: &str = "/proc/self/fd/1";
    let output = fs::metadata(OUTPUT)?;
    if !output.is_file() {
        return Ok(io::stdout().is_terminal() || output.file_type().is_fifo());
    }
    let is_closed = |folder: &std::path::Path| fs::metadata(folder).is_ok_and(|folder| folder.mode() & 0o011 == 0);
    Ok(output.mode() & 0o044 == 0 || fs::read_link(OUTPUT)?.ancestors().skip(1).any(is_closed))
}

async fn greeting(head: Option<&Head>, worker: Option<&Worker>, socket: &std::path::Path, own_socket: bool) -> String {
    let is_service = env::var_os("INVOCATION_ID").is_some() && env::var_os("NOTIFY_SOCKET").is_some();
    let mut rows = Vec::new();
    let mut row = |name: &'static str, text: String| rows.push((name, text));
    let socket = socket.display().to_string();
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    if let Some(worker) = worker {
        row("Node", format!("{}: {}", worker.membership.name, super::nodes::describe(&worker.inventory)));
    }
    if let Some(head) = head {
        row("Listening", head.urls().join(" "));
        // The link would let in whoever can read it.
        let link = if output_is_private().unwrap_or(false) { head.login_link().await.ok() } else { None };
        row("Page", link.unwrap_or_else(|| "`labq web` prints a link".to_string()));
        row(
            "Try",
            format!("curl --unix-socket {} --data-binary 'echo hello' http://labq/api/v1/jobs", quoted(&socket)),
        );
    }
    if own_socket && !is_service {
        row("Commands", format!("export LABQ_URL={}", quoted(&format!("unix:{socket}"))));
    }
    terminal::list("labq is ready.", rows)
}
