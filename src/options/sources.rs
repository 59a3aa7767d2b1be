//! Settings from a command line, from `SBATCH_*` variables, and from the fields of a call.

use super::{
    JobOption, Origin, Setting, TABLE,
    getopt::{self, Operands, Takes},
    values,
};
use crate::model::Refusal;

/// The settings, and the words from the first operand on.
pub fn from_arguments(
    words: &[String],
    origin: &Origin,
) -> Result<(Vec<Setting>, Vec<String>), String> {
    from_arguments_among(TABLE, words, origin)
}

pub(super) fn from_arguments_among(
    options: impl IntoIterator<Item = &'static JobOption>,
    words: &[String],
    origin: &Origin,
) -> Result<(Vec<Setting>, Vec<String>), String> {
    let parsed = getopt::parse(options, words, Operands::EndOptions)?;
    let setting = |(option, value): (_, Option<String>)| Setting {
        option,
        value: value.unwrap_or_default(),
        origin: origin.clone(),
    };
    Ok((
        parsed.options.into_iter().map(setting).collect(),
        parsed.operands,
    ))
}

pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Vec<Setting> {
    let named = TABLE.iter().flat_map(|option| {
        option
            .variables
            .iter()
            .map(move |name| (option, name.to_string()))
    });
    from_named_variables(named, lookup)
}

pub(super) fn from_named_variables(
    named: impl Iterator<Item = (&'static JobOption, String)>,
    lookup: impl Fn(&str) -> Option<String>,
) -> Vec<Setting> {
    let set = named.filter_map(|(option, name)| {
        Some(Setting {
            option,
            value: lookup(&name)?,
            origin: Origin::Variable(name),
        })
    });
    set.filter(|setting| {
        setting.option.takes != Takes::Nothing || values::flag(&setting.value) != Ok(false)
    })
    .collect()
}

/// A query parameter or JSON field: an option's long name, with dashes or underscores.
pub fn from_field(name: &str, value: String) -> Result<Setting, Refusal> {
    let long = name.replace('_', "-");
    let Some(option) = getopt::find_exact(TABLE, &long) else {
        let known = TABLE
            .iter()
            .map(|option| option.long)
            .chain(["name", "script", "env", "args"]);
        let name: String = name.chars().take(64).collect();
        return Err(Refusal::invalid(match getopt::nearest(known, &long) {
            Some(near) => format!(
                "unknown field {name:?}; did you mean {:?}?",
                near.replace('-', "_")
            ),
            None => format!("unknown field {name:?}; `labq submit --help` lists the options"),
        }));
    };
    Ok(Setting {
        option,
        value,
        origin: Origin::Field(name.to_string()),
    })
}
