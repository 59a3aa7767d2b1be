//! Writing for a terminal: safe text, columns and times.

mod format;
pub mod inventory;
mod raw;

pub use format::{Format, Outcome};
pub use raw::{RawMode, window};

use crate::model::Time;
use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, IsTerminal, Write},
};
use unicode_width::UnicodeWidthStr;

/// Writes to standard output. When the reader has gone, as `head` does, the program ends as SIGPIPE would end it.
pub fn write(bytes: &[u8]) {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            std::process::exit(128 + libc::SIGPIPE)
        }
        Err(error) => {
            complain(&format!("cannot write the output: {error}"));
            std::process::exit(1);
        }
    }
}

/// Writes text and a line break to standard output.
pub fn say(text: &str) {
    write(format!("{text}\n").as_bytes());
}

/// Writes lines to standard error.
pub fn complain(text: &str) {
    _ = io::stderr().write_all(
        text.lines()
            .map(|line| format!("{}\n", harmless(line)))
            .collect::<String>()
            .as_bytes(),
    );
}

/// One line of standard input, unless it is blank. Only a person at a terminal is shown the question.
pub fn ask(question: &str) -> io::Result<Option<String>> {
    if io::stdin().is_terminal() {
        complain(question);
    }
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(Some(line.trim().to_string()).filter(|line| !line.is_empty()))
}

pub fn print_notices(notices: &[String]) {
    for notice in notices.iter() {
        complain(&format!("labq: note: {notice}"));
    }
}

pub fn say_json(value: &impl serde::Serialize) {
    say(&serde_json::to_string_pretty(value).unwrap_or_default());
}

/// Someone else's text, with what would steer the terminal or reorder the line spelt out.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if steers(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect::<String>()
        .into()
}

/// Rows in aligned columns, as lines.
pub fn columns(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| Some(harmless(row.get(column)?).width()))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(width)
        .collect();
    let pad = |(cell, width): (&String, &usize)| {
        format!(
            "{}{}",
            harmless(cell),
            " ".repeat(width + 2 - harmless(cell).width())
        )
    };
    rows.iter()
        .map(|row| {
            format!(
                "{}\n",
                row.iter()
                    .zip(&widths)
                    .map(pad)
                    .collect::<String>()
                    .trim_end()
            )
        })
        .collect()
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<Vec<String>> = [header.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(Vec::from)
        .collect();
    write(columns(&rows).as_bytes());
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

/// Each option is its synopsis and its help.
pub fn print_help(usage: &str, options: impl IntoIterator<Item = (String, String)>) {
    say(&list(&format!("{usage}\n\nOptions:"), options));
}

/// At most `most` characters, with an ellipsis if some are left out.
pub fn shortened(text: &str, most: usize) -> String {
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
