//! Sorts job options under headings, for `--help` and the manual pages.

use super::{JobOption, TABLE};
use std::ptr;

/// A heading, and the synopsis and text of each option under it.
pub type HelpSection = (&'static str, Vec<(String, String)>);

/// The heading of the options that are not in `TABLE`, because only one command has them.
pub const OWN_OPTIONS: &str = "Options";

pub fn heading_of(option: &JobOption) -> &'static str {
    let position = TABLE.iter().position(|row| ptr::eq(row, option));
    position
        .and_then(|at| TABLE[..=at].iter().rev().find_map(|row| row.heading))
        .unwrap_or(OWN_OPTIONS)
}

/// Leaves out the options that have no effect, which are too many for the help of a command that submits jobs.
pub fn help_sections(options: impl IntoIterator<Item = &'static JobOption>) -> Vec<HelpSection> {
    let mut sections: Vec<HelpSection> = Vec::new();
    for option in options.into_iter().filter(|option| option.has_effect()) {
        let heading = heading_of(option);
        match sections.last_mut() {
            Some((last, rows)) if *last == heading => rows.push(option.help_row()),
            _ => sections.push((heading, vec![option.help_row()])),
        }
    }
    sections
}
