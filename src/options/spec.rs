//! The one way to declare an option, for job options and for the options of Slurm's commands alike.
//!
//! An [`OptionSpec`] has all that parsing, help and the manual pages need. Every option has an [`Effect`], so none can
//! be accepted and then ignored without a stated reason.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Value,
    /// Only when attached: `--nice=5`, `-K1`.
    OptionalValue,
}

/// What giving an option does. `Action` is the setter of a job option, and `()` for an option that its command looks
/// up by name.
#[derive(Clone, Copy)]
pub enum Effect<Action> {
    /// Changes how the job is scheduled or run. This is the usual kind.
    Works(Action),
    /// Stored with the job and shown, without changing how it runs.
    Label(Action),
    /// Changes what the submitting command does, so the API has no use for it.
    Command(Action),
    /// Accepted, with this reason why it does nothing here.
    Notice(&'static str),
    /// An error, with this reason.
    Refused(&'static str),
}

pub struct OptionSpec<Action = ()> {
    pub long: &'static str,
    pub short: Option<char>,
    /// Slurm's other long names for it.
    aliases: &'static [&'static str],
    /// A long name that only labq has.
    labq_alias: Option<&'static str>,
    /// Slurm lacks the option.
    is_labq_only: bool,
    pub takes: Takes,
    /// The value's name in help.
    pub placeholder: &'static str,
    /// The environment variables that set it, unless the command line does.
    pub variables: &'static [&'static str],
    pub help: &'static str,
    /// The heading in help of this option and those that follow it in the table.
    pub(super) heading: Option<&'static str>,
    pub effect: Effect<Action>,
}

/// Declares an option. With an empty placeholder it takes no value.
pub(super) const fn declare<Action>(
    long: &'static str,
    placeholder: &'static str,
    help: &'static str,
    effect: Effect<Action>,
) -> OptionSpec<Action> {
    let takes = if placeholder.is_empty() {
        Takes::Nothing
    } else {
        Takes::Value
    };
    OptionSpec {
        long,
        short: None,
        aliases: &[],
        labq_alias: None,
        is_labq_only: false,
        takes,
        placeholder,
        variables: &[],
        help,
        heading: None,
        effect,
    }
}

/// Declares an option that works and has no setter: its command looks it up by name.
pub const fn plain(
    long: &'static str,
    placeholder: &'static str,
    help: &'static str,
) -> OptionSpec {
    declare(long, placeholder, help, Effect::Works(()))
}

pub const fn no_effect<Action>(
    long: &'static str,
    placeholder: &'static str,
    why: &'static str,
) -> OptionSpec<Action> {
    declare(long, placeholder, why, Effect::Notice(why))
}

pub const fn refused<Action>(
    long: &'static str,
    placeholder: &'static str,
    why: &'static str,
) -> OptionSpec<Action> {
    declare(long, placeholder, why, Effect::Refused(why))
}

impl<Action> OptionSpec<Action> {
    pub const fn short(mut self, letter: char) -> Self {
        self.short = Some(letter);
        self
    }

    pub const fn alias(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    pub const fn labq_alias(mut self, alias: &'static str) -> Self {
        self.labq_alias = Some(alias);
        self
    }

    pub const fn labq_only(mut self) -> Self {
        self.is_labq_only = true;
        self
    }

    pub const fn env(mut self, variables: &'static [&'static str]) -> Self {
        self.variables = variables;
        self
    }

    pub const fn begins_section(mut self, heading: &'static str) -> Self {
        self.heading = Some(heading);
        self
    }

    /// Lets the value be left out.
    pub const fn optional(mut self) -> Self {
        self.takes = Takes::OptionalValue;
        self
    }

    pub fn has_effect(&self) -> bool {
        !matches!(self.effect, Effect::Notice(_) | Effect::Refused(_))
    }

    /// Every long name, the main one first.
    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.main_name_and_aliases().chain(self.labq_alias)
    }

    /// Whether `prefix` may stand for it. A name that Slurm lacks must be written in full, so that it cannot make one
    /// of Slurm's prefixes ambiguous.
    pub(super) fn is_abbreviated_by(&self, prefix: &str) -> bool {
        !self.is_labq_only
            && self
                .main_name_and_aliases()
                .any(|name| name.starts_with(prefix))
    }

    fn main_name_and_aliases(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.long).chain(self.aliases.iter().copied())
    }

    /// Its line in `--help`: a synopsis such as `-c, --cpus-per-task N`, and the text.
    pub fn help_row(&self) -> (String, String) {
        let mut synopsis = match self.short {
            Some(letter) => format!("-{letter}, --{}", self.long),
            None => format!("--{}", self.long),
        };
        let value = self.placeholder;
        match self.takes {
            Takes::Value => synopsis += &format!(" {value}"),
            Takes::OptionalValue if !value.is_empty() => synopsis += &format!("[={value}]"),
            Takes::OptionalValue | Takes::Nothing => {}
        }
        let text = match self.effect {
            Effect::Notice(why) => format!("Changes nothing: {why}"),
            Effect::Refused(why) => format!("Refused: {why}"),
            Effect::Works(_) | Effect::Label(_) | Effect::Command(_) => self.help.to_string(),
        };
        (synopsis, text)
    }
}
