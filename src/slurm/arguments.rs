//! The command lines of Slurm's commands other than sbatch.

use super::failure::Failure;
use crate::options::getopt::{self, Flag, Operands, Takes};
use std::env;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Works,
    /// What it asks for is always so here.
    Moot,
    Refused,
}

pub struct Switch {
    pub long: &'static str,
    short: Option<char>,
    aliases: &'static [&'static str],
    placeholder: &'static str,
    takes: Takes,
    /// Sets it, unless the command line does.
    variable: Option<&'static str>,
    help: &'static str,
    kind: Kind,
}

/// An empty placeholder makes a flag.
pub const fn switch(long: &'static str, placeholder: &'static str, help: &'static str) -> Switch {
    let takes = if placeholder.is_empty() {
        Takes::Nothing
    } else {
        Takes::Value
    };
    Switch {
        long,
        short: None,
        aliases: &[],
        placeholder,
        takes,
        variable: None,
        help,
        kind: Kind::Works,
    }
}

pub const fn moot(long: &'static str, why: &'static str) -> Switch {
    Switch {
        kind: Kind::Moot,
        ..switch(long, "", why)
    }
}

pub const fn refused(long: &'static str, placeholder: &'static str, why: &'static str) -> Switch {
    Switch {
        kind: Kind::Refused,
        ..switch(long, placeholder, why)
    }
}

pub const ONE_CLUSTER: &str = "labq is one cluster";
pub const NOTHING_HIDDEN: &str = "no partition is hidden";
pub const OWN_JSON: &str = "labq's JSON is not Slurm's; use labq's own commands with --json";

pub const CLUSTERS: Switch = switch("clusters", "NAME", "This cluster's name, or all")
    .short('M')
    .alias(&["cluster"]);
pub const HELP: Switch = switch("help", "", "Print the options").alias(&["usage"]);
pub const VERSION: Switch = switch("version", "", "Print the version").short('V');
pub const VERBOSE: Switch = moot("verbose", "errors are always given in full").short('v');

impl Switch {
    pub const fn short(self, letter: char) -> Switch {
        Switch {
            short: Some(letter),
            ..self
        }
    }

    pub const fn alias(self, aliases: &'static [&'static str]) -> Switch {
        Switch { aliases, ..self }
    }

    pub const fn env(self, variable: &'static str) -> Switch {
        Switch {
            variable: Some(variable),
            ..self
        }
    }

    pub const fn optional(self) -> Switch {
        Switch {
            takes: Takes::OptionalValue,
            ..self
        }
    }

    pub fn help_row(&self) -> (String, String) {
        let help = match self.kind {
            Kind::Works => self.help.to_string(),
            Kind::Moot => format!("Changes nothing: {}", self.help),
            Kind::Refused => format!("Refused: {}", self.help),
        };
        (self.synopsis(), help)
    }
}

impl Flag for Switch {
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
}

pub struct Arguments {
    given: Vec<(&'static str, String)>,
    from_variables: Vec<(&'static str, String)>,
    pub operands: Vec<String>,
}

impl Arguments {
    pub fn parse(table: &'static [Switch], words: &[String]) -> Result<Arguments, Failure> {
        let parsed = getopt::parse(table, words, Operands::Anywhere)?;
        if let Some((switch, _)) = parsed
            .options
            .iter()
            .find(|(switch, _)| switch.kind == Kind::Refused)
        {
            return Err(format!("--{}: {}", switch.long, switch.help).into());
        }
        let is_off = |switch: &Switch, value: &str| {
            value.is_empty()
                || switch.takes == Takes::Nothing && matches!(value, "0" | "f" | "F" | "false")
        };
        let from_variable = |switch: &Switch| {
            Some((
                switch.long,
                env::var(switch.variable?)
                    .ok()
                    .filter(|value| !is_off(switch, value))?,
            ))
        };
        Ok(Arguments {
            given: parsed
                .options
                .into_iter()
                .map(|(switch, value)| (switch.long, value.unwrap_or_default()))
                .collect(),
            from_variables: table.iter().filter_map(from_variable).collect(),
            operands: parsed.operands,
        })
    }

    pub fn has(&self, long: &str) -> bool {
        self.value(long).is_some()
    }

    /// The last one given.
    pub fn value(&self, long: &str) -> Option<&str> {
        self.on_command_line(long)
            .or_else(|| last(&self.from_variables, long))
    }

    pub fn on_command_line(&self, long: &str) -> Option<&str> {
        last(&self.given, long)
    }

    /// Every value, joined by commas, for the commands in which a repeated option adds up.
    pub fn joined(&self, long: &str) -> Option<String> {
        let values: Vec<&str> = self
            .given
            .iter()
            .filter(|(name, _)| *name == long)
            .map(|(_, v)| v.as_str())
            .collect();
        (!values.is_empty()).then(|| values.join(","))
    }

    /// Whether the list that an option gives has this item, or the option is absent.
    pub fn admits(&self, long: &str, item: &str) -> bool {
        self.value(long)
            .is_none_or(|list| items(list).any(|wanted| wanted.eq_ignore_ascii_case(item)))
    }

    pub fn refuse_operands(&self) -> Result<(), Failure> {
        match self.operands.first() {
            Some(word) => {
                Err(format!("{word:?} is not an option; --help lists the options").into())
            }
            None => Ok(()),
        }
    }
}

fn last<'a>(values: &'a [(&'static str, String)], long: &str) -> Option<&'a str> {
    values
        .iter()
        .rev()
        .find(|(name, _)| *name == long)
        .map(|(_, value)| value.as_str())
}

pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
