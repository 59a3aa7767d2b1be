//! The flags of `labq --head` and `labq --worker`. `labq install` takes those under the heading "Worker" too.

use crate::{
    model::{Gpus, check_name, limits, units},
    options::parse_gpus,
    runner::hooks,
};
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
#[command(group(clap::ArgGroup::new("role").args(["head", "worker"]).multiple(true)))]
pub struct Flags {
    /// Run the head: the queue, the API and the page
    #[arg(long)]
    pub(super) head: bool,
    /// Run jobs on this box
    #[arg(long)]
    pub(super) worker: bool,
    /// The folder for labq's data and its socket, labq.sock [default: ~/.local/state/labq, or /var/lib/labq for root]
    #[arg(long, value_name = "DIR", requires = "role")]
    pub(super) state_dir: Option<PathBuf>,
    /// The configuration file [default: labq.toml in the state folder, if it is there]
    #[arg(long, value_name = "FILE", requires = "head", help_heading = "Head")]
    pub(super) config: Option<PathBuf>,
    /// The address to listen on, such as https://0.0.0.0:7443; may be repeated [default: http://127.0.0.1:7070]
    #[arg(long, value_name = "URL", requires = "head", help_heading = "Head")]
    pub(super) listen: Vec<String>,
    /// The token from `labq token create --worker`, needed only once. To hide it from `ps`, give `-` (standard input) or set LABQ_JOIN
    #[arg(
        long,
        value_name = "TOKEN",
        requires = "worker",
        conflicts_with = "head",
        help_heading = "Worker"
    )]
    pub(super) join: Option<String>,
    /// The node's name [default: the host name]
    #[arg(long, requires = "worker", help_heading = "Worker", value_parser = |text: &str| name("node", text))]
    pub(super) name: Option<String>,
    /// Also run jobs of root and system accounts
    #[arg(long, requires = "worker", help_heading = "Worker")]
    pub(super) allow_root: bool,
    /// Allow GPU computing only inside jobs, not in ordinary login sessions
    #[arg(long, requires = "worker", help_heading = "Worker")]
    pub(super) gpus_only_in_jobs: bool,
    /// Offer this many CPUs; with 0, the box is only for logging in and submitting
    #[arg(long, value_name = "N", requires = "worker", help_heading = "Worker", value_parser = clap::value_parser!(u32).range(..=65_536))]
    pub(super) cpus: Option<u32>,
    /// Offer this much memory, such as 120G
    #[arg(long, value_name = "SIZE", requires = "worker", help_heading = "Worker", value_parser = units::parse_size)]
    pub(super) mem: Option<u64>,
    /// Offer these GPUs instead of the detected ones, such as a100:4; labq does not monitor them
    #[arg(long, value_name = "TYPE:N", requires = "worker", help_heading = "Worker", value_parser = declared_gpus)]
    pub(super) gpus: Option<Gpus>,
    /// A folder on a fast local disk, for jobs' $TMPDIR and copies of snapshots [default: the state folder]
    #[arg(long, value_name = "DIR", requires = "worker", help_heading = "Worker")]
    pub(super) scratch: Option<PathBuf>,
    /// Labels for this node that jobs can ask for with --constraint, such as big,fast
    #[arg(long, value_name = "A,B", requires = "worker", help_heading = "Worker", value_delimiter = ',', value_parser = |text: &str| name("feature", text))]
    pub(super) features: Vec<String>,
    /// The address at which other nodes reach this one, for MASTER_ADDR [default: the default route's address]
    #[arg(long, value_name = "IP", requires = "worker", help_heading = "Worker")]
    pub(super) address: Option<std::net::IpAddr>,
    /// A root-owned program to run before each job; if it fails, the job goes to another node
    #[arg(long, value_name = "FILE", requires = "worker", help_heading = "Worker", value_parser = hook)]
    pub(super) prolog: Option<PathBuf>,
    /// A root-owned program to run after each job
    #[arg(long, value_name = "FILE", requires = "worker", help_heading = "Worker", value_parser = hook)]
    pub(super) epilog: Option<PathBuf>,
    /// How long the prolog or the epilog may take [default: 5m]
    #[arg(long, value_name = "DURATION", requires = "worker", help_heading = "Worker", value_parser = units::parse_duration)]
    pub(super) hook_timeout: Option<u64>,
}

fn name(what: &str, text: &str) -> Result<String, String> {
    check_name(what, text.trim()).map(|()| text.trim().to_string())
}

fn hook(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    if path.is_absolute() {
        hooks::vet(&path)?;
        Ok(path)
    } else {
        Err("give its whole path, from /".to_string())
    }
}

fn declared_gpus(text: &str) -> Result<Gpus, String> {
    let gpus = parse_gpus(text)?.unwrap_or(Gpus {
        count: 0,
        kind: None,
    });
    limits::check_node_gpus(gpus.count).map(|()| gpus)
}
