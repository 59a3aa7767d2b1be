//! The parser for every command line that follows Slurm's. It has the grammar of getopt_long: unique prefixes, `-N2`,
//! `-N 2`, `--opt=value`, `--opt value`, and joined short options.

pub use super::spec::Takes;

use super::{
    given::{GivenOption, Origin},
    spec::OptionSpec,
};
use lexopt::Arg;
use std::ffi::OsString;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operands {
    /// The first word that is no option ends the options: the rest belongs to a script or command.
    EndOptions,
    Anywhere,
}

/// Returns the options in the order in which they were given, and the operands.
pub fn parse<Action>(
    table: impl IntoIterator<Item = &'static OptionSpec<Action>>,
    words: &[String],
    mode: Operands,
    origin: &Origin,
) -> Result<(Vec<GivenOption<Action>>, Vec<String>), String> {
    let table = Vec::from_iter(table);
    let mut parser = lexopt::Parser::from_args(words);
    parser.set_short_equals(false);
    let text = |word: OsString| word.to_string_lossy().into_owned();
    let mut given = Vec::new();
    let mut operands = Vec::new();
    while let Some(arg) = parser.next().map_err(|error| error.to_string())? {
        let option = match arg {
            Arg::Long(name) => find_long(&table, name)?,
            Arg::Short(letter) => find_short(&table, letter)?,
            Arg::Value(word) => {
                operands.push(refuse_pasted_dash(text(word))?);
                if mode == Operands::EndOptions {
                    let rest = parser.raw_args().map_err(|error| error.to_string())?;
                    operands.extend(rest.map(text));
                }
                continue;
            }
        };
        let value = match option.takes {
            Takes::Nothing => OsString::new(),
            Takes::Value => parser
                .value()
                .map_err(|_| format!("option '--{}' needs a value", option.long))?,
            Takes::OptionalValue => parser.optional_value().unwrap_or_default(),
        };
        given.push(GivenOption {
            option,
            value: text(value),
            origin: origin.clone(),
        });
    }
    Ok((given, operands))
}

fn is_unicode_dash(c: char) -> bool {
    matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}')
}

fn refuse_pasted_dash(word: String) -> Result<String, String> {
    match word
        .trim_start_matches('-')
        .chars()
        .next()
        .filter(|&c| is_unicode_dash(c))
    {
        Some(dash) => Err(format!(
            "{word:?} has a Unicode dash (U+{:04X}); retype it with plain hyphens",
            dash as u32
        )),
        None => Ok(word),
    }
}

pub fn find_exact<'t, Action>(
    table: impl IntoIterator<Item = &'t OptionSpec<Action>>,
    name: &str,
) -> Option<&'t OptionSpec<Action>> {
    table
        .into_iter()
        .find(|option| option.names().any(|known| known == name))
}

fn find_short<'t, Action>(
    table: &[&'t OptionSpec<Action>],
    letter: char,
) -> Result<&'t OptionSpec<Action>, String> {
    let found = table.iter().find(|option| option.short == Some(letter));
    found
        .copied()
        .ok_or_else(|| format!("invalid option -- '{letter}'; --help lists the options"))
}

fn find_long<'t, Action>(
    table: &[&'t OptionSpec<Action>],
    name: &str,
) -> Result<&'t OptionSpec<Action>, String> {
    if name.contains(is_unicode_dash) {
        return Err(format!(
            "\"--{name}\" has a Unicode dash; retype it with plain hyphens"
        ));
    }
    let all = || table.iter().copied();
    if let Some(option) = find_exact(all(), name) {
        return Ok(option);
    }
    let candidates: Vec<_> = all()
        .filter(|option| option.is_abbreviated_by(name))
        .collect();
    match candidates[..] {
        [option] => Ok(option),
        [] => Err(match nearest(all().flat_map(OptionSpec::names), name) {
            Some(known) => format!("unrecognized option '--{name}'; did you mean --{known}?"),
            None => format!("unrecognized option '--{name}'; --help lists the options"),
        }),
        _ => {
            let full: Vec<String> = candidates
                .iter()
                .map(|option| format!("--{}", option.long))
                .collect();
            Err(format!(
                "option '--{name}' is ambiguous; write one of {}",
                full.join(", ")
            ))
        }
    }
}

/// The known name that `typed` most likely meant.
pub fn nearest<'a>(known: impl Iterator<Item = &'a str>, typed: &str) -> Option<&'a str> {
    let typed: String = typed.chars().take(64).collect();
    let scored = known
        .map(|name| (strsim::jaro_winkler(name, &typed), name))
        .filter(|(score, _)| *score > 0.82);
    scored
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| name)
}
