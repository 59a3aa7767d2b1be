//! The worker: it offers a box to the head, starts a supervisor for each attempt, and relays the box's callers.

mod areas;
mod attempts;
mod census;
mod cores;
mod gpus;
mod hierarchy;
mod inventory;
mod job_log;
mod link;
mod logs;
mod membership;
mod meters;
mod relay;
mod scratch;
mod snapshots;
mod steps;
mod supervisors;
mod tending;

pub use inventory::Declared;
pub use membership::{Membership, default_name, has_joined, join};

use crate::{
    client::{Client, Patience},
    model::{Accounts, Inventory, Observation},
    runner::{errands::Porter, hooks::Hooks},
    sys::{places, state_dir},
};
use anyhow::{Context, Result};
use nix::unistd::Uid;
use std::{fs::File, path::PathBuf};
use tokio::sync::{mpsc, oneshot, watch};

pub struct Options {
    pub state_dir: PathBuf,
    /// Where this box's callers, jobs among them, reach labq.
    pub socket: PathBuf,
    pub name: Option<String>,
    pub declared: Declared,
    pub allow_root: bool,
    pub hooks: Hooks,
    /// Where jobs' own folders go, if not in the state folder.
    pub scratch: Option<PathBuf>,
}

pub enum Admission {
    /// With a join token, or by an earlier one.
    Remote(Option<String>),
    /// The head is in this process, and owns the socket.
    Local(Membership),
}

pub struct Worker {
    pub membership: Membership,
    pub inventory: Inventory,
    /// Points at whichever of the head's addresses last answered.
    client: watch::Sender<Client>,
    attempts: attempts::Attempts,
    cards: gpus::Cards,
    scratch: scratch::Scratch,
    snapshots: snapshots::Snapshots,
    areas: areas::Areas,
    observation: Observation,
    memory_is_measured: bool,
    pending: tending::Pending,
    pings: (
        mpsc::Sender<oneshot::Sender<()>>,
        mpsc::Receiver<oneshot::Sender<()>>,
    ),
    _lock: File,
}

impl Worker {
    /// Returns with the running jobs adopted, whether or not the head can be reached.
    pub async fn start(options: Options, admission: Admission) -> Result<Worker> {
        let dir = options.state_dir.join(membership::FOLDER);
        let lock = state_dir::claim(&options.state_dir, "worker")?;
        state_dir::make_passable(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        let seed = membership::seed(&dir)?;
        let (membership, socket) = match admission {
            Admission::Local(membership) => (membership, None),
            Admission::Remote(token) => {
                let socket = state_dir::listen(&options.socket)?;
                (
                    membership::establish(&dir, &seed, token.as_deref(), options.name).await?,
                    Some(socket),
                )
            }
        };
        let accounts = match Uid::effective().is_root() {
            false => Accounts::Only(places::own_user()),
            true if options.allow_root || socket.is_none() => Accounts::All,
            true => Accounts::People,
        };
        let client = watch::Sender::new(membership.client()?.with_patience(Patience::None));
        socket.map(|socket| tokio::spawn(relay::serve(socket, client.subscribe())));

        // Attempts' ids mean something only to one head, so each has a spool of its own.
        let spool_id = membership.spool_id(&seed);
        let prefix = format!(
            "labq-{}-{}-{spool_id}",
            membership.cluster_name, membership.name
        );
        let hierarchy = hierarchy::Hierarchy::prepare(&prefix);
        let machine = inventory::Machine::measure()?;
        let mut inventory =
            machine.inventory(&options.declared, hierarchy.enforcement(), accounts.clone());
        let cards = gpus::Cards::find(
            options.declared.gpus.as_ref(),
            Some(dir.join("gpus.json")),
            &machine.boot_id,
        )
        .await;
        let disk = scratch::prepare(
            options.scratch.as_ref().unwrap_or(&options.state_dir),
            &spool_id,
        )?;
        let areas = areas::Areas::new(Porter {
            accounts: accounts.clone(),
            disk: disk.clone(),
        });
        let site = attempts::Site {
            disk: disk.clone(),
            spool: dir.join(format!("spool-{spool_id}")),
            url: format!("unix:{}", options.socket.display()),
            pin_cores: inventory.cpus as usize <= machine.cores.iter().flatten().count(),
            hierarchy,
            machine,
            accounts,
            hooks: options.hooks,
        };
        let attempts = attempts::Attempts::adopt(site).context("cannot read the spool")?;
        let scratch = scratch::Scratch::watch(disk.clone(), |id| attempts.share(id).is_some())?;
        let snapshots =
            snapshots::Snapshots::start(disk, attempts.site.spool.clone(), client.subscribe());
        inventory.scratch_mib = scratch.size_mib;
        let observation = Observation::default();
        let pending = tending::Pending::default();
        let memory_is_measured = options.declared.memory_mib.is_none();
        let mut worker = Worker {
            membership,
            inventory,
            client,
            attempts,
            cards,
            scratch,
            snapshots,
            areas,
            observation,
            memory_is_measured,
            pending,
            pings: mpsc::channel(1),
            _lock: lock,
        };
        worker.observe();
        Ok(worker)
    }

    pub fn pulse(&self) -> Pulse {
        Pulse(self.pings.0.clone())
    }
}

/// Lets another task see that the worker's loop still runs.
pub struct Pulse(mpsc::Sender<oneshot::Sender<()>>);

impl Pulse {
    pub async fn wait_for_a_turn(&self) {
        let (answer, answered) = oneshot::channel();
        _ = self.0.send(answer).await;
        _ = answered.await;
    }
}

/// What a worker would offer, if this process were one.
pub async fn examine() -> Result<Inventory> {
    let accounts = if Uid::effective().is_root() {
        Accounts::People
    } else {
        Accounts::Only(places::own_user())
    };
    let enforcement =
        hierarchy::Hierarchy::prepare(&format!("labq-doctor-{}", std::process::id())).enforcement();
    let machine = inventory::Machine::measure()?;
    let cards = gpus::Cards::find(None, None, &machine.boot_id).await;
    let bare = machine.inventory(&Declared::default(), enforcement, accounts);
    Ok(Inventory {
        gpus: cards.all().to_vec(),
        gpu_problems: cards.problems(),
        ..bare
    })
}
