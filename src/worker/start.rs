//! Starting a worker: it joins its lab, measures the box, and adopts the jobs that an earlier worker left running.

use super::{
    areas::Areas,
    attempts::{Attempts, NodeSetup},
    expiry,
    hierarchy::Hierarchy,
    interval::scan_interval,
    inventory::{Declared, Machine},
    link, login_filter,
    membership::{self, Membership},
    node::{Node, Pulse},
    relay,
    scratch::{self, Scratch},
    snapshots::Snapshots,
    status::NodeStatus,
};
use crate::{
    client::{Client, Patience},
    gpu::{GpuMonitor, Host},
    model::{Accounts, Inventory},
    runner::hooks::Hooks,
    sys::{places, state_dir},
};
use anyhow::{Context, Result};
use nix::unistd::Uid;
use std::{fs::File, path::PathBuf};
use tokio::sync::watch;

pub struct Options {
    pub state_dir: PathBuf,
    /// Where this box's callers, jobs among them, reach labq.
    pub socket: PathBuf,
    pub name: Option<String>,
    pub declared: Declared,
    pub allow_root: bool,
    pub gpus_only_in_jobs: bool,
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
    /// As it was when the worker started.
    pub inventory: Inventory,
    /// Points at whichever of the head's addresses last answered.
    client: watch::Sender<Client>,
    node: Node,
    _lock: File,
}

impl Worker {
    /// Returns with the running jobs adopted, whether or not the head can be reached.
    pub async fn start(options: Options, admission: Admission) -> Result<Worker> {
        let dir = options.state_dir.join(membership::FOLDER);
        let lock = state_dir::claim(&options.state_dir, "worker")?;
        state_dir::make_passable(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        let seed = membership::seed(&dir)?;
        let mut socket = None;
        let membership = match admission {
            Admission::Local(membership) => membership,
            Admission::Remote(token) => {
                socket = Some(state_dir::listen(&options.socket)?);
                membership::establish(&dir, &seed, token.as_deref(), options.name).await?
            }
        };
        let accounts = allowed_accounts(options.allow_root || socket.is_none());
        let client = watch::Sender::new(membership.client()?.with_patience(Patience::None));
        if let Some(socket) = socket {
            tokio::spawn(relay::serve(socket, client.subscribe()));
        }

        // Attempts' ids mean something only to one head, so each has a spool of its own.
        let spool_id = membership.spool_id(&seed);
        let spool = dir.join(format!("spool-{spool_id}"));
        let prefix = format!(
            "labq-{}-{}-{spool_id}",
            membership.cluster_name, membership.name
        );
        let hierarchy = Hierarchy::prepare(&prefix);
        let machine = Machine::measure()?;
        let mut inventory =
            machine.inventory(&options.declared, hierarchy.enforcement(), accounts.clone());
        let gpus = match &options.declared.gpus {
            Some(declared) => GpuMonitor::declared(declared, scan_interval()),
            None => {
                let host = gpu_host(&machine, &inventory, &hierarchy);
                GpuMonitor::detect(Some(dir.join("gpus.json")), host, scan_interval()).await
            }
        };
        // After the look at the cards, which makes their device files.
        if options.gpus_only_in_jobs {
            login_filter::start()?;
            inventory
                .enforcement
                .limits
                .push(login_filter::LIMIT.to_string());
        } else {
            login_filter::remove_greeting();
        }
        let disk = scratch::prepare(
            options.scratch.as_ref().unwrap_or(&options.state_dir),
            &spool_id,
        )?;
        let setup = NodeSetup {
            disk: disk.clone(),
            spool: spool.clone(),
            url: format!("unix:{}", options.socket.display()),
            pin_cores: inventory.cpus as usize <= machine.cores.iter().flatten().count(),
            hierarchy,
            machine,
            accounts,
            hooks: options.hooks,
            runtimes: Default::default(),
        };
        let areas = Areas::new(setup.storage_helper());
        let attempts = Attempts::adopt(setup).context("cannot read the spool")?;
        let scratch = Scratch::watch(disk.clone(), &dir, |id| attempts.share(id).is_some())?;
        tokio::spawn(expiry::sweep_regularly(
            disk.clone(),
            spool,
            client.subscribe(),
        ));
        let snapshots = Snapshots::new(disk, client.subscribe());
        inventory.scratch_mib = scratch.size_mib;
        let status = NodeStatus::new(inventory, options.declared.memory_mib.is_none());
        let node = Node::new(attempts, gpus, scratch, snapshots, areas, status);
        Ok(Worker {
            membership,
            inventory: node.inventory().clone(),
            client,
            node,
            _lock: lock,
        })
    }

    /// Ends only if the head disowns this node. `on_welcome` is called each time that the head has taken it in.
    pub async fn run(&mut self, mut on_welcome: impl FnMut()) -> anyhow::Error {
        link::run(&mut self.node, &self.client, &mut on_welcome).await
    }

    pub fn pulse(&self) -> Pulse {
        self.node.pulse()
    }
}

fn gpu_host(machine: &Machine, inventory: &Inventory, hierarchy: &Hierarchy) -> Host {
    Host {
        boot_id: machine.boot_id.clone(),
        memory_mib: machine.memory_mib,
        offered_memory_mib: inventory.memory_mib,
        can_limit_memory: hierarchy.can_limit_gpu_memory(),
    }
}

fn allowed_accounts(allow_root: bool) -> Accounts {
    if !Uid::effective().is_root() {
        Accounts::Only(places::own_user())
    } else if allow_root {
        Accounts::All
    } else {
        Accounts::People
    }
}

/// What a worker would offer, if this process were one.
pub async fn examine() -> Result<Inventory> {
    let hierarchy = Hierarchy::prepare(&format!("labq-doctor-{}", std::process::id()));
    let machine = Machine::measure()?;
    let inventory = machine.inventory(
        &Declared::default(),
        hierarchy.enforcement(),
        allowed_accounts(false),
    );
    let host = gpu_host(&machine, &inventory, &hierarchy);
    let gpus = GpuMonitor::detect(None, host, scan_interval()).await;
    Ok(Inventory {
        gpus: gpus.all().to_vec(),
        gpu_problems: gpus.problems(),
        gpu_notes: gpus.notes(),
        ..inventory
    })
}
