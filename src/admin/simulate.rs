//! `labq simulate`: builds a lab and a workload from the head's history or from a log, replays them with `simulate/`,
//! and prints the figures. The real lab is only read.

use crate::{
    api::ListQuery,
    client::{Client, CommandResult, Error, Format},
    head::Config,
    model::{Accounts, Inventory, Policy, Refusal, Settings, units},
    simulate::{
        self, Arrival, Figures, Lab, history, swf,
        table::{self, BoxSize},
    },
    sys, terminal,
};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Flags {
    /// Replay this log in the Standard Workload Format, plain or gzipped, instead of the lab's history
    #[arg(long, value_name = "FILE", group = "log")]
    swf: Option<PathBuf>,
    /// How many CPUs to replay the log on [default: MaxProcs in the log]
    #[arg(long, value_name = "N", requires = "swf", value_parser = clap::value_parser!(u32).range(1..))]
    cpus: Option<u32>,
    /// Replay `sacct -P` output, or a CSV file with the columns user, submit_s, duration_s and gpus; may be gzipped
    #[arg(long, value_name = "FILE", group = "log", requires_all = ["boxes", "gpus_per_box"])]
    csv: Option<PathBuf>,
    /// How many boxes to replay the table on
    #[arg(long, value_name = "N", requires = "csv", value_parser = clap::value_parser!(u32).range(1..=1000))]
    boxes: Option<u32>,
    /// How many GPUs each box has
    #[arg(long, value_name = "N", requires = "csv", value_parser = clap::value_parser!(u32).range(..=64))]
    gpus_per_box: Option<u32>,
    /// How many CPUs each box has
    #[arg(long, value_name = "N", default_value_t = 48, requires = "csv", value_parser = clap::value_parser!(u32).range(1..=65_536))]
    cpus_per_box: u32,
    /// How much memory each box has
    #[arg(long, value_name = "SIZE", default_value = "384G", requires = "csv", value_parser = units::parse_size)]
    mem_per_box: u64,
    /// How much of the lab's history to replay
    #[arg(long, value_name = "DURATION", default_value = "30d", conflicts_with = "log", value_parser = units::parse_duration)]
    last: u64,
    /// Simulate an extra node, such as like=gpu1 or cpus=64,mem=512G,gpus=a100:4,gpu_mem=80G; may be repeated
    #[arg(long, value_name = "NODE", conflicts_with = "log")]
    add_node: Vec<String>,
    /// Simulate the lab without this node; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "log")]
    without: Vec<String>,
    /// Use the settings in this configuration file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The scheduling policy: fifo (order of arrival), easy (EASY backfilling) or default (labq's own)
    #[arg(long, default_value = "default", value_parser = ["fifo", "easy", "default"])]
    policy: String,
    #[command(flatten)]
    format: Format,
}

#[derive(serde::Serialize)]
struct Report {
    #[serde(flatten)]
    figures: Figures,
    /// The same history on the lab as it is, if anything was changed.
    baseline: Option<Figures>,
}

pub async fn run(client: &Client, flags: Flags) -> CommandResult {
    let (present, workload, incomplete) = match (&flags.swf, &flags.csv) {
        (Some(path), _) => from_swf(path, flags.cpus)?,
        (_, Some(path)) => from_table(path, &flags)?,
        _ => from_history(client, flags.last).await?,
    };
    let mut lab = present.clone();
    if let Some(path) = &flags.config {
        lab.settings = Config::load(Some(path), path)
            .map_err(|error| Refusal::invalid(format!("{error:#}")))?
            .settings;
    }
    lab.settings.policy = match flags.policy.as_str() {
        "fifo" => Policy::Fifo,
        "easy" => Policy::Easy,
        _ => Policy::Default,
    };
    for node in &flags.add_node {
        lab.add_node(node)
            .map_err(|why| Refusal::invalid(format!("--add-node: {why}")))?;
    }
    for name in &flags.without {
        lab.remove_node(name)
            .map_err(|why| Refusal::invalid(format!("--without: {why}")))?;
    }
    let is_changed = flags.swf.is_none()
        && flags.csv.is_none()
        && (lab.settings != present.settings || lab.nodes != present.nodes);
    let mut report = Report {
        figures: simulate::replay(&lab, &workload),
        baseline: is_changed.then(|| simulate::replay(&present, &workload)),
    };
    report.figures.dropped += incomplete;
    flags.format.print(&report, print)
}

/// Returns the lab, its workload, and how many jobs were left out as incomplete.
fn from_swf(path: &Path, cpus: Option<u32>) -> Result<(Lab, Vec<Arrival>, u64), Refusal> {
    let (log, processors) = simulate::read_bytes(path)
        .and_then(|bytes| swf::parse(&bytes))
        .map_err(|error| Refusal::invalid(format!("{}: {error:#}", path.display())))?;
    let cpus = cpus
        .or(processors)
        .ok_or_else(|| Refusal::invalid("the log names no MaxProcs; give --cpus N"))?;
    let pool = Inventory {
        cpus,
        memory_mib: u64::from(cpus) << 10,
        accounts: Accounts::All,
        ..Inventory::default()
    };
    Ok((
        Lab {
            settings: Settings::default(),
            nodes: vec![("pool".to_string(), pool)],
        },
        log.jobs,
        log.incomplete,
    ))
}

fn from_table(path: &Path, flags: &Flags) -> Result<(Lab, Vec<Arrival>, u64), Refusal> {
    let size = BoxSize {
        gpus: flags.gpus_per_box.unwrap_or_default(),
        cpus: flags.cpus_per_box,
        memory_mib: flags.mem_per_box,
    };
    let log = simulate::read_bytes(path)
        .map_err(|error| format!("{error:#}"))
        .and_then(|bytes| table::parse(&bytes, size))
        .map_err(|why| Refusal::invalid(format!("{}: {why}", path.display())))?;
    let boxes = 1..=flags.boxes.unwrap_or_default();
    let lab = Lab {
        settings: Settings::default(),
        nodes: boxes
            .map(|number| (format!("box{number}"), size.inventory()))
            .collect(),
    };
    Ok((lab, log.jobs, log.incomplete))
}

/// Returns the lab, its workload, and how many jobs were left out as incomplete.
async fn from_history(client: &Client, seconds: u64) -> Result<(Lab, Vec<Arrival>, u64), Error> {
    let since = Some(
        sys::now()
            .minus_seconds(seconds)
            .max(Default::default())
            .to_string(),
    );
    let workload = history::workload(
        &client
            .tasks(ListQuery {
                since,
                state: Some("finished".into()),
                ..ListQuery::default()
            })
            .await?,
    );
    if workload.is_empty() {
        let last = units::duration(seconds);
        return Err(Refusal::invalid(format!(
            "no job has finished in the last {last}; give a longer --last, or --swf FILE"
        ))
        .into());
    }
    let mut nodes: Vec<(String, Inventory)> = client
        .nodes()
        .await?
        .into_iter()
        .map(|node| (node.name, node.inventory))
        .collect();
    // Today's faults are not those of the past.
    for gpu in nodes
        .iter_mut()
        .flat_map(|(_, all)| &mut all.gpus)
        .filter(|gpu| gpu.is_supported())
    {
        gpu.fault = None;
    }
    Ok((
        Lab {
            settings: client.cluster().await?.settings,
            nodes,
        },
        workload,
        0,
    ))
}

fn print(report: &Report) {
    let columns: Vec<&Figures> = report.baseline.iter().chain([&report.figures]).collect();
    let row = |name: &str, cell: fn(&Figures) -> String| {
        [name.to_string()]
            .into_iter()
            .chain(columns.iter().map(|one| cell(one)))
            .collect()
    };
    let heading = report
        .baseline
        .as_ref()
        .map(|_| ["", "As it is", "Changed"].map(String::from).to_vec());
    let rows = [
        row("Jobs", |one| one.jobs.to_string()),
        row("Dropped", |one| one.dropped.to_string()),
        row("Mean wait", |one| {
            format!("{:.1} min", one.mean_wait_minutes)
        }),
        row("Mean bounded slowdown", |one| {
            format!("{:.1}", one.mean_bounded_slowdown)
        }),
        row("99th percentile wait", |one| {
            format!("{:.1} h", one.p99_wait_hours)
        }),
        row("Longest wait", |one| format!("{:.1} h", one.max_wait_hours)),
        row("CPUs booked", |one| {
            format!("{:.1}%", one.utilization * 100.0)
        }),
        row("GPUs booked", |one| {
            one.gpu_utilization
                .map_or("-".to_string(), |part| format!("{:.1}%", part * 100.0))
        }),
    ];
    terminal::write(
        terminal::columns(&heading.into_iter().chain(rows).collect::<Vec<_>>()).as_bytes(),
    );
}
