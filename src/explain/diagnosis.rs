//! The classic ways for a job to fail, as its last lines of output show them.

/// Any of the marks, in lower case, means the advice. Those that explain others come first.
const CLASSICS: [(&[&str], &str); 12] = [
    (
        &[
            "cuda out of memory",
            "cuda error: out of memory",
            "cuda_error_out_of_memory",
            "cudaerrormemoryallocation",
            "resource_exhausted: out of memory",
            "oom when allocating tensor",
        ],
        "The GPU ran out of memory: lower the batch size, or ask for more of it with --gpu-mem.",
    ),
    (
        &[
            "before 'conda activate'",
            "configured to use 'conda activate'",
            "before 'mamba activate'",
            "configured to use 'mamba activate'",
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
        "sh has no `source`: begin the script with `#!/bin/bash`.",
    ),
    (
        &[
            "no cuda gpus are available",
            "no cuda-capable device",
            "found no nvidia driver",
            "cuda_error_no_device",
        ],
        "The program found no GPU. A job sees only the cards that it asks for, with --gpus.",
    ),
    (
        &["invalid device ordinal"],
        "The program named a GPU that the job does not have. Its cards are numbered from 0.",
    ),
    (
        &["no kernel image is available"],
        "The program was not built for this kind of GPU: ask for another, as in --gpus a100:1, or rebuild it.",
    ),
    (
        &["modulenotfounderror"],
        "Python lacks a module: activate the right environment in the script, and see that it exists on the node.",
    ),
    (
        &["no space left on device", "disk quota exceeded"],
        "A disk is full.",
    ),
    (
        &["address already in use"],
        "The port is taken, perhaps by another job on the node: derive it from $SLURM_JOB_ID.",
    ),
    (
        &["command not found", ": not found"],
        "A command was not found: check its spelling, and that it is installed on the node and on the job's PATH.",
    ),
];

pub fn diagnose(output: &str) -> Option<&'static str> {
    let output = output.to_lowercase();
    CLASSICS
        .iter()
        .find(|(marks, _)| marks.iter().any(|mark| output.contains(mark)))
        .map(|(_, advice)| *advice)
}
