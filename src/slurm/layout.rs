//! The `-o` and `-O` formats and the `--sort` orders of squeue and sinfo.

use super::arguments::{Arguments, items};
use crate::{model::hostlist, terminal};
use std::{cmp::Reverse, iter};

/// A format cannot make a line take all memory.
const WIDEST: usize = 10_000;
const LONG_FORMAT_WIDTH: usize = 20;

pub enum Value<R> {
    Of(fn(&R) -> String),
    /// For something that labq does not have: what Slurm shows where it is unused.
    Unused(&'static str),
}

impl<R> Value<R> {
    pub fn text(&self, row: &R) -> String {
        match self {
            Value::Of(of) => of(row),
            Value::Unused(text) => text.to_string(),
        }
    }
}

pub struct Field<R> {
    /// For `-o`; a blank if it has none.
    pub letter: char,
    /// For `-O`, separated by blanks.
    names: &'static str,
    title: &'static str,
    value: Value<R>,
    /// For a field whose text does not sort as its meaning does.
    rank: Option<fn(&R) -> i64>,
    overrun: Overrun,
}

/// What Slurm does not cut to fit a column that is aligned to the right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overrun {
    Nothing,
    Values,
    /// With their title, but not a reason in brackets that stands in for one.
    NodeLists,
}

pub const fn field<R>(
    letter: char,
    names: &'static str,
    title: &'static str,
    of: fn(&R) -> String,
) -> Field<R> {
    Field {
        letter,
        names,
        title,
        value: Value::Of(of),
        rank: None,
        overrun: Overrun::Nothing,
    }
}

pub const fn unused<R>(
    letter: char,
    names: &'static str,
    title: &'static str,
    text: &'static str,
) -> Field<R> {
    Field {
        letter,
        names,
        title,
        value: Value::Unused(text),
        rank: None,
        overrun: Overrun::Nothing,
    }
}

impl<R> Field<R> {
    pub const fn ranked(self, rank: fn(&R) -> i64) -> Field<R> {
        Field {
            rank: Some(rank),
            ..self
        }
    }

    pub const fn overrun(self, overrun: Overrun) -> Field<R> {
        Field { overrun, ..self }
    }

    pub fn text(&self, row: &R) -> String {
        self.value.text(row)
    }

    fn sort_key(&self, row: &R) -> (i64, String, Option<u32>) {
        if let Some(rank) = self.rank {
            return (rank(row), String::new(), None);
        }
        let mut text = self.text(row);
        if let Ok(number) = text.parse() {
            return (number, String::new(), None);
        }
        let (stem, number, _) = hostlist::natural_order(&text);
        text.truncate(stem.len());
        (0, text, number)
    }
}

fn by_letter<R>(fields: &[Field<R>], letter: char) -> Option<&Field<R>> {
    fields
        .iter()
        .find(|field| field.letter == letter && letter != ' ')
}

struct Column<R: 'static> {
    /// Without one, the column is only its suffix.
    field: Option<&'static Field<R>>,
    /// 0 is as wide as the text.
    width: usize,
    to_the_right: bool,
    suffix: String,
}

impl<R> Column<R> {
    fn literal(text: &str) -> Column<R> {
        Column {
            field: None,
            width: 0,
            to_the_right: false,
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
            to_the_right: text.starts_with('.'),
            ..Column::literal(rest)
        }
    }
}

/// Reads nothing but digits.
pub fn parse_width(digits: &str) -> usize {
    if digits.is_empty() {
        0
    } else {
        digits.parse().unwrap_or(WIDEST).min(WIDEST)
    }
}

/// Cuts or pads to `width` characters.
pub fn fit(text: &str, width: usize, to_the_right: bool) -> String {
    let mut out = String::new();
    add_fitted(&mut out, text, width, to_the_right);
    out
}

fn add_fitted(out: &mut String, text: &str, width: usize, to_the_right: bool) {
    let text = text
        .char_indices()
        .nth(width)
        .map_or(text, |(end, _)| &text[..end]);
    let padding = iter::repeat_n(' ', width - text.chars().count());
    if to_the_right {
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
    /// The format that the command line gives, or else the one that an option implies, a variable's, or `usual`.
    pub fn choose(
        command: &str,
        fields: &'static [Field<R>],
        arguments: &Arguments,
        implied: Option<&str>,
        usual: &str,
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
                (format, _) => Layout::by_letters(fields, format.unwrap_or(usual)),
            },
        };
        // Slurm goes on, and tools that are written for several of its releases count on that.
        for name in unknown {
            terminal::complain(&format!(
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
            to_the_right,
            suffix,
        } in &self.columns
        {
            let cell = field
                .map(|field| row.map_or_else(|| field.title.to_string(), |row| field.text(row)))
                .unwrap_or_default();
            let overrun = field
                .filter(|_| *to_the_right)
                .map_or(Overrun::Nothing, |field| field.overrun);
            let uncut = match overrun {
                Overrun::Nothing => false,
                Overrun::Values => row.is_some(),
                Overrun::NodeLists => !cell.starts_with('('),
            };
            match (terminal::harmless(&cell), *width) {
                (cell, 0) => out.push_str(&cell),
                (cell, width) if uncut && cell.len() > width => out.push_str(&cell),
                (cell, width) => add_fitted(out, &cell, width, *to_the_right),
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

/// Sorts by letters such as `P,-t`. Rows that tie keep their order.
pub fn sort<R>(rows: &mut [R], fields: &[Field<R>], order: &str) -> Result<(), String> {
    let mut keys = Vec::new();
    for item in items(order) {
        for (at, letter) in item.char_indices().filter(|(_, c)| !matches!(c, '+' | '-')) {
            let wrong = || {
                format!(
                    "--sort: {letter:?} is not a field; use the letters of --format, such as P,-t"
                )
            };
            keys.push((
                by_letter(fields, letter).ok_or_else(wrong)?,
                item[..at].ends_with('-'),
            ));
        }
    }
    // Each sort is stable, so the last one counts most.
    for (field, is_falling) in keys.into_iter().rev() {
        match is_falling {
            true => rows.sort_by_cached_key(|row| Reverse(field.sort_key(row))),
            false => rows.sort_by_cached_key(|row| field.sort_key(row)),
        }
    }
    Ok(())
}
