//! Reads a job script: its text as it will run, its interpreter, and its `#SBATCH` and `#LABQ` lines. A directive that
//! is ignored, such as one below the first command, draws a notice.

use super::{Origin, Setting, from_arguments};
use crate::model::{Code, Refusal, limits};

const MARKERS: [&str; 2] = ["#SBATCH", "#LABQ"];

/// Undoes what editors add (a byte-order mark, CR at line ends), and refuses what cannot be a script.
pub fn clean(bytes: &[u8]) -> Result<Vec<u8>, Refusal> {
    if bytes.len() > limits::SCRIPT_BYTES {
        let most = limits::SCRIPT_BYTES >> 20;
        return Err(Code::TooLarge.because(format!(
            "script: it is over {most} MiB; keep data in a file of its own"
        )));
    }
    let refuse = |why: &str| Err(Refusal::invalid(format!("script: {why}")));
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 1..=127, 0, ..] | [1..=127, 0, _, 0, ..] => {
            refuse("line 1: the file is saved as UTF-16; save it as UTF-8")
        }
        _ if bytes.contains(&0) => refuse(
            "it has NUL bytes, so it is not a text file; to run a program, use --wrap ./program",
        ),
        _ if bytes.trim_ascii().is_empty() => {
            refuse("it is empty; give a script, or a command with --wrap")
        }
        _ if !bytes.contains(&b'\n') => Ok(bytes
            .iter()
            .map(|&b| if b == b'\r' { b'\n' } else { b })
            .collect()),
        _ => {
            let lines = bytes
                .split(|&b| b == b'\n')
                .map(|line| line.strip_suffix(b"\r").unwrap_or(line));
            Ok(lines.collect::<Vec<_>>().join(&b'\n'))
        }
    }
}

/// What `curl -d @file` makes of a script, by removing its line breaks.
pub fn is_flattened(script: &[u8]) -> bool {
    script.starts_with(b"#") && !script.contains(&b'\n')
}

pub fn wrapping(command: &str) -> Vec<u8> {
    format!("#!/bin/sh\n{command}\n").into_bytes()
}

fn is_command(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

/// The program that runs the script, with its argument if it has one. Comments may stand above the `#!` line.
pub fn interpreter(script: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(script);
    let line = shebang(&text).unwrap_or("/bin/bash");
    match line.split_once([' ', '\t']) {
        Some((program, argument)) => vec![program.to_string(), argument.trim().to_string()],
        None => vec![line.to_string()],
    }
}

/// What follows the script's `#!`.
pub fn shebang(script: &str) -> Option<&str> {
    let mut header = script
        .lines()
        .take_while(|line| !is_command(line))
        .enumerate();
    // Below line 1, "#!" also begins banner comments, so only a path counts there.
    header.find_map(|(at, line)| {
        Some(line.trim().strip_prefix("#!")?.trim())
            .filter(|rest| rest.starts_with('/') || (at == 0 && !rest.is_empty()))
    })
}

#[derive(Default)]
pub struct Directives {
    pub settings: Vec<Setting>,
    pub notices: Vec<String>,
}

pub fn directives(script: &[u8]) -> Result<Directives, Refusal> {
    let mut found = Directives::default();
    let mut first_command = None;

    for (number, line) in (1..).zip(String::from_utf8_lossy(script).lines()) {
        let directive = |line: &str| {
            let rest = MARKERS
                .iter()
                .find_map(|marker| line.strip_prefix(marker))?;
            (!rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')).then(|| rest.to_string())
        };
        let ignored = match (directive(line), first_command) {
            (Some(rest), None) => {
                let settings = read_line(&rest, number)
                    .map_err(|why| Refusal::invalid(format!("line {number}: {why}")));
                found.settings.extend(settings?);
                super::draft::check_count(found.settings.len())?;
                continue;
            }
            (Some(_), Some(command)) => {
                format!("it is below the first command (line {command}); move it above")
            }
            (None, None) if directive(line.trim_start()).is_some() => {
                "it is indented; start it in column 1".to_string()
            }
            (None, None) if line.starts_with("#PBS ") || line.starts_with("#BSUB ") => {
                "write it as #SBATCH".to_string()
            }
            (None, None) if let Some(marker) = misspelt_marker(line) => {
                format!("spell it {marker}")
            }
            (None, _) => {
                if first_command.is_none() && is_command(line) {
                    first_command = Some(number);
                }
                continue;
            }
        };
        // One notice is enough, however many lines are ignored.
        if found.notices.is_empty() {
            found.notices.push(format!(
                "line {number}: this directive is ignored: {ignored}"
            ));
        }
    }
    Ok(found)
}

/// People switch a directive off by adding to its marker, as in `##SBATCH`, `# SBATCH` or `#xSBATCH`. That is no typo.
fn misspelt_marker(line: &str) -> Option<&'static str> {
    let (word, rest) = line.split_once([' ', '\t'])?;
    let is_near = |marker: &&str| {
        word.len() <= marker.len() + 1
            && !word.contains(&marker[1..])
            && strsim::osa_distance(&word.to_ascii_uppercase(), marker) <= 1
    };
    let has_option = rest
        .trim_start()
        .strip_prefix('-')
        .is_some_and(|name| !name.starts_with(' '));
    if !word.starts_with('#') || !has_option {
        return None;
    }
    MARKERS.into_iter().find(is_near)
}

fn read_line(text: &str, number: usize) -> Result<Vec<Setting>, String> {
    let (settings, stray) = from_arguments(&split_words(text)?, &Origin::Line(number))?;
    match stray.first().map(String::as_str) {
        None => Ok(settings),
        Some(word) => Err(format!(
            "{word:?} is not an option; quote a value that has spaces, and start a comment with #"
        )),
    }
}

/// Unlike in a shell, an unquoted `#` starts a comment even in the middle of a word.
fn split_words(text: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\\', _) => word.get_or_insert_default().extend(chars.next()),
            (char::REPLACEMENT_CHARACTER, _) => {
                return Err("a value is not UTF-8; save the file as UTF-8".into());
            }
            (_, Some(open)) if c == open => quote = None,
            ('"' | '\'', None) => {
                quote = Some(c);
                // Even empty quotes make a word.
                word.get_or_insert_default();
            }
            ('“' | '”' | '‘', None) => {
                return Err(format!("{c} is a typographic quote; retype it as \" or '"));
            }
            ('#', None) => break,
            (_, None) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    match quote {
        Some(open) => Err(format!("the quote {open} is never closed; close it")),
        None => Ok(words.into_iter().chain(word).collect()),
    }
}
