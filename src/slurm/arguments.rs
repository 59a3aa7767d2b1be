//! The parsed command line of a command other than sbatch, srun and salloc, and the options that such commands share. A
//! refused option is an error before the command runs.

use super::failure::Failure;
use crate::options::{
    Effect, OptionSpec, Origin,
    getopt::{self, Operands, Takes},
    given::{self, GivenOption},
    spec::{no_effect, plain, refused},
};
use std::env;

pub const ONE_CLUSTER: &str = "labq is one cluster";
pub const NOTHING_HIDDEN: &str = "no partition is hidden";

pub const CLUSTERS: OptionSpec = plain("clusters", "NAME", "This cluster's name, or all")
    .short('M')
    .alias(&["cluster"]);
pub const JSON: OptionSpec = plain(
    "json",
    "v0.0.44",
    "Print JSON, in the schema of Slurm 25.11",
)
.optional();
pub const YAML: OptionSpec =
    refused("yaml", "", "use --json, which YAML parsers read too").optional();
pub const HELP: OptionSpec = plain("help", "", "Print the options").alias(&["usage"]);
pub const VERSION: OptionSpec = plain("version", "", "Print the version").short('V');
pub const VERBOSE: OptionSpec =
    no_effect("verbose", "", "errors are always given in full").short('v');

pub struct Arguments {
    on_command_line: Vec<GivenOption>,
    from_variables: Vec<GivenOption>,
    pub operands: Vec<String>,
}

impl Arguments {
    pub fn parse(table: &'static [OptionSpec], words: &[String]) -> Result<Arguments, Failure> {
        let (on_command_line, operands) =
            getopt::parse(table, words, Operands::Anywhere, &Origin::Argument)?;
        for given in &on_command_line {
            if let Effect::Refused(why) = given.option.effect {
                return Err(format!("{given}: {why}").into());
            }
        }
        let mut from_variables =
            given::from_environment(given::declared_variables(table), |name| env::var(name).ok());
        from_variables.retain(|given| !is_switched_off(given));
        Ok(Arguments {
            on_command_line,
            from_variables,
            operands,
        })
    }

    /// The long name of each option that was given.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.on_command_line
            .iter()
            .chain(&self.from_variables)
            .map(|given| given.option.long)
    }

    pub fn has(&self, long: &str) -> bool {
        self.value(long).is_some()
    }

    /// The last value on the command line, or else the variable's.
    pub fn value(&self, long: &str) -> Option<&str> {
        self.on_command_line(long)
            .or_else(|| last(&self.from_variables, long))
    }

    pub fn on_command_line(&self, long: &str) -> Option<&str> {
        last(&self.on_command_line, long)
    }

    /// Every value, joined by commas, for the commands in which a repeated option adds up.
    pub fn joined(&self, long: &str) -> Option<String> {
        let values: Vec<&str> = self
            .on_command_line
            .iter()
            .filter(|given| given.option.long == long)
            .map(|given| given.value.as_str())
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

/// These commands ignore an empty variable, where sbatch takes one for "yes".
fn is_switched_off(variable: &GivenOption) -> bool {
    let is_no = matches!(variable.value.as_str(), "0" | "f" | "F" | "false");
    variable.value.is_empty() || (variable.option.takes == Takes::Nothing && is_no)
}

fn last<'a>(options: &'a [GivenOption], long: &str) -> Option<&'a str> {
    let found = options.iter().rfind(|given| given.option.long == long)?;
    Some(&found.value)
}

/// The items of a comma-separated list.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// Whether `typed` is at least the first `least` letters of `word`, in any case.
pub fn abbreviates(typed: &str, word: &str, least: usize) -> bool {
    typed.len() >= least
        && word
            .get(..typed.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(typed))
}
