//! Parses the `-o` and `-O` formats of squeue, sinfo and sprio, and prints rows in them. Cells are padded and cut as
//! Slurm does it.

use super::{
    arguments::Arguments,
    field::{Field, Overrun, by_letter},
};
use crate::terminal;
use std::iter;

/// A format cannot make a line take all memory.
const MAX_WIDTH: usize = 10_000;
const LONG_FORMAT_WIDTH: usize = 20;

struct Column<R: 'static> {
    /// Without one, the column is only its suffix.
    field: Option<&'static Field<R>>,
    /// 0 is as wide as the text.
    width: usize,
    right_aligned: bool,
    suffix: String,
}

impl<R> Column<R> {
    fn literal(text: &str) -> Column<R> {
        Column {
            field: None,
            width: 0,
            right_aligned: false,
            suffix: text.to_string(),
        }
    }

    /// Reads `[.][WIDTH]`, and keeps the rest as the suffix.
    fn sized(text: &str) -> Column<R> {
        let digits = text.strip_prefix('.').unwrap_or(text);
        let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        let width = parse_width(&digits[..digits.len() - rest.len()]);
        Column {
            width,
            right_aligned: text.starts_with('.'),
            ..Column::literal(rest)
        }
    }
}

/// Reads nothing but digits.
pub fn parse_width(digits: &str) -> usize {
    if digits.is_empty() {
        0
    } else {
        digits.parse().unwrap_or(MAX_WIDTH).min(MAX_WIDTH)
    }
}

/// Cuts or pads to `width` characters.
pub fn fit(text: &str, width: usize, right_aligned: bool) -> String {
    let mut out = String::new();
    add_fitted(&mut out, text, width, right_aligned);
    out
}

fn add_fitted(out: &mut String, text: &str, width: usize, right_aligned: bool) {
    let text = text
        .char_indices()
        .nth(width)
        .map_or(text, |(end, _)| &text[..end]);
    let padding = iter::repeat_n(' ', width - text.chars().count());
    if right_aligned {
        out.extend(padding);
        out.push_str(text);
    } else {
        out.push_str(text);
        out.extend(padding);
    }
}

pub struct Layout<R: 'static> {
    columns: Vec<Column<R>>,
}

impl<R> Layout<R> {
    /// The format that the command line gives, or else the one that an option implies, a variable's, or `default`.
    pub fn choose(
        command: &str,
        fields: &'static [Field<R>],
        arguments: &Arguments,
        implied: Option<&str>,
        default: &str,
    ) -> Result<Layout<R>, String> {
        let (layout, unknown) = match (
            arguments.on_command_line("format"),
            arguments.on_command_line("Format"),
        ) {
            (Some(_), Some(_)) => {
                return Err("-O (--Format) is incompatible with -o (--format); keep one".into());
            }
            (Some(format), None) => Layout::by_letters(fields, format),
            (None, Some(format)) => Layout::by_names(fields, format),
            (None, None) => match (
                implied.or(arguments.value("format")),
                arguments.value("Format"),
            ) {
                (None, Some(format)) => Layout::by_names(fields, format),
                (format, _) => Layout::by_letters(fields, format.unwrap_or(default)),
            },
        };
        // Slurm goes on, and tools that are written for several of its releases count on that.
        for name in unknown {
            terminal::eprintln(&format!(
                "{command}: error: Invalid job format specification: {name}"
            ));
        }
        Ok(layout)
    }

    fn by_letters(fields: &'static [Field<R>], format: &str) -> (Layout<R>, Vec<String>) {
        if format.eq_ignore_ascii_case("%all") {
            return (Layout::everything(fields), Vec::new());
        }
        let (prefix, rest) = format.split_once('%').unwrap_or((format, ""));
        let mut columns = vec![Column::literal(prefix)];
        let mut unknown = Vec::new();
        for part in rest.split('%').filter(|part| !part.is_empty()) {
            let column = Column::sized(part);
            let mut after = column.suffix.chars();
            let letter = after.next().unwrap_or(' ');
            columns.push(match by_letter(fields, letter) {
                Some(field) => Column {
                    field: Some(field),
                    suffix: after.collect(),
                    ..column
                },
                None => {
                    unknown.push(letter.to_string());
                    Column::literal(&format!("%{part}"))
                }
            });
        }
        (Layout { columns }, unknown)
    }

    fn by_names(fields: &'static [Field<R>], format: &str) -> (Layout<R>, Vec<String>) {
        if format.eq_ignore_ascii_case("all") {
            return (Layout::everything(fields), Vec::new());
        }
        let mut columns = Vec::new();
        let mut unknown = Vec::new();
        for part in format.split(',').filter(|part| !part.is_empty()) {
            let (name, column) = match part.split_once(':') {
                Some((name, size)) => (name, Column::sized(size)),
                None => (
                    part,
                    Column {
                        width: LONG_FORMAT_WIDTH,
                        ..Column::literal("")
                    },
                ),
            };
            let is_named = |known: &str| known.eq_ignore_ascii_case(name.trim());
            match fields
                .iter()
                .find(|field| field.names.split_whitespace().any(is_named))
            {
                Some(field) => columns.push(Column {
                    field: Some(field),
                    ..column
                }),
                None => unknown.push(name.to_string()),
            }
        }
        (Layout { columns }, unknown)
    }

    fn everything(fields: &'static [Field<R>]) -> Layout<R> {
        let lettered = ('a'..='z')
            .chain('A'..='Z')
            .filter_map(|letter| by_letter(fields, letter));
        let mut columns: Vec<_> = lettered
            .map(|field| Column {
                field: Some(field),
                ..Column::literal("|")
            })
            .collect();
        if let Some(column) = columns.last_mut() {
            column.suffix.clear();
        }
        Layout { columns }
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field<R>> {
        self.columns.iter().filter_map(|column| column.field)
    }

    /// Without a row, the header.
    fn add_line(&self, out: &mut String, row: Option<&R>) {
        for Column {
            field,
            width,
            right_aligned,
            suffix,
        } in &self.columns
        {
            let cell = field
                .map(|field| row.map_or_else(|| field.title.to_string(), |row| field.text(row)))
                .unwrap_or_default();
            let overrun = match field {
                Some(field) if *right_aligned => field.overrun,
                _ => Overrun::Nothing,
            };
            let uncut = match overrun {
                Overrun::Nothing => false,
                Overrun::Values => row.is_some(),
                Overrun::NodeLists => !cell.starts_with('('),
            };
            match (terminal::sanitize(&cell), *width) {
                (cell, 0) => out.push_str(&cell),
                (cell, width) if uncut && cell.len() > width => out.push_str(&cell),
                (cell, width) => add_fitted(out, &cell, width, *right_aligned),
            }
            out.push_str(suffix);
        }
        out.push('\n');
    }

    pub fn print(&self, arguments: &Arguments, rows: &[R]) {
        let mut out = String::new();
        if !arguments.has("noheader") {
            self.add_line(&mut out, None);
        }
        for row in rows.iter() {
            self.add_line(&mut out, Some(row));
        }
        terminal::write(out.as_bytes());
    }
}
