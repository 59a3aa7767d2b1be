//! `labq nodes` and `labq node`.

use super::{Format, Outcome};
use crate::{
    api::{NewToken, NodeQuery, NodeView},
    client::Client,
    model::{Code, Inventory, TokenKind, units},
    terminal::{self, inventory::unenforced},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the line that installs labq on another box and joins it, or upgrades it
    Add(Format),
    /// Give a node or one of its cards no new work, and let its jobs finish
    Drain {
        #[command(flatten)]
        withdrawal: Withdrawal,
        /// Only this card, as `labq gpus` numbers it
        #[arg(long, value_name = "N")]
        gpu: Option<u32>,
    },
    /// Give up on a node: its jobs end as NODE_FAIL and are requeued
    Down(Withdrawal),
    /// Put a node or one of its cards back into service
    Resume {
        #[command(flatten)]
        target: Target,
        /// Only this card: a sick one is cleared, and a missing one forgotten
        #[arg(long, value_name = "N")]
        gpu: Option<u32>,
    },
    /// Forget a node; it needs a new token to join again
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
pub struct Withdrawal {
    #[command(flatten)]
    target: Target,
    /// Shown with the node until it is resumed
    #[arg(long)]
    reason: Option<String>,
}

pub(super) async fn change(client: &Client, command: Command) -> Outcome {
    let (action, Target { name, format }, reason, gpu) = match command {
        Command::Add(format) => return add(client, format).await,
        Command::Drain {
            withdrawal: Withdrawal { target, reason },
            gpu,
        } => ("drain", target, reason, gpu),
        Command::Down(Withdrawal { target, reason }) => ("down", target, reason, None),
        Command::Resume { target, gpu } => ("resume", target, None, gpu),
        Command::Remove(Target { name, format }) => {
            return format.print(&client.remove_node(&name).await?, |node| {
                terminal::say(&format!("Removed {}", node.name))
            });
        }
    };
    format.print(&client.act_on_node(&name, action, &NodeQuery { reason, gpu }).await?, |node| {
        if let Some(index) = gpu {
            return terminal::say(&match action {
                "drain" => format!(
                    "GPU {index} of {name} gets no new jobs; `labq node resume {name} --gpu {index}` puts it back"
                ),
                _ => format!("GPU {index} of {name} is resumed; `labq gpus` shows how it is"),
            });
        }
        let undo =
            if node.withdrawal.is_some() { format!("; `labq node resume {name}` puts it back") } else { String::new() };
        terminal::say(&format!("{} is {}{undo}", node.name, node.state));
    })
}

async fn add(client: &Client, format: Format) -> Outcome {
    let created = client
        .create_token(&NewToken::of_kind(TokenKind::Join))
        .await?;
    let closed = "the head does not listen with HTTPS; give it `listen = [\"https://0.0.0.0:7443\"]` and restart it";
    let line = created
        .install
        .as_ref()
        .ok_or_else(|| Code::Conflict.because(closed))?;
    super::print_notices(&created.notices);
    format.print(&created, |_| {
        terminal::complain(
            "Paste this on the box, within an hour. Flags such as --name or --cpus 0 go at its end.\n\n",
        );
        terminal::say(line);
    })
}

pub(super) async fn list(client: &Client, format: Format) -> Outcome {
    format.print(&client.nodes().await?, |nodes| match &nodes[..] {
        [] => {
            terminal::say("No node has joined. `sudo labq node add` prints the line that adds one.")
        }
        _ => terminal::table(
            [
                "NODE", "STATE", "CPUS", "MEMORY", "GPUS", "JOBS", "LOAD", "NOTE",
            ],
            nodes.iter().map(row),
        ),
    })
}

fn row(node: &NodeView) -> [String; 8] {
    let all = &node.inventory;
    let features =
        (!all.features.is_empty()).then(|| format!("features {}", all.features.join(",")));
    let notes = node
        .reason
        .iter()
        .chain(&node.notes)
        .cloned()
        .chain(features)
        .chain(unenforced(all).filter(|_| all.cpus > 0));
    let cards = all.supported_gpus().count();
    [
        node.name.clone(),
        node.state.to_string(),
        format!("{}/{}", node.booked_cpus, all.cpus),
        format!(
            "{}/{}",
            units::size(node.booked_memory_mib),
            units::size(all.memory_mib)
        ),
        if cards == 0 {
            "-".to_string()
        } else {
            format!("{}/{cards} {}", node.booked_gpus.len(), gpu_types(all))
        },
        node.jobs.len().to_string(),
        node.readings
            .load
            .filter(|_| node.silent_since.is_none())
            .map_or("-".to_string(), |load| format!("{load:.1}")),
        notes.collect::<Vec<_>>().join("; "),
    ]
}

fn gpu_types(inventory: &Inventory) -> String {
    let kinds: std::collections::BTreeSet<&str> = inventory
        .supported_gpus()
        .map(|gpu| gpu.kind.as_str())
        .collect();
    kinds.into_iter().collect::<Vec<_>>().join(",")
}
