//! The flag `--json`, which labq's commands share, and how they end.

/// An exit status, or an error that is yet to be reported.
pub type Outcome = Result<u8, crate::client::Error>;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Returns the exit status of success, so that a command can end with it.
    pub fn print<T: serde::Serialize>(self, value: &T, for_people: impl FnOnce(&T)) -> Outcome {
        if self.json {
            super::say_json(value)
        } else {
            for_people(value)
        }
        Ok(0)
    }
}
