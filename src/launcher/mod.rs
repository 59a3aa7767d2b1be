//! The client's side of steps and interactive jobs, for `srun`, `salloc`, `sattach` and labq's `run`, `shell`, `attach`.

mod allocation;
mod attach;
mod input;
mod line;
mod link;
mod printer;
mod run;
mod session;
mod signals;
mod streams;

pub use allocation::{Held, ending};
pub use attach::{attach, find_step};
pub use line::Line;
pub use printer::Destination;
pub use run::{Launch, in_job, in_new_job, shell_in_job, shell_in_new_job};
pub use session::Manner;
pub use signals::Signals;

use crate::{client::Client, terminal};

/// A command that is running, and what all its parts need.
pub struct Context {
    /// What its messages begin with.
    pub name: &'static str,
    pub client: Client,
    pub signals: Signals,
    pub quiet: bool,
}

impl Context {
    /// It must be made before the command has a second thread.
    pub fn new(name: &'static str, quiet: bool) -> Result<Context, crate::model::Refusal> {
        Ok(Context {
            name,
            client: Client::from_environment()?,
            signals: Signals::catch()?,
            quiet,
        })
    }

    pub fn inform(&self, text: &str) {
        if !self.quiet {
            terminal::complain(&format!("{}: {text}", self.name));
        }
    }

    pub fn complain(&self, text: &str) {
        terminal::complain(&format!("{}: error: {text}", self.name));
    }
}
