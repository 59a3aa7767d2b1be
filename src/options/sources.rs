//! Reads job options from a command line, from `SBATCH_*` variables, and from the fields of an API call. `script.rs`
//! reads those in a script.

use super::{
    JobOption, Origin, Setting, TABLE,
    getopt::{self, Operands, Takes},
    given, parts, values,
};
use crate::model::Refusal;

/// The settings, and the words from the first operand on.
pub fn from_arguments(
    words: &[String],
    origin: &Origin,
) -> Result<(Vec<Setting>, Vec<String>), String> {
    parts::read_all(words.to_vec(), origin, |words| {
        getopt::parse(TABLE, words, Operands::EndOptions, origin)
    })
}

pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Vec<Setting> {
    from_named_variables(given::declared_variables(TABLE), lookup)
}

pub(super) fn from_named_variables(
    variables: impl IntoIterator<Item = (&'static JobOption, String)>,
    lookup: impl Fn(&str) -> Option<String>,
) -> Vec<Setting> {
    let is_switched_off = |setting: &Setting| {
        setting.option.takes == Takes::Nothing && values::flag(&setting.value) == Ok(false)
    };
    let mut settings = given::from_environment(variables, lookup);
    settings.retain(|setting| !is_switched_off(setting));
    settings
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
