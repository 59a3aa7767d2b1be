//! The helpers that a worker starts from its own executable: an allocation's supervisor, a step's keeper, a log's
//! reader, an errand in storage, and the probe of the GPUs.

mod account;
pub mod assignment;
pub mod cgroup;
pub mod devices;
pub mod errands;
pub mod gpu_probe;
pub mod hooks;
mod keeper;
mod keepers;
mod log_ends;
mod log_reader;
mod login;
mod processes;
mod spawn;
pub mod spool;
mod supervisor;
pub mod tree;
pub mod workspace;

pub use login::MARKER as LOGIN_MARKER;
pub use processes::Beginning;

use std::process::ExitCode;

pub const SUPERVISE: &str = "__supervise";
const KEEP_STEP: &str = "__keep-step";
pub const PROBE_GPUS: &str = "__probe-gpus";
pub const ERRAND: &str = "__errand";
pub const READ_LOG: &str = "__read-log";

/// This very program, even if its file has since been replaced by an upgrade.
pub fn helper(role: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::new("/proc/self/exe");
    command
        .arg0("labq")
        .arg(role)
        .current_dir("/")
        .stderr(std::process::Stdio::null());
    command
}

/// `None` if the arguments ask for no helper.
pub fn run(arguments: &[String]) -> Option<ExitCode> {
    let done = match arguments {
        [role] if role == SUPERVISE => supervisor::run(),
        [role, dir, number] if role == KEEP_STEP => {
            keeper::run(&spool::Claim::at(dir.into()), number.parse().ok()?)
        }
        [role, accounts, request] if role == READ_LOG => log_reader::run(accounts, request),
        [role, porter, errand] if role == ERRAND => errands::run(porter, errand),
        [role] if role == PROBE_GPUS => gpu_probe::run(),
        _ => return None,
    };
    Some(if done.is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
