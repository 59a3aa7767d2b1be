//! Makes a request into the array of a sweep, and checks each `{name}` in it. No value is ever run by a shell.

use super::{Setting, script};
use crate::model::{IndexSet, PARAMETER_PREFIX, Refusal, Request, Sweep, limits, placeholders};
use std::collections::HashSet;

const SHELLS: [&str; 10] = [
    "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh",
];
/// Programs that pass the word after `-c` to a shell.
const TAKE_SHELL_TEXT: [&str; 5] = ["su", "sg", "runuser", "flock", "script"];
/// Programs that pass all their words to a shell.
const JOIN_THEIR_WORDS: [&str; 3] = ["ssh", "watch", "parallel"];
/// The tasks of a larger sweep are not compared by their paths, so they append unless the path has their index.
const PATHS_COMPARED: u32 = 100_000;

/// Returns notices. `settings` are those that the request was made from.
pub fn apply(
    sweep: &Sweep,
    request: &mut Request,
    settings: &[Setting],
    script: &[u8],
) -> Result<Vec<String>, Refusal> {
    let names: Vec<&str> = sweep.names().collect();
    check_options(&names, settings)
        .and_then(|()| check_words(&names, request, settings))
        .map_err(Refusal::invalid)?;
    check_length(sweep, &request.args)?;

    let tasks = sweep.tasks() as u32;
    let all: IndexSet = (0..tasks).collect();
    if request.whole_array().is_some_and(|array| *array != all) {
        return Err(Refusal::invalid(format!(
            "--array: a sweep is an array already, with the indices {all}; remove the option, and use --throttle N \
             to run at most N tasks at once"
        )));
    }
    request.array.get_or_insert(all);
    let mut shape = sweep.shape();
    for path in [&request.output, &request.error].into_iter().flatten() {
        let mut seen = HashSet::new();
        let is_new = |index| {
            let filled = placeholders::fill_path(path, &sweep.parameters(index));
            filled.len() <= 4096 && seen.insert(filled)
        };
        if tasks <= PATHS_COMPARED && (0..tasks).all(is_new) {
            shape.distinct_paths.push(path.clone());
        }
    }
    request.sweep = Some(shape.into());
    Ok(Vec::from_iter(notice(&names, request, script)))
}

fn first_parameter<'a>(names: &[&str], text: &'a str) -> Option<&'a str> {
    placeholders::find(text).find(|word| names.contains(word))
}

fn in_shell_text(name: &str) -> String {
    format!(
        "{{{name}}} is inside a shell command, where its value could be run as code; write \
         \"${PARAMETER_PREFIX}{name}\" there, within single quotes on your command line"
    )
}

fn check_options(names: &[&str], settings: &[Setting]) -> Result<(), String> {
    for setting in settings {
        let Some(name) = first_parameter(names, &setting.value) else {
            continue;
        };
        if !["input", "output", "error", "comment"].contains(&setting.option.long) {
            return Err(match setting.option.long {
                "wrap" => format!("{setting}: {}", in_shell_text(name)),
                _ => format!(
                    "{setting}: {{{name}}} is replaced only in arguments, --output, --error and --input; remove it here"
                ),
            });
        }
    }
    Ok(())
}

fn texts(request: &Request) -> impl Iterator<Item = &String> {
    let paths = [&request.input, &request.output, &request.error];
    request.args.iter().chain(paths.into_iter().flatten())
}

fn check_words(names: &[&str], request: &Request, settings: &[Setting]) -> Result<(), String> {
    if let Some(name) = shell_texts(&request.args).find_map(|text| first_parameter(names, text)) {
        return Err(in_shell_text(name));
    }
    let wrapped = settings
        .iter()
        .filter(|setting| setting.option.long == "wrap");
    let all = texts(request).chain(wrapped.map(|setting| &setting.value));
    let words = all.flat_map(|text| placeholders::find(text));
    for word in words.filter(|word| !names.contains(word)) {
        if let Some(name) = names.iter().find(|name| is_misspelling(word, name)) {
            return Err(format!(
                "{{{word}}} is not a parameter; did you mean {{{name}}}? To keep it as it is, write {{{{{word}}}}}"
            ));
        }
    }
    Ok(())
}

fn is_misspelling(word: &str, name: &str) -> bool {
    if word.len() > name.len() + 4 {
        return false;
    }
    let plain = |text: &str| text.to_ascii_lowercase().replace(['_', '-', ' '], "");
    let (word, name) = (plain(word), plain(name));
    let most_slips = match word.len().max(name.len()) {
        0..=1 => 0,
        2..=5 => 1,
        _ => 2,
    };
    strsim::osa_distance(&word, &name) <= most_slips
}

/// The words of a command that a shell will read as a program.
fn shell_texts(words: &[String]) -> impl Iterator<Item = &str> {
    let mut found = Vec::new();
    let mut rest = words.iter().map(String::as_str).peekable();
    while let Some(word) = rest.next() {
        let program = word.rsplit('/').next().unwrap_or(word);
        let is_c = |option: &str| {
            option == "--command" || (!option.starts_with("--") && option.contains('c'))
        };
        if SHELLS.contains(&program) {
            let mut takes_text = false;
            while let Some(option) = rest.next_if(|word| word.starts_with(['-', '+'])) {
                takes_text |= is_c(option);
                if option.ends_with(['o', 'O'])
                    || option.ends_with("file") && option != "--noprofile"
                {
                    rest.next();
                }
            }
            found.extend(rest.next_if(|_| takes_text));
        } else if TAKE_SHELL_TEXT.contains(&program) {
            let mut near = rest
                .clone()
                .take(8)
                .skip_while(|word| !word.starts_with('-') || !is_c(word));
            found.extend(near.nth(1));
        } else if JOIN_THEIR_WORDS.contains(&program) && is_program(words, word) {
            found.extend(rest.by_ref());
        }
    }
    found.into_iter()
}

/// Elsewhere than at the start, a word such as `parallel` is more likely a program's argument.
fn is_program(words: &[String], word: &str) -> bool {
    words.first().is_some_and(|first| first == word)
}

fn check_length(sweep: &Sweep, arguments: &[String]) -> Result<(), Refusal> {
    let mut longest = std::collections::HashMap::new();
    for axis in &sweep.axes {
        for (column, name) in axis.names.iter().enumerate() {
            longest.insert(
                name.as_str(),
                axis.rows
                    .iter()
                    .map(|row| row[column].len())
                    .max()
                    .unwrap_or(0),
            );
        }
    }
    let words = arguments.iter().flat_map(|word| placeholders::find(word));
    if words.filter_map(|word| longest.get(word)).sum::<usize>() > limits::OPTION_BYTES {
        let most = limits::OPTION_BYTES;
        return Err(Refusal::invalid(format!(
            "args: with the parameters filled in, the arguments are over {most} bytes; put long values in a file, \
             and pass its name"
        )));
    }
    Ok(())
}

fn notice(names: &[&str], request: &Request, script: &[u8]) -> Option<String> {
    let interpreter = script::interpreter(script).join("/");
    let is_shell_script = interpreter
        .split(['/', ' '])
        .any(|word| SHELLS.contains(&word));
    let text = String::from_utf8_lossy(script);
    let mut commands = text
        .lines()
        .filter(|line| is_shell_script && !line.trim_start().starts_with('#'));
    if let Some(name) = commands.find_map(|line| first_parameter(names, line)) {
        return Some(format!(
            "{{{name}}} is not replaced inside a script; write \"${PARAMETER_PREFIX}{name}\" there"
        ));
    }
    let words: Vec<&str> = texts(request)
        .flat_map(|text| placeholders::find(text))
        .collect();
    let unknown = words.iter().find(|word| !names.contains(word))?;
    let unused = names.iter().find(|name| !words.contains(name))?;
    Some(format!(
        "{{{unknown:.64}}} is not a parameter, so it is not replaced, and the parameter {{{unused}}} is not used; \
         check the spelling"
    ))
}
