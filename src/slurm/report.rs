//! Prints the tables of sacct, sstat, sacctmgr and sshare: `--format` with `%WIDTH`, a ruled header, and the parsable
//! forms.

use super::{
    arguments::{Arguments, abbreviates, items},
    field::Value,
    layout,
};
use crate::{
    options::{OptionSpec, spec::plain},
    terminal,
};

pub const NO_HEADER: OptionSpec = plain("noheader", "", "No header").short('n');
pub const PARSABLE: OptionSpec = plain("parsable", "", "End each field with |").short('p');
pub const PARSABLE2: OptionSpec = plain("parsable2", "", "Put | between the fields").short('P');
pub const HELP_FORMAT: OptionSpec = plain("helpformat", "", "List the fields").short('e');

pub struct Column<R> {
    name: &'static str,
    title: &'static str,
    /// Negative to align to the left.
    width: i32,
    value: Value<R>,
}

pub const fn column<R>(name: &'static str, width: i32, of: fn(&R) -> String) -> Column<R> {
    Column {
        name,
        title: name,
        width,
        value: Value::Of(of),
    }
}

pub const fn fixed<R>(name: &'static str, width: i32, text: &'static str) -> Column<R> {
    Column {
        name,
        title: name,
        width,
        value: Value::Unused(text),
    }
}

/// For something that labq does not have or does not measure.
pub const fn blank<R>(name: &'static str, width: i32) -> Column<R> {
    fixed(name, width, "")
}

impl<R> Column<R> {
    pub const fn titled(self, title: &'static str) -> Column<R> {
        Column { title, ..self }
    }
}

pub fn print_names<R>(columns: &[Column<R>]) {
    let line = |four: &[Column<R>]| {
        four.iter()
            .map(|column| format!("{:<20}", column.name))
            .collect::<String>()
    };
    for four in columns.chunks(4) {
        terminal::println(line(four).trim_end());
    }
}

pub struct Report<R: 'static> {
    columns: Vec<(&'static Column<R>, i32)>,
    header: bool,
    /// The delimiter of a parsable form, and whether it also ends the line.
    parsable: Option<(String, bool)>,
}

impl<R> Report<R> {
    /// A name may be cut short, and then means the first column that begins so.
    pub fn new(
        known: &'static [Column<R>],
        format: &str,
        arguments: &Arguments,
    ) -> Result<Report<R>, String> {
        let mut columns = Vec::new();
        for item in items(format) {
            let (name, width) = item.split_once('%').unwrap_or((item, ""));
            let begins = |column: &&Column<R>| abbreviates(name, column.name, 1);
            let exact = known
                .iter()
                .find(|column| column.name.eq_ignore_ascii_case(name));
            let found: Vec<_> = match exact.or_else(|| known.iter().find(begins)) {
                _ if name.eq_ignore_ascii_case("all") => known.iter().collect(),
                Some(column) => vec![column],
                None => {
                    return Err(format!(
                        "Invalid field requested: {name:?}; {}",
                        suggestion(known, name)
                    ));
                }
            };
            let digits: String = width
                .trim_start_matches('-')
                .chars()
                .take_while(char::is_ascii_digit)
                .collect();
            let width =
                layout::parse_width(&digits) as i32 * if width.starts_with('-') { -1 } else { 1 };
            columns.extend(
                found
                    .into_iter()
                    .map(|column| (column, if width == 0 { column.width } else { width })),
            );
        }
        let delimiter = arguments.value("delimiter").unwrap_or("|").to_string();
        let parsable = arguments.has("parsable") || arguments.has("parsable2");
        let parsable = parsable.then(|| (delimiter, !arguments.has("parsable2")));
        Ok(Report {
            columns,
            header: !arguments.has("noheader"),
            parsable,
        })
    }

    pub fn cells(&self, row: &R) -> Vec<String> {
        self.columns
            .iter()
            .map(|(column, _)| column.value.text(row))
            .collect()
    }

    fn line(&self, cells: impl Iterator<Item = String>) -> String {
        let cells = cells.map(|cell| terminal::sanitize(&cell).into_owned());
        match &self.parsable {
            Some((delimiter, ends)) => {
                cells.collect::<Vec<_>>().join(delimiter) + if *ends { delimiter } else { "" }
            }
            None => cells
                .zip(&self.columns)
                .map(|(cell, (_, width))| padded(&cell, *width))
                .collect(),
        }
    }

    pub fn print(&self, rows: impl Iterator<Item = Vec<String>>) {
        let mut lines = Vec::new();
        if self.header {
            let widths = || {
                self.columns
                    .iter()
                    .map(|(column, width)| (column.title, width.unsigned_abs() as usize))
            };
            let cut = |(title, width): (&str, usize)| match self.parsable {
                Some(_) => title.to_string(),
                None => format!("{title:.width$}"),
            };
            lines.push(self.line(widths().map(cut)));
            if self.parsable.is_none() {
                lines.push(self.line(widths().map(|(_, width)| "-".repeat(width))));
            }
        }
        lines.extend(rows.map(|cells| self.line(cells.into_iter())));
        terminal::write(
            lines
                .into_iter()
                .map(|line| line + "\n")
                .collect::<String>()
                .as_bytes(),
        );
    }

    /// Clients check an account against these lists and accept any if there is no line, which a blank one would spoil.
    pub fn print_unless_blank(&self, rows: &[R]) {
        self.print(
            rows.iter()
                .map(|row| self.cells(row))
                .filter(|cells| cells.iter().any(|cell| !cell.is_empty())),
        );
    }
}

fn suggestion<R>(known: &[Column<R>], typed: &str) -> String {
    match crate::options::getopt::nearest(known.iter().map(|column| column.name), typed) {
        Some(name) => format!("did you mean {name}?"),
        None => "the format ALL shows every field".to_string(),
    }
}

/// A text that does not fit ends in a plus.
fn padded(text: &str, signed_width: i32) -> String {
    let width = signed_width.unsigned_abs() as usize;
    if text.chars().count() > width {
        format!("{text:.0$}+ ", width.saturating_sub(1))
    } else {
        layout::fit(text, width, signed_width > 0) + " "
    }
}
