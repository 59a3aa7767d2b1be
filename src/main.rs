//! Picks the role: one of Slurm's commands, by the name it was called by or its first word; a worker's helper; or one
//! of labq's commands.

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
    match words {
        Ok(words) => labq::slurm::run(&name, &words)
            .or_else(|| {
                words
                    .split_first()
                    .and_then(|(first, rest)| labq::slurm::run(first, rest))
            })
            .or_else(|| labq::runner::run(&words))
            .unwrap_or_else(|| labq::cli::run(&words)),
        Err(word) => {
            labq::terminal::complain(&format!(
                "{name}: the argument {word:?} is not UTF-8; retype it, or rename the file"
            ));
            ExitCode::from(2)
        }
    }
}
