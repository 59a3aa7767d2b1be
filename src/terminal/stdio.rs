//! Writes to standard output and standard error, and asks on standard input. Unlike `println!`, nothing here panics
//! when the reader has gone.

use super::text::{columns, list, sanitize};
use std::io::{self, IsTerminal, Write};

/// Writes to standard output. When the reader has gone, as `head` does, the program ends as SIGPIPE would end it.
pub fn write(bytes: &[u8]) {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            std::process::exit(128 + libc::SIGPIPE)
        }
        Err(error) => {
            eprintln(&format!("cannot write the output: {error}"));
            std::process::exit(1);
        }
    }
}

/// Writes text and a line break to standard output.
pub fn println(text: &str) {
    write(format!("{text}\n").as_bytes());
}

/// Writes lines to standard error, with control characters escaped.
pub fn eprintln(text: &str) {
    let lines: String = text
        .lines()
        .map(|line| format!("{}\n", sanitize(line)))
        .collect();
    _ = io::stderr().write_all(lines.as_bytes());
}

/// One line of standard input, unless it is blank. Only a person at a terminal is shown the question.
pub fn prompt(question: &str) -> io::Result<Option<String>> {
    if io::stdin().is_terminal() {
        eprintln(question);
    }
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(Some(line.trim().to_string()).filter(|line| !line.is_empty()))
}

pub fn print_notices(notices: &[String]) {
    for notice in notices.iter() {
        eprintln(&format!("labq: note: {notice}"));
    }
}

pub fn print_json(value: &impl serde::Serialize) {
    println(&serde_json::to_string_pretty(value).unwrap_or_default());
}

pub fn print_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<Vec<String>> = [header.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(Vec::from)
        .collect();
    write(columns(&rows).as_bytes());
}

/// Each section is a heading, and the synopsis and text of each option under it.
pub fn print_help<'a>(
    usage: &str,
    sections: impl IntoIterator<Item = (&'a str, Vec<(String, String)>)>,
) {
    let mut text = usage.to_string();
    for (heading, options) in sections {
        text += &list(&format!("\n\n{heading}:"), options);
    }
    println(&text);
}

/// Prints a script or the like: unchanged to a file or a pipe, and with control characters escaped to a terminal.
pub fn print_document(bytes: &[u8]) {
    if !io::stdout().is_terminal() {
        return write(bytes);
    }
    for line in String::from_utf8_lossy(bytes).lines() {
        println(
            &line
                .split('\t')
                .map(sanitize)
                .collect::<Vec<_>>()
                .join("\t"),
        );
    }
}
