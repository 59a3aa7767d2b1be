//! `labq nodes` lists the nodes. `labq node` adds one, takes it or one of its GPUs out of service, or puts it back.

use crate::{
    api::{NewToken, NodeQuery, NodeView},
    client::{Client, CommandResult, Format, NodeAction},
    model::{Code, Inventory, TokenKind, units},
    terminal::{
        self,
        inventory::{slices, unenforced},
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a command to paste on another box, to add it as a node or upgrade it
    Add(Format),
    /// Stop starting new jobs on a node or GPU; running jobs may finish
    Drain {
        #[command(flatten)]
        withdrawal: WithdrawalFlags,
        /// Drain only this GPU (its number in `labq gpus`)
        #[arg(long, value_name = "N")]
        gpu: Option<u32>,
    },
    /// Mark a node as down: its jobs end as NODE_FAIL and are requeued
    Down(WithdrawalFlags),
    /// Put a node or GPU back into service
    Resume {
        #[command(flatten)]
        target: Target,
        /// Resume only this GPU; this clears its fault, or removes it from the list if it is missing
        #[arg(long, value_name = "N")]
        gpu: Option<u32>,
    },
    /// Remove a node from the lab; it needs a new token to join again
    Remove(Target),
}

#[derive(clap::Args)]
pub struct Target {
    #[arg(value_name = "NODE")]
    name: String,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct WithdrawalFlags {
    #[command(flatten)]
    target: Target,
    /// A note such as "fan broken", shown with the node until it is resumed
    #[arg(long)]
    reason: Option<String>,
}

pub(super) async fn change(client: &Client, command: Command) -> CommandResult {
    let (action, Target { name, format }, reason, gpu) = match command {
        Command::Add(format) => return add(client, format).await,
        Command::Drain {
            withdrawal: WithdrawalFlags { target, reason },
            gpu,
        } => (NodeAction::Drain, target, reason, gpu),
        Command::Down(WithdrawalFlags { target, reason }) => {
            (NodeAction::Down, target, reason, None)
        }
        Command::Resume { target, gpu } => (NodeAction::Resume, target, None, gpu),
        Command::Remove(Target { name, format }) => {
            return format.print(&client.remove_node(&name).await?, |node| {
                terminal::println(&format!("Removed {}", node.name))
            });
        }
    };
    let query = NodeQuery { reason, gpu };
    let node = client.act_on_node(&name, action, &query).await?;
    format.print(&node, |node| {
        terminal::println(&describe_change(node, action, gpu))
    })
}

fn describe_change(node: &NodeView, action: NodeAction, gpu: Option<u32>) -> String {
    let name = &node.name;
    let state = &node.state;
    match gpu {
        Some(index) if action == NodeAction::Drain => format!(
            "GPU {index} of {name} gets no new jobs; `labq node resume {name} --gpu {index}` puts it back"
        ),
        Some(index) => format!("GPU {index} of {name} is resumed; `labq gpus` shows how it is"),
        None if node.withdrawal.is_some() => {
            format!("{name} is {state}; `labq node resume {name}` puts it back")
        }
        None => format!("{name} is {state}"),
    }
}

async fn add(client: &Client, format: Format) -> CommandResult {
    let created = client
        .create_token(&NewToken::of_kind(TokenKind::Join))
        .await?;
    let closed = "the head does not listen with HTTPS; give it `listen = [\"https://0.0.0.0:7443\"]` and restart it";
    let line = created
        .install
        .as_ref()
        .ok_or_else(|| Code::Conflict.because(closed))?;
    terminal::print_notices(&created.notices);
    format.print(&created, |_| {
        terminal::eprintln(
            "Paste this on the box, within an hour. Flags such as --name or --cpus 0 go at its end.\n\n",
        );
        terminal::println(line);
    })
}

pub(super) async fn list(client: &Client, format: Format) -> CommandResult {
    format.print(&client.nodes().await?, |nodes| match &nodes[..] {
        [] => terminal::println(
            "No node has joined. `sudo labq node add` prints the line that adds one.",
        ),
        _ => terminal::print_table(
            [
                "NODE", "STATE", "CPUS", "MEMORY", "GPUS", "JOBS", "LOAD", "NOTE",
            ],
            nodes.iter().map(row),
        ),
    })
}

fn row(node: &NodeView) -> [String; 8] {
    let inventory = &node.inventory;
    let mut notes: Vec<String> = node.reason.iter().chain(&node.notes).cloned().collect();
    if !inventory.features.is_empty() {
        notes.push(format!("features {}", inventory.features.join(",")));
    }
    let runtimes = inventory.container_runtimes.iter();
    notes.extend(runtimes.map(|runtime| format!("has {runtime}")));
    if inventory.cpus > 0 {
        notes.extend(unenforced(inventory));
        notes.extend(slices(inventory).map(String::from));
    }
    let load = match node.readings.load {
        Some(load) if node.silent_since.is_none() => format!("{load:.1}"),
        _ => "-".to_string(),
    };
    let gpus = inventory.supported_gpus().count();
    [
        node.name.clone(),
        node.state.to_string(),
        format!("{}/{}", node.booked_cpus, inventory.cpus),
        format!(
            "{}/{}",
            units::size(node.booked_memory_mib),
            units::size(inventory.memory_mib)
        ),
        if gpus == 0 {
            "-".to_string()
        } else {
            format!("{}/{gpus} {}", node.booked_gpus.len(), gpu_types(inventory))
        },
        node.jobs.len().to_string(),
        load,
        notes.join("; "),
    ]
}

fn gpu_types(inventory: &Inventory) -> String {
    let kinds: std::collections::BTreeSet<&str> = inventory
        .supported_gpus()
        .map(|gpu| gpu.kind.as_str())
        .collect();
    kinds.into_iter().collect::<Vec<_>>().join(",")
}
