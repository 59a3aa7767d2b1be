//! Makes text for a terminal: aligned columns, shortened texts and local times. Control characters in a cell are
//! escaped, so a job's name cannot take over the reader's terminal.

use crate::model::Time;
use std::{borrow::Cow, fmt::Display};
use unicode_width::UnicodeWidthStr;

/// Escapes the characters that would control the terminal or reorder the line. Use it for all text from other people.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_unsafe(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Rows in aligned columns, as lines.
pub fn columns(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| Some(sanitize(row.get(column)?).width()))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(width)
        .collect();
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            let cell = sanitize(cell);
            line += &cell;
            line += &" ".repeat(width + 2 - cell.width());
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}

/// A heading, and below it names and their texts in two indented columns.
pub fn list<Name: Display>(
    heading: &str,
    rows: impl IntoIterator<Item = (Name, String)>,
) -> String {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|(name, text)| vec![format!("  {name}"), text])
        .collect();
    format!("{heading}\n{}", columns(&rows).trim_end())
}

/// At most `most` characters, with an ellipsis if some are left out.
pub fn truncate(text: &str, most: usize) -> String {
    if text.chars().count() > most {
        format!("{text:.0$}…", most - 1)
    } else {
        text.to_string()
    }
}

pub fn local_time(time: Time) -> String {
    time.in_zone(&jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}
