//! `labq reservation`: adds, lists and removes reservations. Times are read in this box's time zone.

use super::rules::{End, parse_time};
use crate::{
    api::{MadeReservation, NewReservation},
    client::{Client, CommandResult, Format},
    explain,
    model::{Reservation, Time},
    sys, terminal,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Reserve nodes or GPUs
    Add(Add),
    /// List the reservations
    List(Format),
    /// End a reservation
    Remove {
        /// The reservation's name, as shown by `labq reservation list`
        name: String,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("purpose").required(true)))]
pub struct Add {
    /// A name for the reservation
    name: String,
    /// The nodes to reserve, such as n1 or n[1-3]
    #[arg(long, required_unless_present = "gpus")]
    nodes: Option<String>,
    /// Reserve this many GPUs, whichever become free first; preemptible jobs may use them while idle
    #[arg(long, value_name = "[TYPE:]COUNT", conflicts_with_all = ["gpu", "maintenance"])]
    gpus: Option<String>,
    /// Reserve only these GPUs, such as 0,1 (their numbers in `labq gpus`)
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    gpu: Vec<u32>,
    /// The users whose jobs may use the reservation
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        group = "purpose"
    )]
    user: Vec<String>,
    /// Reserve for maintenance, so that no jobs may run there
    #[arg(long, group = "purpose")]
    maintenance: bool,
    /// When the reservation starts, such as 2027-01-15T09:00 or tomorrow [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Time>,
    #[command(flatten)]
    end: End,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(client: &Client, command: Command) -> CommandResult {
    match command {
        Command::Add(add) => reserve(client, add).await,
        Command::Remove { name, format } => format.print(&client.unreserve(&name).await?, |_| {
            terminal::println(&format!("Removed {name}"))
        }),
        Command::List(format) => format.print(&client.reservations().await?, |all| {
            let row = |one: &Reservation| {
                [
                    one.name.clone(),
                    explain::reserved_hardware(one),
                    explain::reserved_for(one),
                    terminal::local_time(one.from),
                    terminal::local_time(one.until),
                ]
            };
            terminal::print_table(
                ["NAME", "HARDWARE", "FOR", "FROM", "UNTIL"],
                all.iter().map(row),
            );
        }),
    }
}

async fn reserve(client: &Client, add: Add) -> CommandResult {
    let until = add.end.if_begun_at(add.from.unwrap_or_else(sys::now))?;
    let new = NewReservation {
        nodes: add.nodes.unwrap_or_default(),
        gpu_count: add.gpus.map(Into::into),
        gpus: add.gpu,
        users: add.user,
        from: add.from,
        until,
    };
    let made = client.reserve(&add.name, &new).await?;
    let nodes = client.nodes().await?;
    terminal::print_notices(&made.notices);
    add.format.print(
        &made,
        |MadeReservation {
             reservation: made, ..
         }| {
            terminal::println(&describe(made));
            let running = nodes
                .iter()
                .filter(|node| made.nodes.contains(&node.name) && made.gpu_count.is_none())
                .flat_map(|node| &node.jobs);
            let in_the_way = running.filter(|job| {
                !made.users.contains(&job.user)
                    && (made.gpus.is_empty()
                        || job.share.gpus.iter().any(|gpu| made.gpus.contains(gpu)))
            });
            let labels: Vec<String> = in_the_way.map(|job| job.label.to_string()).collect();
            if !labels.is_empty() {
                terminal::println(&format!(
                    "Jobs that run there now are not ended for it: {}",
                    terminal::truncate(&labels.join(" "), 200)
                ));
            }
        },
    )
}

pub(super) fn describe(reservation: &Reservation) -> String {
    let is_several = reservation
        .gpu_count
        .as_ref()
        .is_some_and(|gpus| gpus.count > 1);
    format!(
        "{} {} reserved for {} from {} until {}",
        explain::reserved_hardware(reservation),
        if is_several { "are" } else { "is" },
        explain::reserved_for(reservation),
        terminal::local_time(reservation.from),
        terminal::local_time(reservation.until)
    )
}
