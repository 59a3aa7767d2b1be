//! What all parts of a running `srun` or the like share: its name, its client, its signals, and the way it prints
//! messages.

use super::signals::Signals;
use crate::{client::Client, terminal};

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
            terminal::eprintln(&format!("{}: {text}", self.name));
        }
    }

    pub fn print_error(&self, text: &str) {
        terminal::eprintln(&format!("{}: error: {text}", self.name));
    }
}
