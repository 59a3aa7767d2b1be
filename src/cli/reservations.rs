//! `labq reservation`: adds, lists and removes reservations. Times are read in this box's time zone.

use crate::{
    api::NewReservation,
    client::{Client, CommandResult, Format},
    explain,
    model::{Refusal, Reservation, Time, units},
    options::when::{self, Looking},
    sys, terminal,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set nodes or cards aside
    Add(Add),
    /// List the reservations
    List(Format),
    /// End a reservation
    Remove {
        /// From `labq reservation list`
        name: String,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("purpose").required(true)), group(clap::ArgGroup::new("end").required(true)))]
pub struct Add {
    /// What to call it
    name: String,
    /// Such as n1, or n[1-3]
    #[arg(long)]
    nodes: String,
    /// Only these cards, as `labq gpus` numbers them
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    gpu: Vec<u32>,
    /// Whose jobs may run there
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        group = "purpose"
    )]
    user: Vec<String>,
    /// Nobody's jobs may
    #[arg(long, group = "purpose")]
    maintenance: bool,
    /// Such as 2027-01-15T09:00, or tomorrow [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Time>,
    /// When it ends
    #[arg(long, value_name = "TIME", value_parser = parse_time, group = "end")]
    until: Option<Time>,
    /// How long it lasts, such as 4h or 3d
    #[arg(long = "for", value_name = "DURATION", value_parser = units::parse_duration, group = "end")]
    length: Option<u64>,
    #[command(flatten)]
    format: Format,
}

fn parse_time(text: &str) -> Result<Time, String> {
    when::parse(
        text,
        &sys::now().in_zone(&jiff::tz::TimeZone::system()),
        Looking::Ahead,
    )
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
    let until = add.until.or(add
        .length
        .map(|seconds| add.from.unwrap_or_else(sys::now).plus_seconds(seconds)));
    let until = until.ok_or_else(|| Refusal::invalid("give --until or --for"))?;
    let new = NewReservation {
        nodes: add.nodes,
        gpus: add.gpu,
        users: add.user,
        from: add.from,
        until,
    };
    let made = client.reserve(&add.name, &new).await?;
    let nodes = client.nodes().await?;
    add.format.print(&made, |made| {
        let from = terminal::local_time(made.from);
        let until = terminal::local_time(made.until);
        terminal::println(&format!(
            "{} is reserved for {} from {from} until {until}",
            explain::reserved_hardware(made),
            explain::reserved_for(made)
        ));
        let running = nodes
            .iter()
            .filter(|node| made.nodes.contains(&node.name))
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
    })
}
