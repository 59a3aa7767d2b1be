//! The client's side of steps and interactive jobs, for `srun`, `salloc`, `sattach` and labq's `run`, `shell`,
//! `attach` and `ssh-proxy`.
//!
//! `command_line` makes the request, `interactive_job` gets a job for it if need be, `run` starts the step, and
//! `session` relays its input, output and signals over one `link` to each node.

mod attach;
mod command_line;
mod context;
mod input;
mod interactive_job;
mod kept;
mod link;
mod printer;
mod relay_options;
mod run;
mod session;
mod several_commands;
mod signals;
mod streams;
mod waiting;

pub use attach::{attach, find_step};
pub use command_line::CommandLine;
pub use context::Context;
pub use interactive_job::InteractiveJob;
pub use kept::{attach_to_kept_job, in_kept_job};
pub use relay_options::{OutputDestination, RelayOptions};
pub use run::{StepLaunch, in_job, in_new_job, shell_in_job, shell_in_new_job, ssh_server_in_job};
pub use several_commands::Commands;
pub use waiting::{describe_end, until_started};
