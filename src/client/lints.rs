//! Checks for what is valid in a submission but seldom meant. Only `labq submit` runs them, since `sbatch` must behave
//! as Slurm's does.

use crate::{
    model::{Refusal, Request, SignalTarget},
    options::{Setting, script},
};
use std::{io, path::Path};

/// A file's extension, and the command that runs such a file.
const OTHER_LANGUAGES: [(&str, &str); 8] = [
    ("py", "python3"),
    ("r", "Rscript"),
    ("jl", "julia"),
    ("ipynb", "jupyter execute"),
    ("pl", "perl"),
    ("rb", "ruby"),
    ("js", "node"),
    ("lua", "lua"),
];

const RESOURCE_OPTIONS: [&str; 11] = [
    "gpus",
    "gres",
    "gpu-mem",
    "time",
    "mem",
    "mem-per-cpu",
    "mem-per-gpu",
    "cpus-per-task",
    "nodes",
    "partition",
    "array",
];

/// No job fits in fewer MiB, so such a number without a unit was meant as GiB.
const MIN_PLAUSIBLE_MIB: u64 = 100;

/// Refuses a file in another language that bash would run, for want of a `#!` line.
pub fn check_language(name: &str, bytes: &[u8]) -> Result<(), Refusal> {
    let extension = Path::new(name).extension().unwrap_or_default();
    match OTHER_LANGUAGES
        .iter()
        .find(|(known, _)| extension.eq_ignore_ascii_case(known))
    {
        Some((_, command)) if script::shebang(&String::from_utf8_lossy(bytes)).is_none() => {
            Err(Refusal::invalid(format!(
                "{name} has no #! line, so bash would run it; write: labq submit -- {command} {name}"
            )))
        }
        _ => Ok(()),
    }
}

/// An option that labq was given as well is the script's on purpose.
pub fn option_after_script(arguments: &[String], settings: &[Setting]) -> Option<String> {
    let mut names = arguments
        .iter()
        .filter_map(|word| word.strip_prefix("--")?.split('=').next());
    let is_set = |name: &str| settings.iter().any(|setting| setting.option.long == name);
    let name = names.find(|name| RESOURCE_OPTIONS.contains(name) && !is_set(name))?;
    Some(format!(
        "--{name} stands after the script's name, so it is passed to the script; if it is meant for labq, put it \
         before the script's name"
    ))
}

pub fn signal_without_srun(
    request: &Request,
    script: &[u8],
    arguments: &[String],
) -> Option<String> {
    let script = String::from_utf8_lossy(script);
    let mut texts = arguments.iter().map(String::as_str).chain([&*script]);
    let starts_steps = texts.any(|text| text.contains("srun") || text.contains("mpirun"));
    (request.warning?.target == SignalTarget::Steps && !starts_steps).then(|| {
        "--signal goes only to programs that srun starts, and the script has no srun; put `srun` before the program, \
         or write --signal B:... for the script itself"
            .to_string()
    })
}

pub fn memory_without_unit(settings: &[Setting]) -> Option<String> {
    let setting = settings.iter().rfind(|setting| {
        setting.option.long.starts_with("mem") && setting.option.rivalry().is_some()
    })?;
    let mib = setting
        .value
        .parse::<u64>()
        .ok()
        .filter(|mib| (1..MIN_PLAUSIBLE_MIB).contains(mib))?;
    Some(format!(
        "{setting} {mib} means {mib}M; did you mean {mib}G?"
    ))
}

/// Only a notice, since another node may have the folder.
pub fn missing_folder(folder: &str) -> Option<String> {
    let is_missing = Path::new(folder).metadata().map_or_else(
        |error| error.kind() == io::ErrorKind::NotFound,
        |found| !found.is_dir(),
    );
    is_missing.then(|| {
        format!("there is no folder {folder} on this box; the job fails unless a node has it")
    })
}
