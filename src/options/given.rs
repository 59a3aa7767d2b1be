//! An option as someone gave it: with its value, and where it was written, so that a message can point there.

use super::spec::OptionSpec;
use std::fmt;

#[derive(Clone)]
pub struct GivenOption<Action: 'static = ()> {
    pub option: &'static OptionSpec<Action>,
    /// Empty if none was given.
    pub value: String,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Of a script, from 1.
    Line(usize),
    Variable(String),
    Argument,
    /// A query parameter, or a field of a JSON body.
    Field(String),
}

impl<Action> fmt::Display for GivenOption<Action> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Line(number) => write!(f, "line {number}: --{}", self.option.long),
            Origin::Variable(name) => write!(f, "{name} (--{})", self.option.long),
            Origin::Argument => write!(f, "--{}", self.option.long),
            Origin::Field(name) => f.write_str(name),
        }
    }
}

/// The options that the variables set. Each option comes with the name of a variable to look up.
pub fn from_environment<Action>(
    variables: impl IntoIterator<Item = (&'static OptionSpec<Action>, String)>,
    lookup: impl Fn(&str) -> Option<String>,
) -> Vec<GivenOption<Action>> {
    let mut given = Vec::new();
    for (option, name) in variables {
        if let Some(value) = lookup(&name) {
            given.push(GivenOption {
                option,
                value,
                origin: Origin::Variable(name),
            });
        }
    }
    given
}

/// Each variable that the options declare, with its option.
pub fn declared_variables<Action>(
    options: &'static [OptionSpec<Action>],
) -> impl Iterator<Item = (&'static OptionSpec<Action>, String)> {
    options.iter().flat_map(|option| {
        option
            .variables
            .iter()
            .map(move |name| (option, name.to_string()))
    })
}
