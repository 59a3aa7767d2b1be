//! Heterogeneous jobs: options in several parts, each with resources of its own.
//!
//! `#SBATCH hetjob`, a lone `:` on a command line and `--hetjob` all become the same setting, which stands between parts.

use super::{
    Origin, Setting, TABLE,
    earlier_parts::{SEPARATOR, too_many},
    getopt,
};

pub use super::earlier_parts::MAX_PARTS;

pub fn separator(origin: &Origin) -> Option<Setting> {
    Some(Setting {
        option: getopt::find_exact(TABLE, SEPARATOR)?,
        value: String::new(),
        origin: origin.clone(),
    })
}

pub fn is_separator(setting: &Setting) -> bool {
    setting.option.long == SEPARATOR
}

/// Reads parts for as long as a `:` follows their options. Returns the settings, and the operands.
pub(super) fn read_all(
    mut words: Vec<String>,
    origin: &Origin,
    read_part: impl Fn(&[String]) -> Result<(Vec<Setting>, Vec<String>), String>,
) -> Result<(Vec<Setting>, Vec<String>), String> {
    let mut settings = Vec::new();
    for _ in 0..MAX_PARTS {
        let (of_part, operands) = read_part(&words)?;
        settings.extend(of_part);
        let is_next = |word: &String| [":", SEPARATOR, "packjob"].contains(&word.as_str());
        let is_line = matches!(origin, Origin::Line(_));
        match operands.split_first() {
            Some((word, rest)) if word == ":" || (is_line && is_next(word)) => {
                words = rest.to_vec()
            }
            _ => return Ok((settings, operands)),
        }
        settings.extend(separator(origin));
    }
    Err(too_many())
}

/// Lays sources over each other part by part. `for_all` goes into each part, after the script's.
pub fn merge(script: &[Setting], for_all: &[Setting], given: &[Setting]) -> Vec<Setting> {
    let [mut script, mut given] = [script, given].map(|settings| settings.split(is_separator));
    let mut merged = Vec::new();
    for number in 0.. {
        let (from_script, from_given) = (script.next(), given.next());
        if from_script.is_none() && from_given.is_none() {
            break;
        }
        merged.extend(separator(&Origin::Argument).filter(|_| number > 0));
        merged.extend(
            [
                from_script.unwrap_or_default(),
                for_all,
                from_given.unwrap_or_default(),
            ]
            .concat(),
        );
    }
    merged
}
