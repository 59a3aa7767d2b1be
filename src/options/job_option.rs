//! What a job option is, and the words in which the tables declare one.

use super::{
    Draft,
    getopt::{Flag, Takes},
};
use Effect::{Notice, Refused};

pub type Setter = fn(&mut Draft, &str) -> Result<(), String>;

#[derive(Clone, Copy)]
pub enum Effect {
    Works(Setter),
    /// Kept with the job and shown, without steering anything.
    Label(Setter),
    /// Steers the submitting command, so the API has no use for it.
    Command(Setter),
    /// Harmless here: accepted, with this reason why it does nothing.
    Notice(&'static str),
    Refused(&'static str),
}

pub struct JobOption {
    pub long: &'static str,
    pub short: Option<char>,
    pub aliases: &'static [&'static str],
    pub takes: Takes,
    /// The value's name in help.
    pub placeholder: &'static str,
    /// Variables that set it, for sbatch.
    pub variables: &'static [&'static str],
    /// Slurm lacks it.
    pub own: bool,
    pub help: &'static str,
    pub effect: Effect,
}

impl JobOption {
    pub(super) const fn short(mut self, letter: char) -> Self {
        self.short = Some(letter);
        self
    }

    pub(super) const fn alias(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    pub(super) const fn env(mut self, variables: &'static [&'static str]) -> Self {
        self.variables = variables;
        self
    }

    pub(super) const fn optional(mut self) -> Self {
        self.takes = Takes::OptionalValue;
        self
    }

    pub(super) const fn own(mut self) -> Self {
        self.own = true;
        self
    }

    /// Whether it does something, and so has a place in help and the manual pages.
    pub fn is_listed(&self) -> bool {
        !matches!(self.effect, Notice(_) | Refused(_))
    }

    pub fn sets_memory(&self) -> bool {
        matches!(self.long, "mem" | "mem-per-cpu" | "mem-per-gpu")
    }
}

impl Flag for JobOption {
    fn long(&self) -> &'static str {
        self.long
    }

    fn short(&self) -> Option<char> {
        self.short
    }

    fn takes(&self) -> Takes {
        self.takes
    }

    fn placeholder(&self) -> &'static str {
        self.placeholder
    }

    fn aliases(&self) -> &'static [&'static str] {
        self.aliases
    }

    fn may_shorten(&self, name: &str) -> bool {
        !self.own && name != "name"
    }
}

/// The synopsis and the help of each option that does something.
pub fn help_rows<'a>(options: impl IntoIterator<Item = &'a JobOption>) -> Vec<(String, String)> {
    let listed = options.into_iter().filter(|option| option.is_listed());
    listed
        .map(|option| (option.synopsis(), option.help.to_string()))
        .collect()
}

/// An empty placeholder makes a flag.
pub(super) const fn option(
    long: &'static str,
    placeholder: &'static str,
    help: &'static str,
    effect: Effect,
) -> JobOption {
    let takes = if placeholder.is_empty() {
        Takes::Nothing
    } else {
        Takes::Value
    };
    JobOption {
        long,
        short: None,
        aliases: &[],
        takes,
        placeholder,
        variables: &[],
        own: false,
        help,
        effect,
    }
}

pub(super) const fn notice(
    long: &'static str,
    placeholder: &'static str,
    why: &'static str,
) -> JobOption {
    option(long, placeholder, why, Notice(why))
}

pub(super) const fn refused(
    long: &'static str,
    placeholder: &'static str,
    why: &'static str,
) -> JobOption {
    option(long, placeholder, why, Refused(why))
}

/// A setter that stores what `$read` makes of the value in one field of the draft.
macro_rules! set {
    ($($field:ident).+ = $read:expr) => {
        |draft, text| {
            let read: fn(&str) -> Result<_, String> = $read;
            draft.$($field).+ = read(text)?;
            Ok(())
        }
    };
}

pub(super) use set;
