//! The classic ways for a job to fail, and the mend for each. Only the error that ended the attempt counts, since a
//! program may print others and go on. Where that error is no classic, there is no diagnosis.

use super::log_lines::is_labqs_line;
use crate::model::{Exit, Request, SignalTarget, State, signals};

/// The message of an exception, and what the script prints after it, can take this many lines.
const LINES_AFTER_AN_EXCEPTION: usize = 10;
const COMMAND_NOT_FOUND: Exit = Exit::Code(127);

/// What launchers and libraries print after a program's error.
const AFTERWORDS: [&str; 9] = [
    "srun: ",
    "wandb: ",
    "make: ***",
    "ERROR conda.cli.main_run",
    "Set the environment variable HYDRA_FULL_ERROR",
    "CUDA kernel errors might be",
    "For debugging consider passing",
    "Compile with `TORCH_USE_CUDA_DSA`",
    "Search for `cudaError",
];
/// torchrun's report of a rank's failure begins with this, and has a traceback of its own.
const TORCHRUN_REPORT: &str = "elastic/multiprocessing/api.py:";

/// An environment that could not be activated, in lower case, and the mend. The script goes on, and fails later.
const FAILED_ACTIVATIONS: [(&[&str], &str); 4] = [
    (
        &[
            "before 'conda activate'",
            "to use 'conda activate'",
            "before 'mamba activate'",
            "to use 'mamba activate'",
        ],
        "`conda activate` needs conda's shell hook, which a batch shell lacks: put `eval \"$(conda shell.bash hook)\"` before it.",
    ),
    (
        &["conda: command not found", "conda: not found"],
        "conda is not on the job's PATH: source its etc/profile.d/conda.sh in the script.",
    ),
    (
        &["module: command not found", "module: not found"],
        "`module` exists only in a login shell: begin the script with `#!/bin/bash -l`.",
    ),
    (
        &["source: not found"],
        "sh has no `source`: write `.` in its place, or begin the script with `#!/bin/bash`.",
    ),
];

const GPU_MEMORY: [&str; 7] = [
    "cuda out of memory",
    "hip out of memory",
    "cuda error: out of memory",
    "cuda_error_out_of_memory",
    "cudaerrormemoryallocation",
    "resource_exhausted: out of memory",
    "oom when allocating tensor",
];
const NO_GPU: [&str; 4] = [
    "no cuda gpus are available",
    "no cuda-capable device",
    "found no nvidia driver",
    "cuda_error_no_device",
];

/// Errors whose mend does not depend on the job.
const OTHER_CLASSICS: [(&[&str], &str); 4] = [
    (
        &["invalid device ordinal"],
        "The program named a GPU that the job does not have. Its cards are numbered from 0.",
    ),
    (
        &["no kernel image is available"],
        "The program was not built for this kind of GPU: ask for another type with --gpus TYPE:N, or rebuild it.",
    ),
    (
        &["no space left on device", "disk quota exceeded"],
        "A disk is full.",
    ),
    (
        &["address already in use"],
        "The port is taken, perhaps by another job on the node: use $MASTER_PORT, which no other job there has.",
    ),
];

/// What is known of an attempt that has ended badly.
pub struct Symptoms<'a> {
    pub request: &'a Request,
    pub state: State,
    pub exit: Option<Exit>,
    /// It has run `srun`.
    pub had_steps: bool,
    /// The last of its own output.
    pub lines: &'a [String],
    /// The virtual or conda environment that was active at submission.
    pub environment: Option<&'a str>,
}

/// The line that says what ended the program: its last exception, or else its last line.
pub fn error_line(lines: &[String]) -> Option<&str> {
    let lines = lines.iter().map(|line| without_rank(line));
    let own: Vec<&str> = lines
        .take_while(|line| !line.contains(TORCHRUN_REPORT))
        .filter(|line| {
            !is_labqs_line(line) && !AFTERWORDS.iter().any(|start| line.starts_with(start))
        })
        .collect();
    let mut latest = own.iter().rev().take(LINES_AFTER_AN_EXCEPTION);
    latest.find(|line| is_error(line)).or(own.last()).copied()
}

fn without_rank(line: &str) -> &str {
    match line.split_once("]: ") {
        Some((start, rest)) if start.starts_with("[rank") => rest,
        _ => line,
    }
}

/// Such as `ValueError: ...`, `torch.OutOfMemoryError: ...` or `fatal: ...`.
fn is_error(line: &str) -> bool {
    let word = line.split(':').next().unwrap_or_default().to_lowercase();
    !word.contains(' ')
        && ["error", "exception", "fatal"]
            .iter()
            .any(|end| word.ends_with(end))
}

pub fn diagnose(symptoms: &Symptoms) -> Option<String> {
    if let Some(mend) = of_warning_signal(symptoms) {
        return Some(mend);
    }
    let line = error_line(symptoms.lines).filter(|_| symptoms.state == State::Failed)?;
    let error = line.to_lowercase();
    let has = |marks: &[&str]| marks.iter().any(|mark| error.contains(mark));
    let lacks_command =
        symptoms.exit == Some(COMMAND_NOT_FOUND) && has(&["not found", "no such file"]);
    let lacks_module = has(&["no module named"]);

    let is_about_conda = has(&["conda init", "conda activate", "mamba activate"]);
    if lacks_command || lacks_module || is_about_conda {
        let output = symptoms.lines.join("\n").to_lowercase();
        let mut activations = FAILED_ACTIVATIONS.iter();
        if let Some((_, mend)) =
            activations.find(|(marks, _)| marks.iter().any(|mark| output.contains(mark)))
        {
            return Some(mend.to_string());
        }
    }
    let resources = &symptoms.request.resources;
    let mend = if lacks_module {
        return Some(of_missing_module(symptoms.environment));
    } else if lacks_command {
        "A command was not found: check its spelling, and that it is installed on the node and on the job's PATH."
    } else if has(&GPU_MEMORY) && resources.gpu_slice().is_some() {
        "The GPU ran out of memory, and the job has only a slice of it: lower the batch size, or raise --gpu-mem."
    } else if has(&GPU_MEMORY) {
        "The GPU ran out of memory: lower the batch size, or use a larger card; `labq gpus` lists them."
    } else if has(&NO_GPU) && resources.wants_gpus() {
        "The program found no GPU, although the job had one: check that the script does not change CUDA_VISIBLE_DEVICES."
    } else if has(&NO_GPU) {
        "The program found no GPU. A job sees only the cards that it asks for, with --gpus."
    } else {
        OTHER_CLASSICS.iter().find(|(marks, _)| has(marks))?.1
    };
    Some(mend.to_string())
}

fn of_missing_module(environment: Option<&str>) -> String {
    match environment {
        Some(path) => format!(
            "Python lacks a module. The job was submitted from the environment {path}: install the module there, or \
             activate the right one in the script."
        ),
        None => "Python lacks a module, and no environment was active when the job was submitted: activate yours and \
                 submit again, or activate it in the script."
            .to_string(),
    }
}

fn of_warning_signal(symptoms: &Symptoms) -> Option<String> {
    let warning = symptoms.request.warning?;
    let name = signals::name(warning.signal);
    if warning.target == SignalTarget::Steps && !symptoms.had_steps {
        return (symptoms.state == State::Timeout).then(|| format!(
            "The {name} of --signal reached no program, since it goes only to those that srun starts: put `srun` \
             before the program, or write --signal B:... and put `exec` before it."
        ));
    }
    let was_killed_by_it = symptoms.exit.map(Exit::status) == Some(128 + warning.signal);
    let is_common = [libc::SIGTERM, libc::SIGKILL, libc::SIGINT].contains(&warning.signal);
    (symptoms.state == State::Failed && was_killed_by_it && !is_common).then(|| match warning.target {
        SignalTarget::Batch => format!(
            "The script had no handler for {name}, which --signal sends, so the signal ended the script: `trap` the \
             signal, or use `exec` to start a program that handles it."
        ),
        _ => format!("The program had no handler for {name}, which --signal sends, so the signal ended the program."),
    })
}
