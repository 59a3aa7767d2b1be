//! Picks the role: one of Slurm's commands, by the name it was called by or by its first word; a worker's helper
//! process; or one of labq's commands.

use std::{env, path::Path, process::ExitCode};

fn main() -> ExitCode {
    let called_as = env::args_os().next().unwrap_or_default();
    let name = Path::new(&called_as)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let words: Result<Vec<String>, _> = env::args_os()
        .skip(1)
        .map(|word| word.into_string())
        .collect();
    let words = match words {
        Ok(words) => words,
        Err(word) => {
            labq::terminal::eprintln(&format!(
                "{name}: the argument {word:?} is not UTF-8; retype it, or rename the file"
            ));
            return ExitCode::from(2);
        }
    };
    if let Some(status) = labq::slurm::run(&name, &words) {
        return status;
    }
    if let Some((first, rest)) = words.split_first()
        && let Some(status) = labq::slurm::run(first, rest)
    {
        return status;
    }
    if let Some(status) = labq::runner::run(&words) {
        return status;
    }
    labq::cli::run(&words)
}
